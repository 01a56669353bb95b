"""What this node notes of its models' work: the cells that they cannot read, and the pairs that a sweep has judged."""

from collections.abc import Iterator

from sayso.store.tables import Table, Txn


def mark_unreadable(txn: Txn, cell_id: bytes) -> None:
    txn.put(Table.UNREADABLE, cell_id)


def mark_readable(txn: Txn, cell_id: bytes) -> None:
    txn.delete(Table.UNREADABLE, cell_id)


def unreadable(txn: Txn) -> Iterator[bytes]:
    return (cell_id for cell_id, _ in txn.scan(Table.UNREADABLE))


def is_unreadable(txn: Txn, cell_id: bytes) -> bool:
    return txn.get(Table.UNREADABLE, cell_id) is not None


def mark_judged(txn: Txn, pair_id: bytes) -> None:
    txn.put(Table.JUDGED, pair_id)


def is_judged(txn: Txn, pair_id: bytes) -> bool:
    return txn.get(Table.JUDGED, pair_id) is not None


def clear_judged(txn: Txn) -> None:
    txn.clear(Table.JUDGED)
