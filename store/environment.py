"""One LMDB file, open: the transactions on it, and copying another into it."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import lmdb

from sayso.store.tables import MAX_TABLE_KEY_BYTES, Table, Txn, in_batches

T = TypeVar("T")

MAX_TABLES = 128
MAX_READERS = 512
_LAST_KEY = b"\xff" * MAX_TABLE_KEY_BYTES

# To a commit of the copy. Higher syncs the disk less often, and the node's own commits wait longer behind each sync.
BATCH_BYTES = 2 * 2**20
BATCH_KEYS = 2048


@dataclass
class Behind:
    """Where the copy may differ from its source."""

    tables: set[Table] = field(default_factory=set)
    keys: set[tuple[Table, bytes]] = field(default_factory=set)


class Environment:
    def __init__(
        self, path: Path, map_bytes: int, turn: threading.Condition, damaged: set[bytes], *, sync: bool = True
    ) -> None:
        """`turn` guards `readers` and `remapping`."""
        self.lmdb = lmdb.open(
            str(path),
            map_size=map_bytes,
            subdir=False,
            mode=0o600,
            max_dbs=MAX_TABLES,
            max_readers=MAX_READERS,
            sync=sync,
            lib_version=0,
        )
        try:
            self.lmdb.reader_check()  # A killed process leaves its reader slots taken.
            with self.lmdb.begin(write=True) as txn:
                self.tables = {table: self.lmdb.open_db(table.encode(), txn) for table in Table}
        except BaseException:
            self.lmdb.close()
            raise
        self.damaged = damaged
        self.readers = 0
        self.remapping = False
        self.behind: Behind | None = None  # While the file is being copied, what has been written to.
        self._turn = turn

    @property
    def map_bytes(self) -> int:
        return self.lmdb.info()["map_size"]

    def write(self, work: Callable[["Transaction"], T]) -> T:
        self.lmdb.reader_check()  # A backup that was killed would keep every page from being used again.
        while True:
            try:
                with self.lmdb.begin(write=True) as txn:
                    if self.behind is None:
                        return work(Transaction(txn, self.tables, self.damaged))
                    return work(_Watched(txn, self.tables, self.damaged, self.behind))
            except lmdb.MapFullError:
                with self.alone():
                    self.lmdb.set_mapsize(2 * self.map_bytes)

    def append(self, table: Table, rows: Sequence[tuple[bytes, bytes]]) -> bool:
        return all(0 < len(key) <= len(_LAST_KEY) for key, _ in rows) and self.write(
            lambda txn: txn.append(table, rows)
        )

    @contextmanager
    def alone(self) -> Iterator[None]:
        """A new map invalidates every open transaction, so wait for readers to leave, and hold new ones back."""
        with self._turn:
            self.remapping = True
            try:
                self._turn.wait_for(lambda: self.readers == 0)
                yield
            finally:
                self.remapping = False
                self._turn.notify_all()


@dataclass(eq=False)
class Transaction:
    _txn: "lmdb.Transaction[bytes]"
    _tables: dict[Table, Any]
    damaged: set[bytes]
    _cursors: "dict[Table, lmdb.Cursor[bytes]]" = field(default_factory=dict, init=False)  # For `first`.

    def close(self) -> None:
        """py-lmdb keeps a reader's slot until its object is freed, and a task that waits may keep this one."""
        del self._txn, self._cursors

    # The arguments are positional, since naming them costs a third of each call.

    def get(self, table: Table, key: bytes) -> bytes | None:
        return self._txn.get(key, None, self._tables[table])

    def put(self, table: Table, key: bytes, value: bytes = b"") -> None:
        self._txn.put(key, value, True, True, False, self._tables[table])

    def put_last(self, table: Table, key: bytes, value: bytes) -> None:
        if not self._txn.put(key, value, True, True, True, self._tables[table]):
            self.put(table, key, value)

    def delete(self, table: Table, key: bytes) -> None:
        self._txn.delete(key, b"", self._tables[table])

    def first(self, table: Table, prefix: bytes = b"") -> bytes | None:
        if (cursor := self._cursors.get(table)) is None:
            cursor = self._cursors[table] = self._txn.cursor(self._tables[table])
        return key if cursor.set_range(prefix) and (key := cursor.key()).startswith(prefix) else None

    def scan(
        self, table: Table, prefix: bytes = b"", *, start: bytes | None = None, reverse: bool = False
    ) -> Iterator[tuple[bytes, bytes]]:
        cursor = self._txn.cursor(self._tables[table])
        if reverse:
            beyond = start or (prefix + _LAST_KEY)[: len(_LAST_KEY)]
            found = cursor.prev() if cursor.set_range(beyond) else cursor.last()
            rows = cursor.iterprev()
        else:
            found = cursor.set_range(start or prefix)
            rows = cursor.iternext()
        for key, value in rows if found else ():
            if not key.startswith(prefix):
                return
            yield key, value

    def count(self, table: Table) -> int:
        return self._txn.stat(self._tables[table])["entries"]

    def clear(self, table: Table) -> None:
        self._cursors.pop(table, None)
        self._txn.drop(self._tables[table], delete=False)

    def append(self, table: Table, rows: Sequence[tuple[bytes, bytes]]) -> bool:
        return self._txn.cursor(self._tables[table]).putmulti(rows, append=True)[1] == len(rows)

    def used_bytes(self) -> int:
        """Of the pages that hold rows. The rest of the file is free."""
        each = (self._txn.stat(table) for table in self._tables.values())
        return sum(it["psize"] * (it["branch_pages"] + it["leaf_pages"] + it["overflow_pages"]) for it in each)


