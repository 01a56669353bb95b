"""Taking a backup, whether or not the node runs: its keys, its settings and one moment of its database."""

import os
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path
from typing import IO, NamedTuple

from sayso.node.runtime import identity, old_node
from sayso.node.runtime.directory import Directory
from sayso.node.tools.maintenance import archive
from sayso.store import keys, snapshot, unfinished
from sayso.store.damage import in_the_diffs
from sayso.store.diff import id_at
from sayso.store.errors import Refused, Unavailable
from sayso.store.files import sync_folder
from sayso.store.tables import Table, Txn
from sayso.trust.state import state_hash

_FRAME_BYTES = 2**20


class Taken(NamedTuple):
    head: archive.Head
    size: int  # In bytes.
    # The ids of diffs whose bodies are left out. A damaged disk is no time to go without a backup.
    damaged: list[bytes]


def to_stream(directory: Directory, output: IO[bytes]) -> Taken:
    own = identity.require(directory)
    if old_node.unfinished(directory):
        raise Refused(f"{own.name} is still bringing its cells into a new cluster: let it finish first", "moving")
    paths = [path for path in directory.lasting_files if path != directory.admin_key and path.exists()]
    paths += [directory.admin_key] if os.access(directory.admin_key, os.R_OK) else []
    files = [archive.File(path.name, path.read_bytes()) for path in paths]
    with snapshot.of(directory.database) as txn:
        head = archive.Head(
            node=own.name,
            cluster=keys.cluster_id(own.admin_public).hex(),
            taken_at=datetime.now(UTC),
            cells=txn.count(Table.CELLS),
            diffs=txn.count(Table.HEADERS),
            state_hash=state_hash(txn),
            admin=any(file.name == directory.admin_key.name for file in files),
        )
        damaged = in_the_diffs(txn, own.admin_public, signatures=True)
        return Taken(head, archive.write(output, head, chain(files, _rows(txn, set(damaged)))), damaged)


def to_file(directory: Directory, path: Path) -> Taken:
    """The file appears whole or not at all, and never in place of another, which may be the only copy of a key."""
    taken = Refused(f"{path} already exists: give the backup a new name", "exists")
    if os.path.lexists(path):
        raise taken
    try:
        with unfinished.file(path.parent) as file:
            written = to_stream(directory, file.output)
            whole = file.finish()
            with suppress(OSError):
                path.hardlink_to(whole)
            if not os.path.lexists(path):  # The file system has no hard links.
                whole.rename(path)
            elif not path.samefile(whole):
                raise taken
        sync_folder(path.parent)
    except OSError as error:
        raise Unavailable(f"cannot back {directory.path} up to {path}: {error.strerror}") from None
    return written


def _rows(txn: Txn, damaged: set[bytes]) -> Iterator[archive.Rows]:
    left_out = _would_confirm_a_guess(txn)
    for table in Table:
        for rows in () if table in left_out else snapshot.whole_table(txn, table, _FRAME_BYTES):
            kept = rows
            if table is Table.BODIES:
                kept = [row for row in rows if id_at(row[0]) not in damaged]
            elif table is Table.IMPORTED:  # A row's own id may have been made from its words.
                kept = [row for row in rows if not (len(row[1]) == 32 and txn.first(Table.FORGETS, row[1]))]
            yield archive.Rows(table.value, kept)


def _would_confirm_a_guess(txn: Txn) -> list[Table]:
    """An import's request ids come from a digest of its whole file, so those of its other notes give one away too."""
    tainted = any(txn.first(Table.FORGETS, cell_id) for _, cell_id in txn.scan(Table.REQUESTS))
    return [Table.FORGOTTEN, Table.REQUESTS] if tainted else [Table.FORGOTTEN]
