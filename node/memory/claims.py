"""`check`: what the memory says to a claim. It stores nothing.

Cells are sorted by role before the model runs. A live one may support the claim or contradict it. One that was taken
back is asked only whether the claim repeats it, so its words are never evidence for or against. An outdated one is
taken back as far as the claim goes, unless the reader finds that what changed was something else.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Literal

from sayso.detect import parts, relevance
from sayso.detect.detector import Note
from sayso.detect.model_set import Models, embed_notes
from sayso.node.memory import candidates, views
from sayso.node.memory.candidates import Candidate, CandidatePool
from sayso.node.memory.reading import Reader
from sayso.node.memory.session import Session
from sayso.node.memory.writing import DISOWNED
from sayso.store import catalog
from sayso.store.diff import CellHeader
from sayso.store.errors import Unavailable
from sayso.trust import gate, standing
from sayso.trust.standing import Status

ON_THE_POINT = 0.1  # The reader's score, under which a contradiction does not outweigh a supporting cell.
TAKEN_BACK = (Status.RETRACTED, Status.WRONG, Status.SUPERSEDED, Status.ARCHIVED)

_Stance = Literal["contradicts", "supports", "retracted"]
_PRECEDENCE: tuple[_Stance, ...] = ("contradicts", "supports", "retracted")


@dataclass
class _Evidence:
    candidate: Candidate
    cell: CellHeader
    live: bool
    later: Sequence[Candidate] = ()  # The texts that have outdated the cell.
    possible_updates: Sequence[candidates.PossibleUpdate] = ()  # Texts that may have, unnoticed.
    stance: _Stance | None = None
    beside_the_point: bool = False  # The cell contradicts the claim, but the reader finds it on another subject.
    confidence: float | None = None


async def check(session: Session, claim: str, namespace: str | None) -> views.ClaimCheck:
    detector, warnings = session.models.detector, []
    evidence = await _weigh(session, claim, namespace, disowned_only=False)
    if detector is None:
        warnings.append("detection is off on this node, so only cells with the very same words were looked for")
    elif not await session.run_model(partial(detector.can_read, claim)):
        warnings.append("the classifier cannot read the claim, so only cells with the very same words were looked for")
    found = [(each, stance) for stance in _PRECEDENCE for each in evidence if each.stance == stance]

    def conclude(reader: Reader) -> views.ClaimCheck:
        receipts = [
            views.Receipt(**reader.fields(each.cell), stance=stance, confidence=each.confidence)
            for each, stance in found
        ]
        disputed = [f"{each.id[:8]} is in dispute" for each in receipts if each.disputes]
        return views.ClaimCheck(
            verdict=found[0][1] if found else "silent", cells=receipts, warnings=warnings + disputed
        )

    return await session.view(conclude)


async def disowned_like(session: Session, written: CellHeader) -> list[CellHeader]:
    """The cells of its namespace that say the same in any words, and were retracted or ruled wrong."""
    cell = await session.view(lambda reader: reader.cell(written))
    if cell.consent and cell.text and cell.check == "done":
        with suppress(Unavailable):  # The cell is stored, whatever a model does.
            evidence = await _weigh(session, cell.text, cell.namespace, disowned_only=True)
            return [each.cell for each in evidence if each.stance and each.cell.payload.namespace == cell.namespace]
    return []


async def _weigh(session: Session, claim: str, namespace: str | None, *, disowned_only: bool) -> list[_Evidence]:
    models, pool = session.models, await candidates.gather(session, claim, namespace)
    evidence = await session.view(lambda reader: _collect(reader, models, pool, disowned_only))
    if not evidence:
        return []
    rows = None if pool.query is None else pool.query[None]
    if models.embedder and pool.query is not None and len(parts.of(claim)) > 1:
        (rows,) = await session.run_model(partial(embed_notes, models.embedder, [claim], len(pool.query)))
    await candidates.embed_missing(session, pool)
    await session.run_models([partial(_examine, models, pool, Note(claim, rows), each) for each in evidence])
    verbatim = (each for each in evidence if each.stance == "retracted" and each.confidence is None)
    ended = {later for each in verbatim for later in each.later}
    for piece in evidence:  # What outdated the claim's very words contradicts it.
        if piece.live and piece.candidate in ended and piece.stance is None:
            piece.stance = "contradicts"
    supported = any(each.stance == "supports" for each in evidence)
    return [each for each in evidence if not (supported and each.beside_the_point)]


def _collect(reader: Reader, models: Models, pool: CandidatePool, disowned_only: bool) -> list[_Evidence]:
    txn, rules, words = reader.txn, reader.rules, catalog.normal_text(pool.question).casefold()

    def live_in(candidate: Candidate) -> list[_Evidence]:
        offered = (cell for cell in candidate.cells if not disowned_only and reader.is_offered(cell))
        vouched = (cell for cell in offered if gate.is_vouched(txn, rules, cell))
        found = [cell for cell in vouched if not gate.is_answered(reader.moment, cell)]
        later = pool.updates_to(reader, found)
        return [
            _Evidence(candidate, cell, True, later, candidates.possible_updates(reader, models, pool, cell))
            for cell in sorted(found, key=reader.is_current, reverse=True)[:1]
        ]

    def status_of(cell: CellHeader) -> Status:
        replaced = not disowned_only and reader.is_replaced(cell)
        return Status.SUPERSEDED if replaced else standing.load(txn, cell.id).status

    def taken_back_in(candidate: Candidate) -> list[_Evidence]:
        seen = (cell for cell in candidate.cells if cell.payload.consent and reader.access.may_find(cell))
        gone = (cell for cell in seen if status_of(cell) in (DISOWNED if disowned_only else TAKEN_BACK))
        return [_Evidence(candidate, cell, live=False) for cell in gone][-1:]

    same = [each for each in pool.ranked if catalog.normal_text(each.text).casefold() == words]
    ranked = list(dict.fromkeys([*same, *pool.ranked]))
    live = {each.candidate: each for one in ranked for each in live_in(one)}
    withdrawn = [each for one in ranked for each in taken_back_in(one)]
    for piece in (*live.values(), *withdrawn):
        if piece.candidate in same:
            piece.stance = "supports" if piece.live and not piece.later else "retracted"
    # Whatever is on record against the claim's own words contradicts it, with no need to ask again.
    for one in [each for each in same if each in live]:
        for other, dispute in pool.opponents(
            reader, [cell for cell in one.cells if not reader.moment.outdated_by(cell)]
        ):
            for piece in live_in(other) if other not in same else ():
                piece.stance, piece.confidence = "contradicts", reader.confidence(dispute)
                live[other] = piece
    return [*live.values(), *withdrawn]


def _examine(models: Models, pool: CandidatePool, claim: Note, piece: _Evidence) -> None:
    detector, note = models.detector, piece.candidate.note()
    asked = f"Is it true that {claim.text.rstrip('.')}?"
    if piece.stance is None and detector and detector.can_read(note.text):
        if piece.live and (against := detector.contradiction(note, claim)):
            piece.stance, piece.confidence = "contradicts", round(against.confidence, 3)
            bears = models.reading.answers(asked, pool.passage(piece.candidate))
            piece.beside_the_point = models.has_a_reader and bears < ON_THE_POINT
        # A claim that holds all of a retracted note repeats it too.
        elif confidence := detector.supports(note, claim) or (not piece.live and detector.supports(claim, note)):
            piece.stance, piece.confidence = "supports" if piece.live else "retracted", round(confidence, 3)
    if piece.later and piece.stance in ("supports", "contradicts"):
        passages = (map(pool.passage, (piece.candidate, later)) for later in piece.later)
        if any(models.reading.changes(asked, *each) >= relevance.CHANGES for each in passages):
            piece.stance = "retracted" if piece.stance == "supports" else None
    missed = (candidates.is_an_update(models, pool, asked, piece.candidate, each) for each in piece.possible_updates)
    if piece.stance == "supports" and any(missed):
        piece.stance = "retracted"
