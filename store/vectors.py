"""Cells' vectors: kept in LMDB, searched in memory, and never sent to a peer.

A vector's slot is its place in the order of embedding, and slots are never used twice.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sayso.store.tables import Table, Txn, add_number

Vector = NDArray[np.float32]


def save(txn: Txn, cell_id: bytes, namespace_number: int, vector: Vector) -> None:
    slot = (add_number(txn, Table.META, b"slots", 1) - 1).to_bytes(4)
    txn.put(Table.VECTORS, slot, cell_id + namespace_number.to_bytes(4) + vector.astype("<f4").tobytes())
    txn.put(Table.SLOT_OF, cell_id, slot)


def remove(txn: Txn, cell_id: bytes) -> None:
    if slot := txn.get(Table.SLOT_OF, cell_id):
        txn.delete(Table.VECTORS, slot)
        txn.delete(Table.SLOT_OF, cell_id)


def slot_of(txn: Txn, cell_id: bytes) -> int | None:
    slot = txn.get(Table.SLOT_OF, cell_id)
    return None if slot is None else int.from_bytes(slot)


def load(txn: Txn, slot: int) -> Vector:
    row = txn.get(Table.VECTORS, slot.to_bytes(4))
    assert row is not None
    return np.frombuffer(row, "<f4", offset=36)


def model(txn: Txn) -> str | None:
    name = txn.get(Table.META, b"embedder")
    return None if name is None else name.decode()


def start_over(txn: Txn, model_name: str) -> None:
    txn.clear(Table.VECTORS)
    txn.clear(Table.SLOT_OF)
    txn.delete(Table.META, b"slots")
    txn.put(Table.META, b"embedder", model_name.encode())


@dataclass(frozen=True)
class _Block:
    vectors: Vector
    namespaces: NDArray[np.uint32]  # 0, which no namespace has, marks an empty slot.


class VectorIndex:
    """Exact cosine search. It grows by blocks, so one thread can extend it while others search."""

    BLOCK_SLOTS = 2048

    def __init__(self) -> None:
        self._blocks: list[_Block] = []
        self._slots = 0

    @property
    def width(self) -> int | None:
        return self._blocks[0].vectors.shape[1] if self._blocks else None

    def catch_up(self, txn: Txn) -> None:
        for key, row in txn.scan(Table.VECTORS, start=self._slots.to_bytes(4)):
            vector = np.frombuffer(row, "<f4", offset=36)
            number, offset = divmod(int.from_bytes(key), self.BLOCK_SLOTS)
            while len(self._blocks) <= number:
                shape = (self.BLOCK_SLOTS, len(vector))
                self._blocks.append(_Block(np.zeros(shape, np.float32), np.zeros(self.BLOCK_SLOTS, np.uint32)))
            self._blocks[number].vectors[offset] = vector
            self._blocks[number].namespaces[offset] = int.from_bytes(row[32:36])
            self._slots = int.from_bytes(key) + 1

    def erase(self, slot: int) -> None:
        if slot < self._slots:
            number, offset = divmod(slot, self.BLOCK_SLOTS)
            self._blocks[number].namespaces[offset] = 0
            self._blocks[number].vectors[offset] = 0

    def nearest(
        self,
        txn: Txn,
        query: Vector,
        namespace_numbers: Sequence[int] | None,
        below_slot: int | None = None,
        rows: object = None,
    ) -> Iterator[tuple[bytes, float]]:
        """Cell ids with their similarity, nearest first."""
        slots = self._slots if below_slot is None else min(below_slot, self._slots)
        similarity = np.full(slots, -np.inf, np.float32)
        for start, block in zip(range(0, slots, self.BLOCK_SLOTS), self._blocks, strict=False):
            namespaces = block.namespaces[: slots - start]
            wanted = namespaces != 0 if namespace_numbers is None else among(namespaces, namespace_numbers)
            if wanted.any():
                products = block.vectors[: len(wanted)] @ query
                similarity[start : start + len(wanted)][wanted] = products[wanted]
        for slot, value in _descending(similarity):
            if row := txn.get(Table.VECTORS, slot.to_bytes(4)):
                yield row[:32], value


def _descending(values: Vector) -> Iterator[tuple[int, float]]:
    """Sorts only as far as the caller reads, and uses `values` up."""
    take = 64
    while len(values):
        top = np.argpartition(-values, take)[:take] if take < len(values) else np.arange(len(values))
        for index in top[np.argsort(-values[top], kind="stable")]:
            if values[index] == -np.inf:
                return
            yield int(index), float(values[index])
        values[top] = -np.inf
        take *= 4


def among(numbers: NDArray[np.uint32], wanted: Sequence[int]) -> NDArray[np.bool_]:
    mask: NDArray[np.bool_] = numbers == wanted[0] if len(wanted) == 1 else np.isin(numbers, wanted)
    return mask
