"""Putting new cells to the agents' beacons."""

from dataclasses import dataclass
from functools import partial
from itertools import islice

from sayso.detect import interests
from sayso.detect.model_set import embed
from sayso.node.memory import beacons, views
from sayso.node.memory.reading import Reader
from sayso.node.memory.replica import Change
from sayso.node.memory.session import Session
from sayso.store import catalog, inbox, keywords, log, vectors
from sayso.store.diff import CellHeader
from sayso.store.inbox import Notice
from sayso.store.tables import Txn
from sayso.store.vectors import Vector

BATCH = 256


@dataclass(frozen=True)
class _Note:
    cell: CellHeader
    words: str
    vectors: Vector | None


def is_due(txn: Txn) -> bool:
    return any(inbox.unmatched(txn))


class Matcher:
    def __init__(self, session: Session, node: str) -> None:
        self._session = session
        self._node = node
        self._vectors: dict[str, Vector] = {}  # Of the beacons' interests.

    async def match_a_batch(self) -> int:
        """Returns how many cells it took. They leave with the commit of their notices, so each is told of once."""
        keys, notes, held = await self._session.view(_collect)
        matches = await self._session.run_model(partial(self._match, notes, held))
        await self._session.commit(partial(_notify, keys=keys, matches=matches))
        return len(keys)

    def _match(self, notes: list[_Note], held: list[views.Beacon]) -> list[tuple[views.Beacon, bytes]]:
        """One notice for an agent and a cell, however many of its beacons match."""
        embedder, wanted = self._session.models.embedder, {beacon.interest for beacon in held}
        self._vectors = {interest: vector for interest, vector in self._vectors.items() if interest in wanted}
        if embedder and (new := sorted(wanted - self._vectors.keys())):
            topics = [interests.topic(interest) for interest in new]
            self._vectors |= dict(zip(new, embed(embedder, topics, self._session.index.width), strict=True))
        found: dict[tuple[str, bytes], views.Beacon] = {}
        for note in notes:
            for beacon in held:
                if note.cell.author != f"{beacon.agent}@{self._node}" and self._matches(beacon, note):
                    found.setdefault((beacon.agent, note.cell.id), beacon)
        return [(beacon, cell_id) for (_, cell_id), beacon in found.items()]

    def _matches(self, beacon: views.Beacon, note: _Note) -> bool:
        if not catalog.within(note.cell.payload.namespace, beacon.namespace):
            return False
        vector = self._vectors.get(beacon.interest)
        near = vector is not None and note.vectors is not None and max(note.vectors @ vector) >= beacon.min_similarity
        return interests.matches(beacon.interest, note.words, near=bool(near))


def _collect(reader: Reader) -> tuple[list[bytes], list[_Note], list[views.Beacon]]:
    txn = reader.txn
    waiting, notes = dict(islice(inbox.unmatched(txn), BATCH)), []
    for cell in (log.cell(txn, cell_id) for cell_id in waiting.values()):
        if reader.is_offered(cell):
            notes.append(_Note(cell, keywords.searchable(reader.content(cell)), vectors.of(txn, cell.id)))
    return list(waiting), notes, beacons.every(txn)


def _notify(change: Change, keys: list[bytes], matches: list[tuple[views.Beacon, bytes]]) -> None:
    for key in keys:
        inbox.mark_matched(change.txn, key)
    for beacon, cell_id in matches:
        inbox.post(change.txn, beacon.agent, Notice("match", change.now_us, cell_id, beacon=bytes.fromhex(beacon.id)))
