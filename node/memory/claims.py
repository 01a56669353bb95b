"""`check`: what the memory says to a claim. It stores nothing.

Cells are sorted by role before the model runs. A live one may support the claim or contradict it. One that was taken
back is asked only whether the claim repeats it, so its words are never evidence for or against. An outdated one is
taken back as far as the claim goes, unless the reader finds that what changed was something else.
"""

from collections.abc import Container, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Literal

from sayso.detect import parts, relevance
from sayso.detect.detector import Note
from sayso.detect.model_set import Models, embed_notes
from sayso.node.memory import views
from sayso.node.memory.inquiry import candidates, overlooked
from sayso.node.memory.inquiry.candidates import Candidate, Pool
from sayso.node.memory.reading import Reader
from sayso.node.memory.session import Session
from sayso.node.memory.writing import DISOWNED
from sayso.store import catalog
from sayso.store.diff import CellHeader
from sayso.store.errors import Unavailable
from sayso.trust import gate, standing
from sayso.trust.standing import Status

BEARS = 0.1  # By the reader. Under this, a contradiction does not outweigh a cell that supports the claim.
TAKEN_BACK = (Status.RETRACTED, Status.WRONG, Status.SUPERSEDED, Status.ARCHIVED)

_Stance = Literal["contradicts", "supports", "retracted"]
_PRECEDENCE: tuple[_Stance, ...] = ("contradicts", "supports", "retracted")


@dataclass
class _Witness:
    candidate: Candidate
    cell: CellHeader
    live: bool
    later: Sequence[Candidate] = ()  # What has outdated it.
    suspects: Sequence[overlooked.Suspect] = ()  # And what may have.
    stance: _Stance | None = None
    beside_the_point: bool = False  # It contradicts the claim, and yet the reader finds that it is on something else.
    confidence: float | None = None


async def check(session: Session, claim: str, namespace: str | None) -> views.ClaimCheck:
    detector, warnings = session.models.detector, []
    witnesses = await _hear(session, claim, namespace, TAKEN_BACK, live_too=True)
    if detector is None:
        warnings.append("detection is off on this node, so only cells with the very same words were looked for")
    elif not await session.run_model(partial(detector.can_read, claim)):
        warnings.append("the classifier cannot read the claim, so only cells with the very same words were looked for")
    heard = [(each, stance) for stance in _PRECEDENCE for each in witnesses if each.stance == stance]

    def conclude(reader: Reader) -> views.ClaimCheck:
        receipts = [
            views.Receipt(**reader.fields(each.cell), stance=stance, confidence=each.confidence)
            for each, stance in heard
        ]
        disputed = [f"{each.id[:8]} is in dispute" for each in receipts if each.disputes]
        return views.ClaimCheck(
            verdict=heard[0][1] if heard else "silent", cells=receipts, warnings=warnings + disputed
        )

    return await session.view(conclude)


async def disowned_like(session: Session, written: CellHeader) -> list[CellHeader]:
    """The cells of its namespace that say the same in any words, and were retracted or ruled wrong."""
    cell = await session.view(lambda reader: reader.cell(written))
    if cell.consent and cell.text and cell.check == "done":
        with suppress(Unavailable):  # The cell is stored, whatever a model does.
            witnesses = await _hear(session, cell.text, cell.namespace, DISOWNED, live_too=False)
            return [each.cell for each in witnesses if each.stance and each.cell.payload.namespace == cell.namespace]
    return []


async def _hear(
    session: Session, claim: str, namespace: str | None, statuses: Container[Status], *, live_too: bool
) -> list[_Witness]:
    pool = await candidates.gather(session, claim, namespace)
    witnesses = await session.view(lambda reader: _call(reader, session.models, pool, statuses, live_too))
    if not witnesses:
        return []
    loaded = session.models
    rows = None if pool.query is None else pool.query[None]
    if loaded.embedder and pool.query is not None and len(parts.of(claim)) > 1:
        (rows,) = await session.run_model(partial(embed_notes, loaded.embedder, [claim], len(pool.query)))
    await candidates.embed_the_rest(session, pool)
    await session.run_models([partial(_examine, loaded, pool, Note(claim, rows), each) for each in witnesses])
    ended = {
        later for each in witnesses if each.stance == "retracted" and each.confidence is None for later in each.later
    }
    for witness in witnesses:  # What outdated the claim's very words contradicts it.
        if witness.live and witness.candidate in ended and witness.stance is None:
            witness.stance = "contradicts"
    supported = any(each.stance == "supports" for each in witnesses)
    return [each for each in witnesses if not (supported and each.beside_the_point)]


