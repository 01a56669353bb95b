"""Cells' vectors: kept in LMDB, and never sent to a peer.

A vector's slot is its place in the order of embedding, and slots are never used twice. A long cell has a vector for
the whole and then one for each part, in slots that follow each other.

Only a vector's direction matters, so it is kept as 16-bit fractions of its largest component, which moves a cosine by
about 0.000002. With 8 bits it would move by 0.0004, which is enough to reorder near neighbours.
"""

from collections.abc import Sequence
from itertools import accumulate, chain, islice

import numpy as np
from numpy.typing import NDArray

from sayso.store import log
from sayso.store.diff import POSITION_BYTES, id_at
from sayso.store.tables import Table, Txn, add_number, get_number

Vector = NDArray[np.float32]
Fractions = NDArray[np.int16]

# A record is the cell's position, its namespace's number, the vector and a last byte. That byte tells it from a record
# of format 1, which has 32-bit floats and so a length that 4 divides.
NAMESPACE_AT, VECTOR_AT = POSITION_BYTES, POSITION_BYTES + 4
SLOT_COUNTER = b"slots"  # In META.

_LAST_BYTE = bytes([16])
_CONVERTED_AT_ONCE = 1024


def to_unit_length(rows: Vector | Fractions) -> Vector:
    floats = np.asarray(rows, np.float32)
    return np.asarray(floats / lengths(floats)[:, None], np.float32)


def lengths(rows: Vector) -> Vector:
    """Never zero, so that a row of zeros can be divided by its length."""
    return np.asarray(np.maximum(np.sqrt(np.vecdot(rows, rows)), 1e-12), np.float32)


def as_stored(rows: Vector) -> Vector:
    """Just what reading them back will give."""
    return to_unit_length(_fractions(rows))


def save(txn: Txn, cells: Sequence[tuple[bytes, int, Vector]]) -> None:
    """Each is a position, its namespace's number and the vectors, one to a row."""
    if not cells:
        return
    fractions = _fractions(np.concatenate([rows for _, _, rows in cells]))
    slot = add_number(txn, Table.META, SLOT_COUNTER, len(fractions)) - len(fractions)
    packed = (row.tobytes() + _LAST_BYTE for row in fractions)
    for position, namespace_number, rows in cells:
        txn.put(Table.SLOT_OF, position, slot.to_bytes(4) + (len(rows).to_bytes(4) if len(rows) > 1 else b""))
        for row in islice(packed, len(rows)):
            txn.put_last(Table.VECTORS, slot.to_bytes(4), position + namespace_number.to_bytes(4) + row)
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
    return at(txn, [log.place(txn, cell_id)])[0]


def at(txn: Txn, positions: Sequence[bytes]) -> list[Vector | None]:
    """The vectors of each of these cells. That is much quicker than one by one."""
    found = ([txn.get(Table.VECTORS, slot.to_bytes(4)) for slot in slots_at(txn, each)] for each in positions)
    held = [list(filter(None, records)) for records in found]
    if not any(held):
        return [None] * len(held)
    rows, ends = vectors_in(list(chain.from_iterable(held))), accumulate(map(len, held))
    return [rows[end - len(records) : end] if records else None for records, end in zip(held, ends, strict=True)]


def slots_at(txn: Txn, position: bytes) -> range:
    row = txn.get(Table.SLOT_OF, position)
    return range(first := int.from_bytes(row[:4]), first + (int.from_bytes(row[4:]) or 1)) if row else range(0)


def embedded(txn: Txn) -> list[bytes]:
    """The positions of the cells that have vectors."""
    return [position for position, _ in txn.scan(Table.SLOT_OF)]


def vectors_in(records: Sequence[bytes]) -> Vector:
    return to_unit_length(fractions_in(records))


def fractions_in(records: Sequence[bytes]) -> Fractions:
    return np.frombuffer(b"".join([record[VECTOR_AT:-1] for record in records]), "<i2").reshape(len(records), -1)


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


def is_up_to_date(txn: Txn) -> bool:
    """Conversion goes from the first record to the last. Several are looked at, in case one is damaged."""
    return not any(_is_of_format_1(record) for _, record in islice(txn.scan(Table.VECTORS, reverse=True), 9))


def convert_some(txn: Txn, start: bytes) -> bytes | None:
    """Returns the key to go on from, or None at the end."""
    rows = list(islice(txn.scan(Table.VECTORS, start=start), _CONVERTED_AT_ONCE + 1))
    for key, record in rows[:_CONVERTED_AT_ONCE]:
        if _is_of_format_1(record):
            txn.put(Table.VECTORS, key, converted(record))
    return rows[-1][0] if len(rows) > _CONVERTED_AT_ONCE else None


def converted(record: bytes) -> bytes:
    if not _is_of_format_1(record):
        return record
    floats = np.nan_to_num(np.frombuffer(record[VECTOR_AT:], "<f4"))  # A damaged one may hold anything.
    return record[:VECTOR_AT] + _fractions(floats).tobytes() + _LAST_BYTE


def _is_of_format_1(record: bytes) -> bool:
    return len(record) % 4 == 0


def _fractions(rows: Vector) -> Fractions:
    largest = np.maximum(np.abs(rows).max(axis=-1, keepdims=True), 1e-12)
    return np.asarray(np.rint(rows / largest * 32767), "<i2")
