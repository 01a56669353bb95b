"""The sweep: a slow second look at pairs of cells, for hidden conflicts, duplicates and problems that are answered.

Each cell meets those embedded before it, so a pair comes up once. A run takes the cells that no run has reached, and
with what is left of its budget goes round the others again, since links and rulings change which pairs are open.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain, islice
from typing import NamedTuple

import msgspec
from msgspec import Struct, structs

from sayso.detect import relevance
from sayso.detect.detector import Detector, Note, PairFinding
from sayso.detect.model_set import Models
from sayso.node.memory import checking, views
from sayso.node.memory.reading import Reader
from sayso.node.memory.replica import NODE_AGENT, Change
from sayso.node.memory.session import Session
from sayso.node.memory.views import datetime_of
from sayso.store import backlog, catalog, keywords, kinds, log, terms, vectors
from sayso.store.diff import CellHeader, time_at
from sayso.store.nearest import VectorIndex
from sayso.store.tables import Txn, get_meta, put_meta
from sayso.trust import disputes, gate, links, nominations, restatements, rulings, standing, support, twins, updates
from sayso.trust.disputes import Stage
from sayso.trust.mentions import Pair
from sayso.trust.nominations import Hint

MAX_CELLS = 1000  # In one run. Each costs two searches, even when it has no pair to judge.
NEAREST = 16  # Twice what a first check looks at.
SAME_WORDS = 8  # Further cells by keyword, which is how a pair with one subject and unlike vectors is found.
SHARED_WORDS = 0.4  # With this share of their words in common, two such cells are judged however unlike.
PROBLEM_SIMILARITY = 0.2
SOLVES = 0.5  # The reader's score. Lower sends a person more pairs to review.
DUPLICATE_SIMILARITY = 0.7

_PROGRESS = b"sweep"


class Progress(Struct, frozen=True):
    models: str = ""  # A pair is remembered until this changes.
    reached: int = 0  # The first slot that no run has swept.
    again: int = 0  # The next slot to go over once more.
    last: views.Sweep | None = None


@dataclass(frozen=True)
class _Comparison:
    prior: CellHeader
    new: CellHeader
    prior_note: Note
    new_note: Note

    @cached_property
    def similarity(self) -> float:
        return float(self.prior_note.similarities(self.new_note).max())

    @property
    def may_solve(self) -> bool:
        """Whether one is a problem, and the other could be its answer."""
        return nominations.may_solve(self.prior.payload, self.new.payload)

    @property
    def share_words(self) -> bool:
        ours, theirs = (set(terms.of_query(note.text)) for note in (self.prior_note, self.new_note))
        return len(ours & theirs) >= SHARED_WORDS * len(ours | theirs) > 0

    @property
    def id(self) -> bytes:
        return Pair.of(self.prior.id, self.new.id).dispute_id


class _Hinted(NamedTuple):
    hint: Hint
    confidence: float
    finding: PairFinding | None = None


def progress(txn: Txn) -> Progress:
    row = get_meta(txn, _PROGRESS)
    return msgspec.msgpack.decode(row, type=Progress) if row else Progress()


async def sweep(session: Session, detector: Detector, most_pairs: int) -> list[bytes]:
    """Returns the ids of the pairs that it nominated. Each cell's findings are committed before the next is read."""
    models = session.models
    run = await session.commit(lambda change: _Sweep(change, models, detector, most_pairs))
    while pairs := await session.view(lambda reader: run.next_pairs(reader, session.index)):
        hints = await session.run_model(lambda: [(pair, _judge(models, detector, pair)) for pair in pairs])
        run.nominated += await session.commit(partial(run.record, hints=hints))
    await session.commit(partial(run.record, hints=[]))
    return run.nominated


def since_the_last_s(reader: Reader) -> float:
    """Before the first sweep, since the oldest cell."""
    last, oldest = progress(reader.txn).last, catalog.oldest(reader.txn)
    since = last.at if last else datetime_of(time_at(oldest) if oldest else reader.now_us)
    return abs((datetime_of(reader.now_us) - since).total_seconds())