def _call(reader: Reader, loaded: Models, pool: Pool, statuses: Container[Status], live_too: bool) -> list[_Witness]:
    txn, rules, words = reader.txn, reader.rules, catalog.normal_text(pool.question).casefold()

    def live_in(candidate: Candidate) -> list[_Witness]:
        offered = (cell for cell in candidate.cells if live_too and reader.is_offered(cell))
        heard = [
            cell for cell in offered if gate.is_vouched(txn, rules, cell) and not gate.is_answered(reader.moment, cell)
        ]
        later = pool.outdating(reader, heard)
        return [
            _Witness(candidate, cell, True, later, overlooked.suspects(reader, loaded, pool, cell))
            for cell in sorted(heard, key=reader.is_current, reverse=True)[:1]
        ]

    def status_of(cell: CellHeader) -> Status:
        return Status.SUPERSEDED if reader.is_replaced(cell) else standing.load(txn, cell.id).status

    def taken_back_in(candidate: Candidate) -> list[_Witness]:
        seen = (cell for cell in candidate.cells if cell.payload.consent and reader.access.may_find(cell))
        gone = (cell for cell in seen if status_of(cell) in statuses)
        return [_Witness(candidate, cell, live=False) for cell in gone][-1:]

    same = [each for each in pool.ranked if catalog.normal_text(each.text).casefold() == words]
    ranked = list(dict.fromkeys([*same, *pool.ranked]))
    live = {each.candidate: each for one in ranked for each in live_in(one)}
    withdrawn = [each for one in ranked for each in taken_back_in(one)]
    for witness in (*live.values(), *withdrawn):
        if witness.candidate in same:
            witness.stance = "supports" if witness.live and not witness.later else "retracted"
    # Whatever is on record against the claim's own words contradicts it, with no need to ask again.
    for one in [each for each in same if each in live]:
        for other, dispute in pool.opponents(
            reader, [cell for cell in one.cells if not reader.moment.outdated_by(cell)]
        ):
            for witness in live_in(other) if other not in same else ():
                witness.stance, witness.confidence = "contradicts", reader.confidence(dispute)
                live[other] = witness
    return [*live.values(), *withdrawn]


def _examine(loaded: Models, pool: Pool, claim: Note, witness: _Witness) -> None:
    detector, note = loaded.detector, witness.candidate.note()
    asked = f"Is it true that {claim.text.rstrip('.')}?"
    if witness.stance is None and detector and detector.can_read(note.text):
        if witness.live and (against := detector.contradiction(note, claim)):
            witness.stance, witness.confidence = "contradicts", round(against.confidence, 3)
            bears = loaded.reading.answers(asked, pool.passage(witness.candidate))
            witness.beside_the_point = loaded.has_a_reader and bears < BEARS
        # A claim that holds all of a retracted note repeats it too.
        elif confidence := detector.supports(note, claim) or (not witness.live and detector.supports(claim, note)):
            witness.stance, witness.confidence = "supports" if witness.live else "retracted", round(confidence, 3)
    if witness.later and witness.stance in ("supports", "contradicts"):
        passages = (map(pool.passage, (witness.candidate, later)) for later in witness.later)
        if any(loaded.reading.changes(asked, *each) >= relevance.CHANGES for each in passages):
            witness.stance = "retracted" if witness.stance == "supports" else None
    missed = (overlooked.is_an_update(loaded, pool, asked, witness.candidate, each) for each in witness.suspects)
    if witness.stance == "supports" and any(missed):
        witness.stance = "retracted"
