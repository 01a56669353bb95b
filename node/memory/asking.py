"""`ask`: find what is relevant, put it through the gate, and look for disagreement among what passes."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from sayso.detect.model_set import Models
from sayso.detect.relevance import ReaderByLanguage
from sayso.node.memory import candidates, views
from sayso.node.memory.candidates import Candidate, CandidatePool
from sayso.node.memory.reading import Reader
from sayso.node.memory.selection import ModelCalls, Selection
from sayso.node.memory.session import Session
from sayso.store import catalog, log
from sayso.store.diff import CellHeader
from sayso.store.errors import Unavailable
from sayso.trust import disputes, inheritance, rulings, standing
from sayso.trust.disputes import Stage
from sayso.trust.gate import Demands, Reason
from sayso.trust.mentions import Pair
from sayso.trust.nominations import Hint

STRICT_MAX_AGE_DAYS = 90.0
NEAREST = 5
NEAR_MISSES = 3
NEAR_MISS_SIMILARITY = 0.5


@dataclass(frozen=True)
class Question:
    text: str
    namespace: str | None
    policy: views.AnswerPolicy
    verified: bool
    max_age_days: float | None
    min_trust: float | None
    limit: int

    def demands(self, floor: int) -> Demands:
        strict = self.policy == "strict"
        return Demands(
            verified=self.verified or self.policy != "refuse-on-conflict",
            max_age_days=STRICT_MAX_AGE_DAYS if strict and self.max_age_days is None else self.max_age_days,
            min_trust=floor * strict if self.min_trust is None else round(self.min_trust * 1000),
            cross_checked=self.policy == "cross-checked",
            vouched=self.min_trust is None,
        )


async def ask(session: Session, question: Question) -> views.Answer:
    models, calls = session.models, ModelCalls()
    pool = await candidates.gather(session, question.text, question.namespace)

    def try_to_answer(reader: Reader) -> tuple[views.Answer, list[Pair]] | None:
        """With the conflicts that are on no record. None if the models must run first."""
        selection = Selection(reader, models, pool, calls, question.demands(reader.policy.min_trust), question.limit)
        if calls.pending:
            return None
        unrecorded = [clash.pair for clash in selection.conflicts if not disputes.is_known(reader.txn, clash.pair)]
        return _answer(reader, pool, selection, _model_warnings(models, pool)), unrecorded

    while not (done := await session.view(try_to_answer)):
        await candidates.embed_missing(session, pool)
        await calls.run(session)
    answer, unrecorded = done
    if unrecorded:
        with suppress(Unavailable):  # A full disk must not cost the caller its answer.
            await session.commit(lambda change: disputes.notice(change.txn, unrecorded))
    return answer


def _model_warnings(models: Models, pool: CandidatePool) -> list[str]:
    failed = ["the embedder failed, so cells were found by their keywords alone"]
    unread = models.reading.warnings if isinstance(models.reading, ReaderByLanguage) else []
    return unread + failed * bool(models.embedder and pool.query is None)


def _answer(reader: Reader, pool: CandidatePool, selection: Selection, warnings: list[str]) -> views.Answer:
    cells = {each: selection.gate.first(each) for each in selection.shown}
    if any(cells[clash.one].payload.namespace != cells[clash.other].payload.namespace for clash in selection.conflicts):
        warnings.append("the cells are in different namespaces, where each may be true: ask in one, or rule on it")
    warnings += selection.warnings
    warnings += [caveat for each in selection.shown for caveat in _caveats(reader, selection, each)]
    for cell, reason in () if cells else filter(None, map(selection.objections.get, selection.relevant)):
        if reason == Reason.LOW_TRUST:
            warnings.append(
                f"{cell.id.hex()[:8]} would answer, but its author's trust is {reader.trust(cell.author):g}"
            )
    return views.Answer(
        outcome="conflict" if selection.conflicts else "answer" if cells else "unknown",
        cells=[reader.cell(cell) for cell in cells.values()],
        earlier=[reader.cell(cell) for cell in _earlier(reader, pool, selection)],
        near=[] if cells else [reader.cell(cell) for cell in _near(reader, pool, selection)],
        disagreements=[
            views.Disagreement(
                one=cells[clash.one].id.hex(),
                other=cells[clash.other].id.hex(),
                dispute=clash.pair.dispute_id.hex(),
                kind=clash.kind,
                confidence=clash.confidence,
            )
            for clash in selection.conflicts
        ],
        dropped=_dropped(reader, pool, selection),
        warnings=warnings,
    )


def _earlier(reader: Reader, pool: CandidatePool, selection: Selection) -> list[CellHeader]:
    """The outdated cells that the question found, and those that a cell of the answer says it replaces."""
    replaced = (selection.gate.first(each).payload.supersedes for each in selection.shown)
    # The ranking may have found the first versions of a fact, and not the last but one.
    shown = (selection.gate.first(each) for each in selection.shown if selection.earlier)
    previous = (cell.id for each in shown for cell, _ in reader.moment.outdates(each)[:1])
    behind = (pool.of(reader, each) for each in (*replaced, *previous) if each)
    told = (each for each in dict.fromkeys([*selection.earlier, *behind]) if each and each not in selection.shown)
    said = {catalog.bare_text(each.text) for each in selection.shown if not reader.content(each.cells[0]).value}
    found = []
    for each in told:
        visible = [cell for cell in each.cells if cell.payload.consent and reader.access.may_find(cell)]
        over = each in selection.earlier or not any(map(reader.is_current, visible))
        found += visible[-1:] if over and catalog.bare_text(each.text) not in said else []
    return sorted(found, key=rulings.in_time, reverse=True)


def _near(reader: Reader, pool: CandidatePool, selection: Selection) -> list[CellHeader]:
    current = (
        next(filter(reader.is_current, each.cells), None) for each in dict.fromkeys([*selection.relevant, *pool.ranked])
    )
    return list(islice(filter(None, current), NEAREST))


def _dropped(reader: Reader, pool: CandidatePool, selection: Selection) -> list[views.Dropped]:
    wanted = dict.fromkeys(
        [*selection.relevant, *selection.contested.values(), *(clash.other for clash in selection.clashes.values())]
    )
    rejected = [
        selection.objections[each] for each in wanted if each in selection.objections and each not in selection.shown
    ]
    near = [
        (cell, Reason.IRRELEVANT)
        for each in pool.ranked
        if each not in wanted and (each.similarity(pool.query) or 0) >= NEAR_MISS_SIMILARITY
        for cell in [cell for cell in each.cells if reader.is_offered(cell)][:1]
    ]
    return [
        views.Dropped(
            id=cell.id.hex(),
            reason=str(reason),
            text=reader.content(cell).text if cell.payload.consent else None,
            author=cell.author if cell.payload.consent else None,
        )
        for cell, reason in (*rejected, *near[:NEAR_MISSES])
    ]


def _caveats(reader: Reader, selection: Selection, candidate: Candidate) -> Iterator[str]:
    txn, cell, now_us = reader.txn, selection.gate.first(candidate), reader.now_us
    name = cell.id.hex()[:8]
    if (other := selection.contested.get(candidate)) and other in selection.objections:
        dropped, reason = selection.objections[other]
        yield f"{name} is disputed by {dropped.id.hex()[:8]}, which was dropped as {reason}"
    for later, _ in reader.moment.outdated_by(cell)[:1]:
        yield f"{name} still answers this, though {later.id.hex()[:8]} has changed something else that it says"
    bases = [log.cell(txn, each) for each in inheritance.foundations(txn, reader.rules, cell.id)]
    if any(
        not standing.is_live(txn, base, now_us) or any(disputes.unsettled_over(txn, base.id, now_us)) for base in bases
    ):
        yield f"{name} depends on a cell that is in dispute, or no longer current"
    proposals = (each for each in disputes.over(txn, cell.id) if each.stage is Stage.NOMINATED)
    if standing.proposed_for_retraction(txn, cell.id) or any(
        (each.hint, each.doubted) == (Hint.SUPERSEDE, cell.id) for each in proposals
    ):
        yield f"another agent proposes to retract or supersede {name}, and that awaits review"