class _Sweep:
    def __init__(self, change: Change, models: Models, detector: Detector, most_pairs: int) -> None:
        txn = change.txn
        self.nominated: list[bytes] = []
        self._detector = detector
        self._most_pairs = self._left = most_pairs
        self._counts: Counter[str] = Counter()
        self._at = progress(txn)
        if self._at.models != models.tag:
            backlog.clear_judged(txn)
            self._at = Progress(models.tag)
        reached, again = self._at.reached, self._at.again
        self._slots: Iterator[int] = chain(range(reached, vectors.slots_used(txn)), range(again, reached), range(again))

    def next_pairs(self, reader: Reader, index: VectorIndex) -> list[_Comparison]:
        while self._left and self._counts["cells"] < MAX_CELLS and (slot := next(self._slots, None)) is not None:
            cell_id = vectors.cell_at(reader.txn, slot)
            if cell_id and vectors.slot_of(reader.txn, cell_id) != slot:  # One of a long cell's parts.
                cell_id = None
            self._counts["cells"] += cell_id is not None
            found = _pairs(reader, index, cell_id, slot) if cell_id else ()
            pairs = [pair for pair in found if self._is_due(reader, pair)]
            if len(pairs) <= self._left:  # Else the next run starts with the rest of this cell's.
                first_time = slot >= self._at.reached
                self._at = structs.replace(self._at, **{"reached" if first_time else "again": slot + 1})
            if pairs := pairs[: self._left]:
                self._left -= len(pairs)
                self._counts["judged"] += len(pairs)
                return pairs
        return []

    def record(self, change: Change, hints: list[tuple[_Comparison, _Hinted | None]]) -> list[bytes]:
        txn, nominated = change.txn, []
        for pair, hinted in hints:
            backlog.mark_judged(txn, pair.id)
            if hinted and not _is_raised(txn, pair) and self._raise(change, pair, hinted):
                nominated.append(pair.id)
        counted = ("cells", "judged", "already_linked", "already_raised", "archived", "judged_before")
        last = views.Sweep(
            at=datetime_of(change.now_us),
            complete=self._at.reached >= vectors.slots_used(txn) and not backlog.size(txn, [backlog.TO_EMBED]),
            nominated=len(self.nominated) + len(nominated),
            max_pairs=self._most_pairs,
            **{name: self._counts[name] for name in counted},
        )
        put_meta(txn, _PROGRESS, msgspec.msgpack.encode(structs.replace(self._at, last=last)))
        return nominated

    def _raise(self, change: Change, pair: _Comparison, hinted: _Hinted) -> bool:
        """Returns whether the pair is left to a judge. An update costs nobody anything, and needs none."""
        txn, finding, in_force = change.txn, hinted.finding, change.rules
        sides = rulings.sides(txn, in_force, restatements.pair_of(txn, pair.prior.id, pair.new.id))
        update = bool(finding and finding.update)
        firm = update and hinted.hint is Hint.CONTRADICTS and in_force.policy.mode == "auto"
        if firm and finding and sides and updates.outdates(txn, in_force, sides, update=True):
            found = replace(finding, neighbour=replace(finding.neighbour, id=pair.prior.id))
            checking.report(change, sides, pair.new.id, found, self._detector.name)
            return False
        said = hinted.hint.value, checking.thousandths(hinted.confidence), self._detector.name
        change.sign(NODE_AGENT, kinds.Nomination(pair.new.id, pair.prior.id, *said, update))
        return True

    def _is_due(self, reader: Reader, pair: _Comparison) -> bool:
        judged = backlog.is_judged(reader.txn, pair.id)
        if pair.may_solve:
            worth_it = pair.similarity >= PROBLEM_SIMILARITY
        else:
            worth_it = judged or self._detector.proposes(pair.prior_note, pair.new_note) or pair.share_words
        if not worth_it:
            return False
        if skipped := _reason_to_skip(reader, pair) or (judged and "judged_before"):
            self._counts[skipped] += 1
        return not skipped


