"""Making a data directory from a backup.

The files are gathered in a folder inside the directory, which may be a mount point, and then moved up with node.json
last. Until that move the folder keeps any node from starting there, and tells the next restore what is left over.
"""

import os
import shutil
import time
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import IO

from sayso.node.runtime import identity, tls
from sayso.node.runtime.directory import Directory
from sayso.store import archive, inbox
from sayso.store.database import Database
from sayso.store.errors import Invalid, Refused, Unavailable
from sayso.store.files import sync_folder, write_privately


def restore(directory: Directory, source: IO[bytes], name: str) -> archive.Head:
    _require_empty(directory)
    head, parts = archive.read(source, name)
    made = [path for path in (directory.lock, directory.path, *directory.path.parents) if not path.exists()]
    with directory.locked():
        _require_empty(directory)
        try:
            _clear(directory)
            directory.restoring.mkdir(mode=0o700)
            sync_folder(directory.path)
            staged = Directory(directory.restoring)
            with closing(Database(staged.database)) as database:
                for file in archive.unpack(parts, name, database, [path.name for path in staged.lasting_files]):
                    write_privately(staged.path / file.name, file.data)
                database.write(partial(inbox.pass_every_cursor, now_ms=time.time_ns() // 10**6))
            check_identity(staged, name)
            _move_up(staged, directory)
        except BaseException:
            if not directory.manifest.exists():
                with suppress(OSError):
                    _clear(directory)
                    for path in made:
                        (path.unlink if path == directory.lock else path.rmdir)()
            raise
    return head


def check_identity(unpacked: Directory, name: str) -> identity.Identity:
    try:
        own = identity.load(unpacked)
        if own is None:
            raise archive.damaged(name, "it holds no node.json")
        tls.context(unpacked, own.authority, server=False)
    except Unavailable as error:
        cause = str(error).replace(f"{unpacked.path}{os.sep}", "its ").replace(str(unpacked.path), "its node")
        raise Invalid(f"{name} cannot be used: {cause.removesuffix(': restore it from a backup')}") from None
    return own


def _require_empty(directory: Directory) -> None:
    interrupted = directory.restoring.exists() and not directory.manifest.exists()
    in_the_way = [path.name for path in _files(directory) if os.path.lexists(path)]
    if in_the_way and not interrupted:
        raise Refused(
            f"{directory.path} already holds {', '.join(reversed(in_the_way))}, and a restore overwrites nothing: "
            "move that directory away, or name another with --dir",
            "not_empty",
        )


def _files(directory: Directory) -> list[Path]:
    """node.json is last."""
    others = (path for path in directory.lasting_files if path != directory.manifest)
    return [*others, directory.database, directory.manifest]


def _move_up(staged: Directory, directory: Directory) -> None:
    for file in filter(Path.exists, _files(staged)):
        if file == staged.manifest:
            sync_folder(directory.path)
        file.rename(directory.path / file.name)
    sync_folder(directory.path)
    shutil.rmtree(staged.path)


def _clear(directory: Directory) -> None:
    # LMDB's lock file describes the database that was here before, for as long as any process has it open.
    Path(f"{directory.database}-lock").unlink(missing_ok=True)
    if directory.restoring.exists():
        for file in _files(directory):
            file.unlink(missing_ok=True)
        shutil.rmtree(directory.restoring)