@dataclass(frozen=True)
class Copier:
    """Copies a database that is being written to. The copy is whole once a `catch_up` has run with no write beside it.

    Row by row, since LMDB's own copy keeps deleted keys in the pages that steer a search.
    """

    read: Callable[[], AbstractContextManager[Txn]]  # Each is short, so that the source can reuse its pages.
    target: Environment
    check_cancelled: Callable[[], object]

    def catch_up(self, behind: Behind) -> None:
        for table in Table:
            if table in behind.tables:
                self._copy_table(table)
        keys = iter(sorted(key for key in behind.keys if key[0] not in behind.tables))
        while some := list(islice(keys, BATCH_KEYS)):
            self._copy_keys(some)

    def _copy_table(self, table: Table) -> None:
        self.target.write(lambda txn: txn.clear(table) if txn.count(table) else None)
        start = b""
        while True:
            self.check_cancelled()
            with self.read() as source:
                rows = next(in_batches(source.scan(table, start=start), BATCH_BYTES), [])
                following = next(islice(source.scan(table, start=rows[-1][0]), 1, None), None) if rows else None
            if rows and not self.target.append(table, rows):
                raise OSError(f"the keys of its table {table} are out of order: run `sayso verify`")
            if following is None:
                return
            start = following[0]

    def _copy_keys(self, keys: list[tuple[Table, bytes]]) -> None:
        def copy(txn: Txn) -> None:
            for table, key in keys:
                if (value := source.get(table, key)) is None:
                    txn.delete(table, key)
                else:
                    txn.put(table, key, value)

        self.check_cancelled()
        with self.read() as source:
            self.target.write(copy)


@dataclass(eq=False)
class _Watched(Transaction):
    """Notes what it writes to. If it is undone, rows are copied again that have not changed, which does no harm."""

    _behind: Behind

    def put(self, table: Table, key: bytes, value: bytes = b"") -> None:
        super().put(table, key, value)
        self._behind.keys.add((table, key))

    def put_last(self, table: Table, key: bytes, value: bytes) -> None:
        super().put_last(table, key, value)
        self._behind.keys.add((table, key))

    def delete(self, table: Table, key: bytes) -> None:
        super().delete(table, key)
        self._behind.keys.add((table, key))

    def clear(self, table: Table) -> None:
        super().clear(table)
        self._behind.tables.add(table)

    def append(self, table: Table, rows: Sequence[tuple[bytes, bytes]]) -> bool:
        self._behind.tables.add(table)
        return super().append(table, rows)
