"""Taking a backup, whether or not the node runs: its keys, its settings and one moment of its database."""

import os
from contextlib import suppress
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path
from typing import IO, NamedTuple

from sayso.node.runtime import identity, old_node
from sayso.node.runtime.directory import Directory
from sayso.store import archive, catalog, keys, log, snapshot
from sayso.store.errors import Refused, Unavailable
from sayso.store.files import sync_folder, unfinished_file
from sayso.store.intake import find_damaged
from sayso.trust.state import state_hash


class Backup(NamedTuple):
    head: archive.Head
    size: int  # In bytes.
    # The ids of damaged diffs. Their bodies are left out, since a failing disk is when a backup matters most.
    damaged: list[bytes]


def to_stream(directory: Directory, output: IO[bytes]) -> Backup:
    own = identity.require(directory)
    if old_node.unfinished(directory):
        raise Refused(f"{own.name} is still bringing its cells into a new cluster: let it finish first", "moving")
    paths = [path for path in directory.lasting_files if path != directory.admin_key and path.exists()]
    paths += [directory.admin_key] if os.access(directory.admin_key, os.R_OK) else []
    files = [archive.SavedFile(path.name, path.read_bytes()) for path in paths]
    with snapshot.of(directory.database) as txn:
        head = archive.Head(
            node=own.name,
            cluster=keys.cluster_id(own.admin_public).hex(),
            taken_at=datetime.now(UTC),
            cells=catalog.count(txn),
            diffs=log.count(txn),
            state_hash=state_hash(txn),
            admin=any(file.name == directory.admin_key.name for file in files),
        )
        damaged = find_damaged(txn, own.admin_public, signatures=True)
        return Backup(head, archive.write(output, head, chain(files, archive.rows_to_save(txn, set(damaged)))), damaged)


def to_file(directory: Directory, path: Path) -> Backup:
    """The file appears whole or not at all, and never in place of another, which may be the only copy of a key."""
    exists = Refused(f"{path} already exists: give the backup a new name", "exists")
    if os.path.lexists(path):
        raise exists
    try:
        with unfinished_file(path.parent) as file:
            written = to_stream(directory, file.output)
            whole = file.finish()
            with suppress(OSError):
                path.hardlink_to(whole)
            if not os.path.lexists(path):  # The file system has no hard links.
                whole.rename(path)
            elif not path.samefile(whole):
                raise exists
        sync_folder(path.parent)
    except OSError as error:
        raise Unavailable(f"cannot back {directory.path} up to {path}: {error.strerror}") from None
    return written
