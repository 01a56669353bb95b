"""One moment of a database, read from outside the process that may be writing to it.

A snapshot takes no lock that a write waits for. While it is open the writer cannot reuse pages, and so its file grows:
copy what is needed to a scratch database, and let go.
"""

import operator
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import lmdb
import lmdb.verify

from sayso.store.database import INITIAL_MAP_BYTES, Database
from sayso.store.environment import MAX_READERS, MAX_TABLES, Transaction
from sayso.store.errors import Unavailable
from sayso.store.files import give_to_owner_of, kept_in_place, unfinished_folder
from sayso.store.tables import MAX_TABLE_KEY_BYTES, Table, Txn, in_batches

SPARE_BYTES = 64 * 2**20  # Left free, so that a running node's writes go on.

_BATCH_BYTES = 4 * 2**20


class Damaged(Unavailable):
    """LMDB cannot make sense of the file."""


@contextmanager
def of(path: Path) -> Iterator[Txn]:
    if not path.is_file():
        raise Unavailable(f"{path} is missing")
    if not os.access(path, os.R_OK):
        raise Unavailable(f"cannot read {path}: run this as the user who runs the node")
    with kept_in_place(path), ExitStack() as stack:
        try:
            env = stack.enter_context(_open(path))
            # Reading a page beyond the end would kill the process. A sound file can be short too, by unused pages.
            used_bytes = (env.info()["last_pgno"] + 1) * env.stat()["psize"]
            if path.stat().st_size < used_bytes and flaws(path):
                raise Damaged(f"{path} is cut short")
            tables = {}
            for table in Table:
                with suppress(lmdb.NotFoundError):  # Release 1 had fewer tables.
                    tables[table] = env.open_db(table.encode(), create=False)
            txn = stack.enter_context(_begin(env))
            yield _Snapshot(txn, tables, set())
        except (lmdb.InvalidError, lmdb.CorruptedError, lmdb.PageNotFoundError, lmdb.BadTxnError) as error:
            raise Damaged(f"{path} is damaged ({error})") from None
        except lmdb.Error as error:
            raise Unavailable(f"cannot read {path}: {error}") from None


def whole_table(txn: Txn, table: Table, batch_bytes: int) -> Iterator[list[tuple[bytes, bytes]]]:
    """LMDB has no checksums, and over a damaged page it may skip rows or misread keys without a word."""
    last, seen = b"", 0
    for rows in in_batches(txn.scan(table), batch_bytes):
        keys = [last, *(key for key, _ in rows)]
        if not all(map(operator.lt, keys, keys[1:])) or max(map(len, keys)) > MAX_TABLE_KEY_BYTES:
            raise Damaged(f"the database is damaged: the keys of its table {table} are out of order")
        last, seen = keys[-1], seen + len(rows)
        yield rows
    if seen != txn.count(table):
        raise Damaged(f"the database is damaged: its table {table} has {seen:,} of {txn.count(table):,} rows")


def flaws(path: Path) -> list[str]:
    """What is wrong with the file's pages, found without LMDB. Nothing can be said of one that is written meanwhile."""
    before = path.stat().st_mtime_ns
    try:
        found: list[str] = lmdb.verify.verify(str(path), subdir=False)  # type: ignore[no-untyped-call]
    except lmdb.verify.VerifyError as error:
        found = [str(error)]
    return found if path.stat().st_mtime_ns == before else []


def folder_with_room(needed_bytes: int, *preferred: Path) -> Path:
    """The temporary folder comes last, since it may be in memory, or lack the data disk's encryption."""
    folders = [*preferred, Path(tempfile.gettempdir())]
    for folder in folders:
        if os.access(folder, os.W_OK) and shutil.disk_usage(folder).free >= needed_bytes + SPARE_BYTES:
            return folder
    raise Unavailable(
        f"this needs {(needed_bytes + SPARE_BYTES) / 1e6:,.0f} MB to work in, and there is less in "
        f"{' and '.join(map(str, folders))}: free some, or set TMPDIR to a folder that has it"
    )


@contextmanager
def scratch_database(folder: Path, expected_bytes: int) -> Iterator[Database]:
    """It leaves no copy of the memory behind, even if the process is killed."""
    with unfinished_folder(folder) as own:
        # A map that had to grow would run a long transaction again from its start.
        opened = Database(own / "scratch.mdb", INITIAL_MAP_BYTES + 4 * expected_bytes, durable=False)
        shutil.rmtree(own, ignore_errors=True)  # Where an open file cannot be deleted, it goes at the end.
        with closing(opened):
            yield opened


def copy(source: Txn, target: Database, tables: Iterable[Table] = Table) -> None:
    """The target's tables must be empty."""
    for table in tables:
        for rows in whole_table(source, table, _BATCH_BYTES):
            appended = target.append(table, rows)
            assert appended


def _open(path: Path) -> lmdb.Environment:
    size = path.stat().st_size
    if not size:
        raise Damaged(f"{path} is empty")
    # The first process to open the file sizes its table of readers, for a node that starts later too.
    env = lmdb.open(str(path), subdir=False, readonly=True, mode=0o600, max_dbs=MAX_TABLES, max_readers=MAX_READERS)
    give_to_owner_of(path, Path(f"{path}-lock"))
    env.set_mapsize(2 * max(env.info()["map_size"], size))  # The writer may be about to grow its own.
    return env


def _begin(env: lmdb.Environment) -> "lmdb.Transaction[bytes]":
    while True:
        try:
            return env.begin()
        except lmdb.MapResizedError:
            env.set_mapsize(2 * env.info()["map_size"])


class _Snapshot(Transaction):
    """A table that the file lacks is empty."""

    def get(self, table: Table, key: bytes) -> bytes | None:
        return super().get(table, key) if table in self._tables else None

    def scan(self, table: Table, prefix: bytes = b"", **where: Any) -> Iterator[tuple[bytes, bytes]]:
        return super().scan(table, prefix, **where) if table in self._tables else iter(())

    def first(self, table: Table, prefix: bytes = b"") -> bytes | None:
        return super().first(table, prefix) if table in self._tables else None

    def count(self, table: Table) -> int:
        return super().count(table) if table in self._tables else 0
