"""Cells' vectors: kept in LMDB, and never sent to a peer.

A vector's slot is its place in the order of embedding, and slots are never used twice.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from sayso.store import log
from sayso.store.diff import POSITION_BYTES, id_at
from sayso.store.tables import Table, Txn, add_number, get_number

Vector = NDArray[np.float32]

# A record is the cell's position, its namespace's number and the vector.
NAMESPACE_AT, VECTOR_AT = POSITION_BYTES, POSITION_BYTES + 4
SLOT_COUNTER = b"slots"  # In META.


def save(txn: Txn, cells: Sequence[tuple[bytes, int, Vector]]) -> None:
    """Each is a position, its namespace's number and the vector."""
    first = add_number(txn, Table.META, SLOT_COUNTER, len(cells)) - len(cells)
    for number, (position, namespace_number, vector) in enumerate(cells, first):
        slot = number.to_bytes(4)
        txn.put(Table.VECTORS, slot, position + namespace_number.to_bytes(4) + np.asarray(vector, "<f4").tobytes())
        txn.put(Table.SLOT_OF, position, slot)


def remove(txn: Txn, position: bytes) -> None:
    if slot := txn.get(Table.SLOT_OF, position):
        txn.delete(Table.VECTORS, slot)
        txn.delete(Table.SLOT_OF, position)


def slot_of(txn: Txn, cell_id: bytes) -> int | None:
    slot = txn.get(Table.SLOT_OF, log.place(txn, cell_id))
    return None if slot is None else int.from_bytes(slot)


def load(txn: Txn, slot: int) -> Vector:
    record = txn.get(Table.VECTORS, slot.to_bytes(4))
    assert record is not None
    return vector_in(record)


def vector_in(record: bytes) -> Vector:
    return np.frombuffer(record, "<f4", offset=VECTOR_AT)


def cell_at(txn: Txn, slot: int) -> bytes | None:
    """None once the cell is forgotten."""
    record = txn.get(Table.VECTORS, slot.to_bytes(4))
    return None if record is None else id_at(record[:NAMESPACE_AT])


def slots_used(txn: Txn) -> int:
    return get_number(txn, Table.META, SLOT_COUNTER)


def model(txn: Txn) -> str | None:
    name = txn.get(Table.META, b"embedder")
    return None if name is None else name.decode()


def start_over(txn: Txn, model_name: str) -> None:
    txn.clear(Table.VECTORS)
    txn.clear(Table.SLOT_OF)
    txn.delete(Table.META, SLOT_COUNTER)
    txn.put(Table.META, b"embedder", model_name.encode())
