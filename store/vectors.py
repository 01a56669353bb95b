"""Cells' vectors: kept in LMDB, and never sent to a peer.

A vector's slot is its place in the order of embedding, and slots are never used twice. A long cell has a vector for
the whole and then one for each part, in slots that follow each other.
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


def to_unit_length(rows: Vector) -> Vector:
    """A row of zeros stays as it is."""
    return np.asarray(rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12), np.float32)


def save(txn: Txn, cells: Sequence[tuple[bytes, int, Vector]]) -> None:
    """Each is a position, its namespace's number and the vectors, one to a row."""
    count = sum(len(rows) for _, _, rows in cells)
    slot = add_number(txn, Table.META, SLOT_COUNTER, count) - count
    for position, namespace_number, rows in cells:
        txn.put(Table.SLOT_OF, position, slot.to_bytes(4) + (len(rows).to_bytes(4) if len(rows) > 1 else b""))
        for row in np.asarray(rows, "<f4"):
            txn.put(Table.VECTORS, slot.to_bytes(4), position + namespace_number.to_bytes(4) + row.tobytes())
            slot += 1


def remove(txn: Txn, position: bytes) -> range:
    """Returns the slots that it emptied."""
    slots = slots_at(txn, position)
    for slot in slots:
        txn.delete(Table.VECTORS, slot.to_bytes(4))
    txn.delete(Table.SLOT_OF, position)
    return slots


def slot_of(txn: Txn, cell_id: bytes) -> int | None:
    """The first of a cell's slots."""
    return next(iter(slots_at(txn, log.place(txn, cell_id))), None)


def of(txn: Txn, cell_id: bytes) -> Vector | None:
    records = [txn.get(Table.VECTORS, slot.to_bytes(4)) for slot in slots_at(txn, log.place(txn, cell_id))]
    rows = [vector_in(record) for record in records if record]
    return np.array(rows) if rows else None


def slots_at(txn: Txn, position: bytes) -> range:
    row = txn.get(Table.SLOT_OF, position)
    return range(first := int.from_bytes(row[:4]), first + (int.from_bytes(row[4:]) or 1)) if row else range(0)


def embedded(txn: Txn) -> list[bytes]:
    """The positions of the cells that have vectors."""
    return [position for position, _ in txn.scan(Table.SLOT_OF)]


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
