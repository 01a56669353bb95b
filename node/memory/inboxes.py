"""Reading an agent's inbox, and emptying it. `notices.py` fills it."""

from collections.abc import Iterator
from itertools import islice, takewhile

from sayso.node.memory import beacons, views
from sayso.node.memory.access import Access
from sayso.node.memory.reading import Reader
from sayso.node.memory.views import datetime_of
from sayso.store import inbox, log
from sayso.store.tables import Txn


def has_any(txn: Txn, agent: str, after: int) -> bool:
    return any(inbox.waiting(txn, agent, after))


def read(reader: Reader, agent: str, after: int, limit: int) -> views.Inbox:
    """A notice of a cell that is forgotten, or that the caller may not see, is passed over."""
    txn, notices, cursor = reader.txn, list[views.Notice](), after
    known = {each.id: each for each in beacons.visible(txn, agent, reader.access)}
    for cursor, notice in islice(inbox.waiting(txn, agent, after), 100 * limit):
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