def _pairs(reader: Reader, index: VectorIndex, cell_id: bytes, slot: int) -> Iterator[_Comparison]:
    txn, cell = reader.txn, log.cell(reader.txn, cell_id)
    note = checking.note_of(txn, cell)
    if note is None or note.vectors is None or not cell.payload.consent:
        return
    namespace = [catalog.namespace_number(txn, cell.payload.namespace)]
    partners = [each for each, _ in islice(index.nearest(txn, note.vectors[0], namespace, slot), NEAREST)]
    alike = ((each, vectors.slot_of(txn, each)) for each, _ in islice(keywords.ranked(txn, note.text, namespace), 256))
    before = (each for each, at in alike if at is not None and at < slot and each not in partners)
    for other in [log.cell(txn, each) for each in (*partners, *islice(before, SAME_WORDS))]:
        if other.payload.consent and (other_note := checking.note_of(txn, other)):
            earlier = rulings.in_time(other) < rulings.in_time(cell)
            yield _Comparison(other, cell, other_note, note) if earlier else _Comparison(cell, other, note, other_note)


def _is_raised(txn: Txn, pair: _Comparison) -> bool:
    """A problem that its solution has outdated still needs closing, so that pair does not count as raised."""
    dispute = disputes.between(txn, pair.new.id, pair.prior.id)
    solved = dispute and dispute.stage is Stage.UPDATED and pair.prior.payload.type == "problem"
    return bool(dispute) and not (solved and pair.may_solve)


def _reason_to_skip(reader: Reader, pair: _Comparison) -> str | None:
    txn, rules, cells = reader.txn, reader.rules, (pair.prior, pair.new)
    if not all(standing.is_live(txn, cell, reader.now_us) for cell in cells):
        return "archived"
    if _is_raised(txn, pair):
        return "already_raised"
    if pair.prior.author != pair.new.author and any(twins.follows(txn, cell) for cell in cells):
        return "already_linked"
    if pair.may_solve:
        linked = any(gate.is_answered(reader.moment, cell) for cell in cells)
    elif any(map(reader.moment.outdated_by, cells)):
        return "archived"
    else:
        # Two authors who say one thing back each other, which is no duplicate to be tidied away.
        same = catalog.normal_text(pair.prior_note.text) == catalog.normal_text(pair.new_note.text)
        repeated = same and pair.prior.author != pair.new.author
        linked = (
            repeated or bool(links.of(txn, rules, pair.id)) or support.agree(txn, rules, pair.new.id, pair.prior.id)
        )
    return "already_linked" if linked else None


def _judge(models: Models, detector: Detector, pair: _Comparison) -> _Hinted | None:
    prior, new = pair.prior_note, pair.new_note
    if pair.may_solve:
        problem, answer = (prior, new) if pair.prior.payload.type == "problem" else (new, prior)
        assert problem.vectors is not None
        stated = problem.part(0) if len(problem.parts) > 1 else problem.text
        if models.has_a_reader:
            passage = relevance.passage(answer.text, answer.vectors, stated, problem.vectors[0])
            confidence = models.reading.answers(stated, passage)
        else:  # No fix has all the words of its problem.
            confidence = float(relevance.shares_a_subject(stated, answer.text))
        return _Hinted(Hint.ANSWERS, confidence) if confidence >= SOLVES else None

    if doubt := detector.lenient.contradiction(prior, new, however_far=not detector.proposes(prior, new)):
        hint = Hint.CONTRADICTS if doubt.confidence >= detector.threshold else Hint.DOUBTFUL
        return _Hinted(hint, doubt.confidence, doubt)
    if pair.similarity >= DUPLICATE_SIMILARITY and (one_way := detector.supports(new, prior)):
        other_way = detector.supports(prior, new)
        return _Hinted(Hint.DUPLICATE, min(one_way, other_way)) if other_way else None
    return None
