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
class _NewCell:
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
        keys, cells, held = await self._session.view(_collect)
        matches = await self._session.run_model(partial(self._match, cells, held))
        await self._session.commit(partial(_notify, keys=keys, matches=matches))
        return len(keys)

    def _match(self, cells: list[_NewCell], held: list[views.Beacon]) -> list[tuple[views.Beacon, bytes]]:
        """One notice for an agent and a cell, however many of its beacons match."""
        embedder, wanted = self._session.models.embedder, {beacon.interest for beacon in held}
        self._vectors = {interest: vector for interest, vector in self._vectors.items() if interest in wanted}
        if embedder and (added := sorted(wanted - self._vectors.keys())):
            topics = [interests.topic(interest) for interest in added]
            self._vectors |= dict(zip(added, embed(embedder, topics, self._session.index.width), strict=True))
        found: dict[tuple[str, bytes], views.Beacon] = {}
        for new in cells:
            for beacon in held:
                if new.cell.author != f"{beacon.agent}@{self._node}" and self._matches(beacon, new):
                    found.setdefault((beacon.agent, new.cell.id), beacon)
        return [(beacon, cell_id) for (_, cell_id), beacon in found.items()]

    def _matches(self, beacon: views.Beacon, new: _NewCell) -> bool:
        if not catalog.within(new.cell.payload.namespace, beacon.namespace):
            return False
        vector = self._vectors.get(beacon.interest)
        near = vector is not None and new.vectors is not None and max(new.vectors @ vector) >= beacon.min_similarity
        return interests.matches(beacon.interest, new.words, near=bool(near))


def _collect(reader: Reader) -> tuple[list[bytes], list[_NewCell], list[views.Beacon]]:
    txn = reader.txn
    waiting, cells = dict(islice(inbox.unmatched(txn), BATCH)), []
    for cell in (log.cell(txn, cell_id) for cell_id in waiting.values()):
        if reader.is_offered(cell):
            cells.append(_NewCell(cell, keywords.searchable(reader.content(cell)), vectors.of(txn, cell.id)))
    return list(waiting), cells, beacons.every(txn)


def _notify(change: Change, keys: list[bytes], matches: list[tuple[views.Beacon, bytes]]) -> None:
    for key in keys:
        inbox.mark_matched(change.txn, key)
    for beacon, cell_id in matches:
        inbox.post(change.txn, beacon.agent, Notice("match", change.now_us, cell_id, beacon=bytes.fromhex(beacon.id)))
