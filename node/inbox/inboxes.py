"""An agent's beacons, and reading and emptying its inbox."""

from collections.abc import Iterator
from hashlib import sha256
from itertools import islice, takewhile

import msgspec

from sayso.node import views
from sayso.node.access import Access
from sayso.node.inbox.notices import Notice, box_of
from sayso.node.memory import ids
from sayso.node.memory.reading import Reader, moment
from sayso.node.memory.replica import Change
from sayso.store import limits, log
from sayso.store.errors import TooLarge
from sayso.store.tables import Table, Txn

MAX_BEACONS = 100  # For one agent. Every new cell meets each.
MAX_INTEREST_BYTES = 1024


def add_beacon(change: Change, agent: str, interest: str, namespace: str | None, min_similarity: float) -> views.Beacon:
    """The same words and namespace again change only the similarity."""
    limits.check_size("the interest", interest, MAX_INTEREST_BYTES)
    if namespace is not None:
        change.access.require(namespace)
    beacon_id = sha256(f"{agent}\0{namespace or ''}\0{interest}".encode()).digest()
    held = {each.id: each for each in beacons(change.txn, agent)}
    earlier = held.pop(beacon_id.hex(), None)
    if len(held) >= MAX_BEACONS:
        raise TooLarge(f"{agent} has {MAX_BEACONS} beacons, which is the limit: remove one")
    beacon = views.Beacon(
        id=beacon_id.hex(),
        agent=agent,
        interest=interest,
        namespace=namespace,
        min_similarity=min_similarity,
        created_at=earlier.created_at if earlier else moment(change.now_us),
    )
    change.txn.put(Table.BEACONS, box_of(agent) + beacon_id, msgspec.json.encode(beacon))
    return beacon


def beacons(txn: Txn, agent: str | None = None) -> list[views.Beacon]:
    rows = txn.scan(Table.BEACONS, b"" if agent is None else box_of(agent))
    return sorted((msgspec.json.decode(row, type=views.Beacon) for _, row in rows), key=lambda each: each.created_at)


def visible_beacons(txn: Txn, agent: str, access: Access) -> list[views.Beacon]:
    """One with no namespace covers them all, so it is beyond a limited token."""
    return [each for each in beacons(txn, agent) if access.covers(each.namespace or "")]


def remove_beacon(txn: Txn, agent: str, prefix: str, access: Access) -> views.Beacon:
    held = {bytes.fromhex(each.id): each for each in visible_beacons(txn, agent, access)}
    beacon_id = ids.one_of(held, "beacon", prefix)
    txn.delete(Table.BEACONS, box_of(agent) + beacon_id)
    return held[beacon_id]


def has_any(txn: Txn, agent: str, after: int) -> bool:
    return any(txn.scan(Table.INBOX, box_of(agent), start=box_of(agent) + (after + 1).to_bytes(8)))


def read(reader: Reader, agent: str, after: int, limit: int) -> views.Inbox:
    """A notice of a cell that is forgotten, or that the caller may not see, is passed over."""
    txn, box, notices, cursor = reader.txn, box_of(agent), list[views.Notice](), after
    known = {each.id: each for each in visible_beacons(txn, agent, reader.access)}
    for key, row in islice(txn.scan(Table.INBOX, box, start=box + (after + 1).to_bytes(8)), 100 * limit):
        notice, cursor = msgspec.msgpack.decode(row, type=Notice), int.from_bytes(key[len(box) :])
        if reader.access.may_find(log.cell(txn, notice.cell)) and (cell := reader.side(notice.cell)).text:
            dispute = reader.these_disputes([notice.dispute] if notice.dispute else [])
            notices.append(
                views.Notice(
                    cursor=cursor,
                    at=moment(notice.time_us),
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
    waiting = (
        msgspec.msgpack.decode(row, type=Notice) for _, row in txn.scan(Table.INBOX, box_of(agent), reverse=True)
    )
    return (notice.cell for notice in waiting if notice.kind == "match")


def acknowledge(txn: Txn, agent: str, cursor: int, access: Access) -> views.Acknowledged:
    """A limited token leaves the notices that it could not read."""
    last = box_of(agent) + cursor.to_bytes(8)
    rows = takewhile(lambda row: row[0] <= last, txn.scan(Table.INBOX, box_of(agent)))
    cells = ((key, log.cell(txn, msgspec.msgpack.decode(row, type=Notice).cell)) for key, row in rows)
    done = [key for key, cell in cells if access.covers(cell.payload.namespace)]
    for key in done:
        txn.delete(Table.INBOX, key)
    return views.Acknowledged(removed=len(done))
