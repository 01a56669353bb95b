"""The tables in LMDB. A write that returns is on disk."""

import errno
import os
import shutil
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, TypeVar

import lmdb

from sayso.store.errors import Unavailable
from sayso.store.files import kept_in_place, sync_folder
from sayso.store.tables import MAX_TABLE_KEY_BYTES, Table, Txn, in_batches

T = TypeVar("T")

# A map costs only address space, except on Windows, where the file is as long as it.
INITIAL_MAP_BYTES = 2**30 if os.name == "posix" else 32 * 2**20
MAX_TABLES = 128
MAX_READERS = 512
_COPY_BYTES = 16 * 2**20  # To a commit, since LMDB holds what is uncommitted in memory.
_LAST_KEY = b"\xff" * MAX_TABLE_KEY_BYTES


class Database:
    """Any number of threads may read while one writes. A thread holds one transaction at a time."""

    def __init__(self, path: Path, map_bytes: int = INITIAL_MAP_BYTES, *, durable: bool = True) -> None:
        """One that is not durable is for scratch work: it never waits for the disk."""
        self._path = path
        self._spare = path.with_name(f"{path.name}.compacting")
        try:
            self._spare.unlink(missing_ok=True)  # A crash may have left it, with words that are yet to be forgotten.
            if durable and not path.exists():
                self._create(map_bytes)
            self._env, self._tables = _open(path, map_bytes, sync=durable)
        except (lmdb.Error, OSError) as error:
            raise Unavailable(f"cannot open {path}: {error}") from error
        self._turn = threading.Condition()
        self._readers = 0
        self._remapping = False

    @contextmanager
    def read(self) -> Iterator[Txn]:
        with self._turn:
            while self._remapping:
                self._turn.wait()
            self._readers += 1
        try:
            with self._env.begin() as txn, closing(_Transaction(txn, self._tables)) as reading:
                yield reading
        finally:
            with self._turn:
                self._readers -= 1
                if self._remapping:
                    self._turn.notify_all()

    def write(self, work: Callable[[Txn], T]) -> T:
        """Commit all of `work` or none of it. It runs again from the start if the map has to grow."""
        try:
            self._env.reader_check()  # A backup that was killed would keep every page from being used again.
            while True:
                try:
                    with self._env.begin(write=True) as txn:
                        return work(_Transaction(txn, self._tables))
                except lmdb.MapFullError:
                    with self._alone():
                        self._env.set_mapsize(2 * self._env.info()["map_size"])
        except lmdb.Error as error:
            raise Unavailable(f"cannot write to {self._path}, and nothing was stored: {self._cause(error)}") from error

    def append(self, table: Table, rows: Sequence[tuple[bytes, bytes]]) -> bool:
        """Add rows at a table's end, in full pages. Returns whether their keys were fit for that, and in order."""
        if not all(0 < len(key) <= len(_LAST_KEY) for key, _ in rows):
            return False

        def put_all(txn: Txn) -> bool:
            assert isinstance(txn, _Transaction)
            return txn._txn.cursor(self._tables[table]).putmulti(rows, append=True)[1] == len(rows)

        return self.write(put_all)

    def compact(self, rows: Txn | None = None) -> tuple[int, int]:
        """Replace the file with one that holds only its rows, or only `rows`. Returns the sizes.

        No write may run meanwhile.
        """
        before, map_bytes = self._path.stat().st_size, self._env.info()["map_size"]
        try:
            with kept_in_place(self._path, replacing=True):
                with self.read() if rows is None else nullcontext(rows) as source:
                    self._copy_rows(source, map_bytes)
                with self._alone():
                    self._env.close()
                    try:
                        self._spare.replace(self._path)
                        sync_folder(self._path.parent)
                    finally:
                        self._env, self._tables = _open(self._path, map_bytes)
        except (lmdb.Error, OSError) as error:
            raise Unavailable(f"cannot compact {self._path}, and nothing is lost: {self._cause(error)}") from error
        finally:
            self._spare.unlink(missing_ok=True)
        return before, self._path.stat().st_size

    def close(self) -> None:
        self._env.close()

    def _create(self, map_bytes: int) -> None:
        """Under another name, since a crash would leave half a file, which the next start refuses as damaged."""
        _open(self._spare, map_bytes, lock=False)[0].close()
        self._spare.replace(self._path)
        sync_folder(self._path.parent)

    def _cause(self, error: Exception) -> str:
        """LMDB calls a write that only half fits an input/output error."""
        with suppress(OSError):
            if shutil.disk_usage(self._path).free < 2**20:
                return os.strerror(errno.ENOSPC)
        return str(error)

    def _copy_rows(self, source: Txn, map_bytes: int) -> None:
        """Row by row, since LMDB's own copy keeps deleted keys in the pages that steer a search."""
        copy, tables = _open(self._spare, 2 * map_bytes, lock=False)
        with copy:
            for table in Table:
                for rows in in_batches(source.scan(table), _COPY_BYTES):
                    with copy.begin(write=True) as txn:
                        txn.cursor(tables[table]).putmulti(rows, append=True)
        if os.name == "posix" and os.geteuid() == 0:  # A file of root's would keep the node from starting.
            owner = self._path.stat()
            with suppress(OSError):
                os.chown(self._spare, owner.st_uid, owner.st_gid, follow_symlinks=False)

    @contextmanager
    def _alone(self) -> Iterator[None]:
        """A new map invalidates every open transaction, so wait for readers to leave, and hold new ones back."""
        with self._turn:
            self._remapping = True
            try:
                self._turn.wait_for(lambda: self._readers == 0)
                yield
            finally:
                self._remapping = False
                self._turn.notify_all()


def _open(
    path: Path, map_bytes: int, *, lock: bool = True, sync: bool = True
) -> tuple[lmdb.Environment, dict[Table, Any]]:
    env = lmdb.open(
        str(path),
        map_size=map_bytes,
        subdir=False,
        mode=0o600,
        max_dbs=MAX_TABLES,
        max_readers=MAX_READERS,
        lock=lock,
        sync=sync,
        lib_version=0,
    )
    env.reader_check()  # A killed process leaves its reader slots taken.
    with env.begin(write=True) as txn:
        return env, {table: env.open_db(table.encode(), txn) for table in Table}


class _Transaction:
    def __init__(self, txn: "lmdb.Transaction[bytes]", tables: dict[Table, Any]) -> None:
        self._txn = txn
        self._tables = tables

    def close(self) -> None:
        """py-lmdb keeps a reader's slot until its object is freed, and a task that waits may keep this one."""
        del self._txn

    # The arguments are positional, since naming them costs a third of each call.

    def get(self, table: Table, key: bytes) -> bytes | None:
        return self._txn.get(key, None, self._tables[table])

    def put(self, table: Table, key: bytes, value: bytes = b"") -> None:
        self._txn.put(key, value, True, True, False, self._tables[table])

    def delete(self, table: Table, key: bytes) -> None:
        self._txn.delete(key, b"", self._tables[table])

    def first(self, table: Table, prefix: bytes = b"") -> bytes | None:
        cursor = self._txn.cursor(self._tables[table])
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
        self._txn.drop(self._tables[table], delete=False)
