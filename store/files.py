"""Replacing a file so that a crash leaves the old one or the new one."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from sayso.store import unfinished
from sayso.store.errors import Refused, Unavailable


def write_privately(path: Path, data: bytes) -> None:
    try:
        with in_place_of(path) as file:
            file.write(data)
    except OSError as error:
        raise Unavailable(f"cannot write {path}: {error.strerror}") from None


@contextmanager
def in_place_of(path: Path) -> Iterator[BinaryIO]:
    """A file that only its owner can read, and that replaces `path` once it is whole and on disk."""
    with unfinished.file(path.parent) as file:
        yield file.output
        file.finish().replace(path)
    sync_folder(path.parent)


@contextmanager
def kept_in_place(database: Path, *, replacing: bool = False) -> Iterator[None]:
    """Keeps those who read a database from another process apart from one who replaces its file.

    LMDB resets its lock file only when no process has it open. A reader of the old file would leave the old
    transaction number in force, and the new file would then be read at the wrong commit.
    """
    if sys.platform == "win32":  # It refuses by itself to replace a file that is open.
        yield
        return
    import fcntl

    folder = os.open(database.parent, os.O_RDONLY)
    try:
        try:
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB if replacing else fcntl.LOCK_SH)
        except BlockingIOError:
            raise Refused(f"a backup or a check is reading {database}: try again when it has ended", "busy") from None
        yield
    finally:
        os.close(folder)


def sync_folder(path: Path) -> None:
    if os.name == "posix":
        folder = os.open(path, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
