"""The tables in memory, for the simulator. tests/store/test_contract.py holds it and LMDB to one behaviour."""

from bisect import bisect_left, insort
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import TypeVar

from sayso.store.errors import Unavailable
from sayso.store.tables import MAX_TABLE_KEY_BYTES, Table, Txn

T = TypeVar("T")


class MemoryStore:
    """For one thread. It is its own transaction: a failed write is undone from a log."""

    def __init__(self) -> None:
        self.full = False  # As a full disk does, refuse any transaction that changes something.
        self.damaged: set[bytes] = set()
        self._rows: dict[Table, dict[bytes, bytes]] = {table: {} for table in Table}
        self._sorted: dict[Table, list[bytes]] = {}  # Only for tables that have been scanned.
        self._undo: list[tuple[Table, bytes, bytes | None]] | None = None

    def copy(self) -> "MemoryStore":
        copied = MemoryStore()
        copied._rows = {table: rows.copy() for table, rows in self._rows.items()}
        return copied

    def read(self) -> AbstractContextManager[Txn]:
        return nullcontext(self)

    def write(self, work: Callable[[Txn], T]) -> T:
        assert self._undo is None, "a thread holds one transaction at a time"
        undo: list[tuple[Table, bytes, bytes | None]] = []
        self._undo = undo
        try:
            result = work(self)
            if self.full and undo:
                raise Unavailable("cannot write to the simulated disk, and nothing was stored: it is full")
        except BaseException:
            for table, key, value in reversed(undo):
                self._set(table, key, value)
            raise
        finally:
            self._undo = None
        return result

    def get(self, table: Table, key: bytes) -> bytes | None:
        return self._rows[table].get(key)

    def put(self, table: Table, key: bytes, value: bytes = b"") -> None:
        assert self._undo is not None, "not in a write transaction"
        assert 0 < len(key) <= MAX_TABLE_KEY_BYTES, "LMDB would refuse this key"
        self._undo.append((table, key, self._set(table, key, value)))

    def delete(self, table: Table, key: bytes) -> None:
        assert self._undo is not None, "not in a write transaction"
        if key in self._rows[table]:
            self._undo.append((table, key, self._set(table, key, None)))

    def first(self, table: Table, prefix: bytes = b"") -> bytes | None:
        keys = self._keys(table)
        at = bisect_left(keys, prefix)
        return keys[at] if at < len(keys) and keys[at].startswith(prefix) else None

    def scan(
        self, table: Table, prefix: bytes = b"", *, start: bytes | None = None, reverse: bool = False
    ) -> Iterator[tuple[bytes, bytes]]:
        rows, keys = self._rows[table], self._keys(table)
        if reverse:
            at = bisect_left(keys, start or prefix + b"\xff" * MAX_TABLE_KEY_BYTES) - 1
        else:
            at = bisect_left(keys, start or prefix)
        while 0 <= at < len(keys) and (key := keys[at]).startswith(prefix):
            yield key, rows[key]
            at = bisect_left(keys, key) - 1 if reverse else bisect_left(keys, key + b"\0")

    def count(self, table: Table) -> int:
        return len(self._rows[table])

    def clear(self, table: Table) -> None:
        self._sorted.pop(table, None)
        for key in list(self._rows[table]):
            self.delete(table, key)

    def _keys(self, table: Table) -> list[bytes]:
        keys = self._sorted.get(table)
        if keys is None:
            keys = self._sorted[table] = sorted(self._rows[table])
        return keys

    def _set(self, table: Table, key: bytes, value: bytes | None) -> bytes | None:
        rows, keys = self._rows[table], self._sorted.get(table)
        old = rows.get(key)
        if value is None:
            del rows[key]
            if keys is not None:
                del keys[bisect_left(keys, key)]
        else:
            rows[key] = value
            if old is None and keys is not None:
                insort(keys, key)
        return old
