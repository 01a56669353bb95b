"""Reading an agent's inbox, and emptying it. `notices.py` fills it."""

from collections.abc import Iterator
from itertools import islice, takewhile

import msgspec

from sayso.node.memory import beacons, views
from sayso.node.memory.access import Access
from sayso.node.memory.notices import Notice, box_of
from sayso.node.memory.reading import Reader, moment
from sayso.store import log
from sayso.store.tables import Table, Txn


def has_any(txn: Txn, agent: str, after: int) -> bool:
    return any(txn.scan(Table.INBOX, box_of(agent), start=box_of(agent) + (after + 1).to_bytes(8)))


def read(reader: Reader, agent: str, after: int, limit: int) -> views.Inbox:
    """A notice of a cell that is forgotten, or that the caller may not see, is passed over."""
    txn, box, notices, cursor = reader.txn, box_of(agent), list[views.Notice](), after
    known = {each.id: each for each in beacons.visible(txn, agent, reader.access)}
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
