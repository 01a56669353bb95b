"""Databases to work in, which leave no copy of the memory behind, even if the process is killed."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from sayso.store import snapshot, unfinished
from sayso.store.database import INITIAL_MAP_BYTES, Database
from sayso.store.errors import Unavailable
from sayso.store.tables import Table, Txn

SPARE_BYTES = 64 * 2**20  # Left free, so that a running node's writes go on.

_BATCH_BYTES = 4 * 2**20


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
def database(folder: Path, expected_bytes: int) -> Iterator[Database]:
    with unfinished.folder(folder) as own:
        # A map that had to grow would run a long transaction again from its start.
        opened = Database(own / "scratch.mdb", INITIAL_MAP_BYTES + 4 * expected_bytes, durable=False)
        shutil.rmtree(own, ignore_errors=True)  # Where an open file cannot be deleted, it goes at the end.
        with closing(opened):
            yield opened


def copy(source: Txn, target: Database, tables: Iterable[Table] = Table) -> None:
    """The target's tables must be empty."""
    for table in tables:
        for rows in snapshot.whole_table(source, table, _BATCH_BYTES):
            appended = target.append(table, rows)
            assert appended
