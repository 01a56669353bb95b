"""Agents' inboxes: the beacons that state their interests, matching new cells to those, and reading the notices.

`notices.py` posts the notices of disputes and retractions.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from hashlib import sha256
from itertools import islice, takewhile

import msgspec

from sayso.detect import relevance
from sayso.detect.model_set import embed
from sayso.node.memory import ids, views
from sayso.node.memory.access import Access
from sayso.node.memory.reading import Reader
from sayso.node.memory.replica import Change
from sayso.node.memory.session import Session
from sayso.node.memory.views import datetime_of
from sayso.store import inbox, keywords, limits, log, vectors
from sayso.store.diff import CellHeader, within
from sayso.store.errors import TooLarge
from sayso.store.inbox import Notice
from sayso.store.tables import Txn
from sayso.store.vectors import Vector

MAX_BEACONS = 100  # For one agent. Every new cell is matched against each.
MAX_INTEREST_BYTES = 1024

MATCH_BATCH = 256


def add_beacon(change: Change, agent: str, interest: str, namespace: str | None, min_similarity: float) -> views.Beacon:
    """The same words and namespace again change only the similarity."""
    limits.check_size("the interest", interest, MAX_INTEREST_BYTES)
    if namespace is not None:
        change.access.require(namespace)
    beacon_id = sha256(f"{agent}\0{namespace or ''}\0{interest}".encode()).digest()
    held = {each.id: each for each in all_beacons(change.txn, agent)}
    earlier = held.pop(beacon_id.hex(), None)
    if len(held) >= MAX_BEACONS:
        raise TooLarge(f"{agent} has {MAX_BEACONS} beacons, which is the limit: remove one")
    beacon = views.Beacon(
        id=beacon_id.hex(),
        agent=agent,
        interest=interest,
        namespace=namespace,
        min_similarity=min_similarity,
        created_at=earlier.created_at if earlier else datetime_of(change.now_us),
    )
    inbox.save_beacon(change.txn, agent, beacon_id, msgspec.json.encode(beacon))
    return beacon


def all_beacons(txn: Txn, agent: str | None = None) -> list[views.Beacon]:
    held = (msgspec.json.decode(row, type=views.Beacon) for row in inbox.beacons(txn, agent))
    return sorted(held, key=lambda each: each.created_at)


def beacons(txn: Txn, agent: str, access: Access) -> list[views.Beacon]:
    """A beacon with no namespace covers every namespace, so a limited token cannot see it."""
    return [each for each in all_beacons(txn, agent) if access.covers(each.namespace or "")]


def remove_beacon(txn: Txn, agent: str, prefix: str, access: Access) -> views.Beacon:
    beacon = ids.one_of(beacons(txn, agent, access), "beacon", prefix)
    inbox.remove_beacon(txn, agent, bytes.fromhex(beacon.id))
    return beacon


@dataclass(frozen=True)
class _NewCell:
    cell: CellHeader
    words: str
    vectors: Vector | None


def has_unmatched_cells(txn: Txn) -> bool:
    return inbox.count_unmatched(txn) > 0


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
            topics = [relevance.topic_of(interest) for interest in added]
            self._vectors |= dict(zip(added, embed(embedder, topics, self._session.index.width), strict=True))
        found: dict[tuple[str, bytes], views.Beacon] = {}
        for new in cells:
            for beacon in held:
                if new.cell.author != f"{beacon.agent}@{self._node}" and self._matches(beacon, new):
                    found.setdefault((beacon.agent, new.cell.id), beacon)
        return [(beacon, cell_id) for (_, cell_id), beacon in found.items()]

    def _matches(self, beacon: views.Beacon, new: _NewCell) -> bool:
        if not within(new.cell.payload.namespace, beacon.namespace):
            return False
        vector = self._vectors.get(beacon.interest)
        near = vector is not None and new.vectors is not None and max(new.vectors @ vector) >= beacon.min_similarity
        return relevance.matches_interest(beacon.interest, new.words, near=bool(near))


def _collect(reader: Reader) -> tuple[list[bytes], list[_NewCell], list[views.Beacon]]:
    txn = reader.txn
    waiting, cells = dict(islice(inbox.unmatched(txn), MATCH_BATCH)), []
    for cell in (log.cell(txn, cell_id) for cell_id in waiting.values()):
        if reader.is_offered(cell):
            cells.append(_NewCell(cell, keywords.searchable(reader.content(cell)), vectors.of(txn, cell.id)))
    return list(waiting), cells, all_beacons(txn)


def _notify(change: Change, keys: list[bytes], matches: list[tuple[views.Beacon, bytes]]) -> None:
    for key in keys:
        inbox.mark_matched(change.txn, key)
    for beacon, cell_id in matches:
        inbox.post(change.txn, beacon.agent, Notice("match", change.now_us, cell_id, beacon=bytes.fromhex(beacon.id)))


def has_any(txn: Txn, agent: str, after: int) -> bool:
    return any(inbox.waiting(txn, agent, after))


def read(reader: Reader, agent: str, after: int, limit: int) -> views.Inbox:
    """A notice of a cell that is forgotten, or that the caller may not see, is passed over."""
    txn, notices, cursor = reader.txn, list[views.Notice](), after
    known = {each.id: each for each in beacons(txn, agent, reader.access)}
    for cursor, notice in inbox.waiting(txn, agent, after):
        if reader.access.may_find(log.cell(txn, notice.cell)) and (cell := reader.side(notice.cell)).text:
            dispute = reader.these_disputes([notice.dispute] if notice.dispute else [])
            notices.append(
                views.Notice(
                    cursor=cursor,
                    at=datetime_of(notice.time_us),
                    kind=notice.kind,
                    cell=cell,
                    dispute=dispute[0] if dispute else None,
                    beacon=known.get(notice.beacon.hex()) if notice.beacon else None,
                )
            )
        if len(notices) == limit:
            break
    return views.Inbox(notices=notices, cursor=cursor, more=has_any(txn, agent, cursor))


def matched(txn: Txn, agent: str) -> Iterator[bytes]:
    """The ids of the cells that wait in the inbox for matching a beacon, newest first."""
    return (notice.cell for _, notice in inbox.waiting(txn, agent, reverse=True) if notice.kind == "match")


def acknowledge(txn: Txn, agent: str, cursor: int, access: Access) -> views.Acknowledged:
    """A limited token leaves the notices that it could not read."""
    seen = takewhile(lambda each: each[0] <= cursor, inbox.waiting(txn, agent))
    done = [each for each, notice in seen if access.covers(log.cell(txn, notice.cell).payload.namespace)]
    for each in done:
        inbox.remove(txn, agent, each)
    return views.Acknowledged(removed=len(done))
