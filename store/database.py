"""The tables in LMDB. A write that returns is on disk."""

import errno
import os
import shutil
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import TypeVar

import lmdb

from sayso.store.environment import Behind, Copier, Environment, Transaction
from sayso.store.errors import Refused, Unavailable
from sayso.store.files import give_to_owner_of, kept_in_place, sync_folder
from sayso.store.tables import CLEAN, Table, Txn

T = TypeVar("T")

# A map costs only address space, except on Windows, where the file is as long as it.
INITIAL_MAP_BYTES = 2**30 if os.name == "posix" else 32 * 2**20
FEW_KEYS = 256  # A compaction holds writes back while it copies the last so many. Lower takes more rounds to reach.
MAX_ROUNDS = 16  # Of catching up with writes. After these, writes are held back however many keys are left.
SPARE_BYTES = 4 * 2**20  # That a compaction leaves free, so that writes go on.

_BACKUP_POLL_S = 0.2


class Database:
    """Any number of threads may read while one writes. A thread holds one transaction at a time."""

    def __init__(self, path: Path, map_bytes: int = INITIAL_MAP_BYTES, *, durable: bool = True) -> None:
        """One that is not durable is for scratch work: it never waits for the disk."""
        self._path = path
        self._spare = path.with_name(f"{path.name}.compacting")
        self._turn = threading.Condition()
        self._writing = threading.Lock()
        self._compacting = threading.Lock()
        self.damaged: set[bytes] = set()  # What any of its transactions has come upon.
        self.paused_s = 0.0  # How long the last compaction held writes back.
        try:
            self._remove_the_spare()  # A crash may have left it, with words that are yet to be forgotten.
            if durable and not path.exists():
                self._create(map_bytes)
            self._env = Environment(path, map_bytes, self._turn, self.damaged, sync=durable)
        except (lmdb.Error, OSError) as error:
            raise Unavailable(f"cannot open {path}: {error}") from error

    @contextmanager
    def read(self) -> Iterator[Transaction]:
        with self._turn:
            while self._env.remapping:
                self._turn.wait()
            env = self._env
            env.readers += 1
        try:
            with env.lmdb.begin() as txn, closing(Transaction(txn, env.tables, self.damaged)) as reading:
                yield reading
        finally:
            with self._turn:
                env.readers -= 1
                if env.remapping:
                    self._turn.notify_all()

    def write(self, work: Callable[[Txn], T]) -> T:
        """Commit all of `work` or none of it. It runs again from the start if the map has to grow."""
        with self._as_the_writer():
            return self._env.write(work)

    def append(self, table: Table, rows: Sequence[tuple[bytes, bytes]]) -> bool:
        """Add rows at a table's end, in full pages. Returns whether their keys were fit for that, and in order."""
        with self._as_the_writer():
            return self._env.append(table, rows)

    def used_bytes(self) -> int:
        with self.read() as txn:
            return txn.used_bytes()

    def compact(self, rows: Txn | None = None, check_cancelled: Callable[[], object] = bool) -> tuple[int, int]:
        """Replace the file with one that holds only its rows, or only `rows`. Returns the sizes.

        Reads and writes go on. What is erased meanwhile may leave remnants in the new file, which is then marked so.
        `check_cancelled` is called often, and ends the work by raising.
        """
        with self._compacting:
            old = self._env
            try:
                before = self._path.stat().st_size
                with kept_in_place(self._path, replacing=True):  # Refused now, and not after the copying.
                    if shutil.disk_usage(self._path).free < (needed := self.used_bytes() + SPARE_BYTES):
                        raise Refused(f"compacting {self._path} needs {needed / 1e6:,.0f} MB of free space", "no_room")
                new = Environment(self._spare, old.map_bytes, self._turn, self.damaged)
                try:
                    give_to_owner_of(self._path, self._spare, _lock_of(self._spare))
                    self._move_to(
                        new, Copier(self.read if rows is None else lambda: nullcontext(rows), new, check_cancelled)
                    )
                finally:
                    with self._writing:
                        old.behind = None
                    unused = new if self._env is old else old
                    with unused.alone():  # Its last readers finish on it, and nobody else waits for them.
                        pass
                    unused.lmdb.close()
                return before, self._path.stat().st_size
            except (lmdb.Error, OSError) as error:
                raise Unavailable(f"cannot compact {self._path}, and nothing is lost: {self._cause(error)}") from error
            finally:
                self._remove_the_spare()

    def close(self) -> None:
        self._env.lmdb.close()

    @contextmanager
    def _as_the_writer(self) -> Iterator[None]:
        try:
            with self._writing:
                yield
        except lmdb.Error as error:
            raise Unavailable(f"cannot write to {self._path}, and nothing was stored: {self._cause(error)}") from error

    def _move_to(self, new: Environment, copier: Copier) -> None:
        self._take_what_is_behind()
        copier.catch_up(Behind(tables=set(Table)))
        new.write(lambda txn: txn.put(Table.META, CLEAN))  # An erasure since the start takes it out again.
        while True:
            for _ in range(MAX_ROUNDS):
                copier.catch_up(behind := self._take_what_is_behind())
                if not behind.tables and len(behind.keys) <= FEW_KEYS:
                    break
            with ExitStack() as stack:
                try:
                    stack.enter_context(kept_in_place(self._path, replacing=True))
                except Refused:  # A backup has begun since the start. The copy keeps up until it ends.
                    copier.check_cancelled()
                    time.sleep(_BACKUP_POLL_S)
                    continue
                with self._writing:
                    started = time.perf_counter()
                    copier.catch_up(self._env.behind or Behind())
                    self._swap(new)
                    self.paused_s = time.perf_counter() - started
                return

    def _take_what_is_behind(self) -> Behind:
        with self._writing:
            behind, self._env.behind = self._env.behind, Behind()
        return behind or Behind()

    def _swap(self, new: Environment) -> None:
        if os.name == "posix":
            self._spare.replace(self._path)
            with self._turn:
                self._env = new
            _lock_of(self._spare).replace(_lock_of(self._path))
            sync_folder(self._path.parent)
            return
        with self._env.alone():  # Windows cannot rename a file that is open.
            map_bytes = new.map_bytes
            self._env.lmdb.close()
            new.lmdb.close()
            try:
                self._spare.replace(self._path)
            finally:
                self._env = Environment(self._path, map_bytes, self._turn, self.damaged)

    def _create(self, map_bytes: int) -> None:
        """Under another name, since a crash would leave half a file, which the next start refuses as damaged."""
        Environment(self._spare, map_bytes, self._turn, self.damaged).lmdb.close()
        self._spare.replace(self._path)
        self._remove_the_spare()
        sync_folder(self._path.parent)

    def _remove_the_spare(self) -> None:
        for file in (self._spare, _lock_of(self._spare)):
            file.unlink(missing_ok=True)

    def _cause(self, error: Exception) -> str:
        """LMDB calls a write that only half fits an input/output error."""
        with suppress(OSError):
            if shutil.disk_usage(self._path).free < 2**20:
                return os.strerror(errno.ENOSPC)
        return str(error)


def _lock_of(path: Path) -> Path:
    return Path(f"{path}-lock")
