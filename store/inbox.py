"""The rows of agents' inboxes and beacons, and the queue of new cells that have yet to meet the beacons."""

from collections.abc import Iterable, Iterator, Mapping

import msgspec
from msgspec import Struct, structs

from sayso.store.tables import Table, Txn, add_number, get_number, name_digest

CURSOR_COUNTER = b"notices"  # In META.


class Notice(Struct, frozen=True):
    """It holds no words, so `forget` has nothing to erase here."""

    kind: str
    time_us: int
    cell: bytes
    dispute: bytes | None = None
    beacon: bytes | None = None


def post(txn: Txn, agent: str, notice: Notice) -> None:
    cursor = add_number(txn, Table.META, CURSOR_COUNTER, 1)
    txn.put(Table.INBOX, _key(agent, cursor), msgspec.msgpack.encode(notice))


def waiting(txn: Txn, agent: str, after: int | None = None, *, reverse: bool = False) -> Iterator[tuple[int, Notice]]:
    """An agent's notices with their cursors, oldest first."""
    start = None if after is None else _key(agent, after + 1)
    for key, row in txn.scan(Table.INBOX, name_digest(agent), start=start, reverse=reverse):
        yield int.from_bytes(key[-8:]), _decode(row)


def remove(txn: Txn, agent: str, cursor: int) -> None:
    txn.delete(Table.INBOX, _key(agent, cursor))


def pass_every_cursor(txn: Txn, now_ms: int) -> None:
    """For a restored store, whose agents may hold cursors from after its backup. Notices come slower than the clock."""
    add_number(txn, Table.META, CURSOR_COUNTER, max(0, now_ms - get_number(txn, Table.META, CURSOR_COUNTER)))


def note_news(txn: Txn, subject: bytes, news: bytes) -> bool:
    """Record what is told of a dispute, or of a cell and its opponent. Returns whether that differs from before."""
    if differs := news != (txn.get(Table.NOTIFIED, subject) or b""):
        txn.put(Table.NOTIFIED, subject, news)
    return differs


def opponents_told_of(txn: Txn, about: bytes) -> Iterator[bytes]:
    return (key[-32:] for key, _ in txn.scan(Table.NOTIFIED, about))


def beacons(txn: Txn, agent: str | None) -> Iterator[bytes]:
    return (row for _, row in txn.scan(Table.BEACONS, b"" if agent is None else name_digest(agent)))


def save_beacon(txn: Txn, agent: str, beacon_id: bytes, row: bytes) -> None:
    txn.put(Table.BEACONS, name_digest(agent) + beacon_id, row)


def remove_beacon(txn: Txn, agent: str, beacon_id: bytes) -> None:
    txn.delete(Table.BEACONS, name_digest(agent) + beacon_id)


def queue_for_matching(txn: Txn, cell_ids: Iterable[bytes]) -> None:
    for cell_id in cell_ids if txn.count(Table.BEACONS) else ():
        txn.put(Table.UNMATCHED, add_number(txn, Table.META, b"unmatched", 1).to_bytes(8), cell_id)


def unmatched(txn: Txn) -> Iterator[tuple[bytes, bytes]]:
    """Each queued cell's key in the queue, and its id."""
    return txn.scan(Table.UNMATCHED)


def count_unmatched(txn: Txn) -> int:
    return txn.count(Table.UNMATCHED)


def mark_matched(txn: Txn, key: bytes) -> None:
    txn.delete(Table.UNMATCHED, key)


def carry_beacons(old: Txn, txn: Txn) -> None:
    """To a new store, where cursors go on from the old one's."""
    add_number(txn, Table.META, CURSOR_COUNTER, get_number(old, Table.META, CURSOR_COUNTER))
    for key, row in old.scan(Table.BEACONS):
        txn.put(Table.BEACONS, key, row)


def carry_matches(old: Txn, txn: Txn, new_ids: Mapping[bytes, bytes]) -> None:
    """To a store in which cells have been written anew."""
    for key, row in old.scan(Table.INBOX):
        if (notice := _decode(row)).kind == "match" and notice.cell in new_ids:
            txn.put(Table.INBOX, key, msgspec.msgpack.encode(structs.replace(notice, cell=new_ids[notice.cell])))


def _key(agent: str, cursor: int) -> bytes:
    return name_digest(agent) + cursor.to_bytes(8)


_decode = msgspec.msgpack.Decoder(Notice).decode
