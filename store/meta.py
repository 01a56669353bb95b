"""Single values that a node keeps for itself, by name."""

from sayso.store.tables import Table, Txn


def get(txn: Txn, name: bytes) -> bytes | None:
    return txn.get(Table.META, name)


def put(txn: Txn, name: bytes, value: bytes = b"") -> None:
    txn.put(Table.META, name, value)


def delete(txn: Txn, name: bytes) -> None:
    txn.delete(Table.META, name)
