"""The tables in memory, for the simulator. tests/store/test_contract.py holds it and LMDB to one behaviour."""

from bisect import bisect_left, insort
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, Self, TypeVar

from sayso.store.errors import Unavailable
from sayso.store.tables import MAX_TABLE_KEY_BYTES, Table, Txn

T = TypeVar("T")

_HIGHEST = b"\xff" * MAX_TABLE_KEY_BYTES


class _Shared(NamedTuple):
    """Rows of one table that many stores hold, and none changes. A store's own rows have other keys."""

    rows: dict[bytes, bytes]
    keys: list[bytes]


class MemoryStore:
    """For one thread. It is its own transaction: a failed write is undone from a log."""

    def __init__(self) -> None:
        self.full = False  # As a full disk does, refuse any transaction that changes something.
        self.damaged: set[bytes] = set()
        self._rows: dict[Table, dict[bytes, bytes]] = {table: {} for table in Table}
        self._sorted: dict[Table, list[bytes]] = {}  # Only for tables that have been scanned.
        self._shared: dict[Table, _Shared] = {}
        self._undo: list[tuple[Table, bytes, bytes | None]] | None = None

    def share(self, least_rows: int) -> None:
        """From now on, copies take no room for what the larger tables now hold, unless they change those rows."""
        for table, rows in self._rows.items():
            if len(rows) >= least_rows and table not in self._shared:
                self._shared[table], self._rows[table] = _Shared(rows, sorted(rows)), {}
                self._sorted.pop(table, None)

    def copy(self) -> "MemoryStore":
        copied = MemoryStore()
        copied._rows = {table: rows.copy() for table, rows in self._rows.items()}
        copied._shared = self._shared.copy()
        return copied

    def unshared_positions(self) -> Iterable[bytes]:
        """Those of all the diffs that have been stored since `share`, and perhaps of earlier ones."""
        return self._rows[Table.ORDER].keys()

    def read(self) -> Self:
        return self

    def __enter__(self) -> Txn:
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        pass

    def write(self, work: Callable[[Txn], T]) -> T:
        assert self._undo is None, "a thread holds one transaction at a time"
        undo: list[tuple[Table, bytes, bytes | None]] = []
        self._undo = undo
        try:
            result = work(self)
            if self.full and undo:
                raise Unavailable("cannot write to the simulated disk, and nothing was stored: it is full")
        except BaseException:
            self._undo = []
            for table, key, value in reversed(undo):
                if value is None:
                    self.delete(table, key)
                else:
                    self.put(table, key, value)
            raise
        finally:
            self._undo = None
        return result

    def get(self, table: Table, key: bytes) -> bytes | None:
        value = self._rows[table].get(key)
        if value is None and table in self._shared:
            return self._shared[table].rows.get(key)
        return value

    def put(self, table: Table, key: bytes, value: bytes = b"") -> None:
        assert self._undo is not None, "not in a write transaction"
        assert 0 < len(key) <= MAX_TABLE_KEY_BYTES, "LMDB would refuse this key"
        if table in self._shared and key in self._shared[table].rows:
            self._unshare(table)
        rows = self._rows[table]
        old, rows[key] = rows.get(key), value
        self._undo.append((table, key, old))
        if old is None and table in self._sorted:
            insort(self._sorted[table], key)

    put_last = put

    def delete(self, table: Table, key: bytes) -> None:
        assert self._undo is not None, "not in a write transaction"
        if table in self._shared and key in self._shared[table].rows:
            self._unshare(table)
        if (old := self._rows[table].pop(key, None)) is not None:
            self._undo.append((table, key, old))
            if keys := self._sorted.get(table):
                del keys[bisect_left(keys, key)]

    def first(self, table: Table, prefix: bytes = b"") -> bytes | None:
        if table in self._shared:
            key = self._nearest(table, prefix, reverse=False)
            return key if key is not None and key.startswith(prefix) else None
        if not self._rows[table]:
            return None
        keys = self._sorted.get(table) or self._keys(table)
        at = bisect_left(keys, prefix)
        return keys[at] if at < len(keys) and keys[at].startswith(prefix) else None

    def scan(
        self, table: Table, prefix: bytes = b"", *, start: bytes | None = None, reverse: bool = False
    ) -> Iterator[tuple[bytes, bytes]]:
        """The caller may write between two rows, so each is found from the key of the one before."""
        rows, bound = self._rows[table], start or (prefix + _HIGHEST if reverse else prefix)
        if table in self._shared:
            shared = self._shared[table].rows
            while (near := self._nearest(table, bound, reverse)) is not None and near.startswith(prefix):
                yield near, rows[near] if near in rows else shared[near]
                bound = near if reverse else near + b"\0"
        elif rows:
            keys = self._sorted.get(table) or self._keys(table)
            at = bisect_left(keys, bound) - reverse
            while 0 <= at < len(keys) and (key := keys[at]).startswith(prefix):
                yield key, rows[key]
                if at < len(keys) and keys[at] is key:
                    at += -1 if reverse else 1
                else:
                    at = bisect_left(keys, key) - 1 if reverse else bisect_left(keys, key + b"\0")

    def count(self, table: Table) -> int:
        return len(self._rows[table]) + (len(self._shared[table].rows) if table in self._shared else 0)

    def clear(self, table: Table) -> None:
        if table in self._shared:
            self._unshare(table)
        self._sorted.pop(table, []).clear()
        for key in list(self._rows[table]):
            self.delete(table, key)

    def _keys(self, table: Table) -> list[bytes]:
        keys = self._sorted.get(table)
        if keys is None:
            keys = self._sorted[table] = sorted(self._rows[table])
        return keys

    def _nearest(self, table: Table, bound: bytes, reverse: bool) -> bytes | None:
        """The lowest key from `bound` on, or the highest below it, whether it is our own or shared."""
        best = None
        shared = self._shared[table].keys if table in self._shared else []
        for keys in (self._keys(table), shared) if self._rows[table] else (shared,):
            at = bisect_left(keys, bound) - reverse
            if 0 <= at < len(keys) and (best is None or (keys[at] > best) == reverse):
                best = keys[at]
        return best

    def _unshare(self, table: Table) -> None:
        self._rows[table].update(self._shared.pop(table).rows)
        self._sorted.pop(table, None)
