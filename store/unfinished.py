"""Files and folders that must not outlive the process that is working in them, even if it is killed.

On Linux a file has no name until it is whole. Anything that does have a name is locked while it is in use, and
whoever next makes one in that folder removes those that are not.
"""

import os
import re
import shutil
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

_OPEN_FILES = Path("/proc/self/fd")
# Ours, and the names that release 1 gave to a backup, an export and the two folders of `verify`.
_NAME = re.compile(r"\.sayso-(unfinished-[0-9a-f]{16}|backup\.\w{8}\.part|(export-|keys\.|scratch\.)\w{8})")


class UnfinishedFile:
    """Only its owner can read it."""

    def __init__(self, output: BinaryIO, path: Path, *, named: bool) -> None:
        self.output = output
        self._path = path
        self._named = named

    def finish(self) -> Path:
        """Put it on disk. Returns a path to rename or link, which is removed when the block ends."""
        self.output.flush()
        os.fsync(self.output.fileno())
        if not self._named:
            # Given a descriptor, Python calls linkat, which alone can follow the link in /proc.
            descriptor = self.output.fileno()
            os.link(_OPEN_FILES / str(descriptor), self._path, src_dir_fd=descriptor)
        elif sys.platform == "win32":  # It cannot rename a file that is open.
            self.output.close()
        return self._path


@contextmanager
def file(parent: Path) -> Iterator[UnfinishedFile]:
    path = _new_name(parent)
    descriptor = _without_a_name(parent)
    named = descriptor is None
    if descriptor is None:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0), 0o600)
    try:
        with os.fdopen(descriptor, "wb") as output:
            _lock(descriptor)
            yield UnfinishedFile(output, path, named=named)
    finally:
        path.unlink(missing_ok=True)


@contextmanager
def folder(parent: Path) -> Iterator[Path]:
    path = _new_name(parent)
    path.mkdir(mode=0o700)
    try:
        with _held(path):
            yield path
    finally:
        shutil.rmtree(path, ignore_errors=True)


def _new_name(parent: Path) -> Path:
    with suppress(OSError):
        for left in [each for each in parent.iterdir() if _NAME.fullmatch(each.name)]:
            with suppress(OSError):
                _remove(left)
    return parent / f".sayso-unfinished-{os.urandom(8).hex()}"


def _remove(left: Path) -> None:
    mode = left.lstat().st_mode
    if stat.S_ISREG(mode) or stat.S_ISDIR(mode):
        with _held(left):
            (shutil.rmtree if stat.S_ISDIR(mode) else Path.unlink)(left)


def _without_a_name(parent: Path) -> int | None:
    if sys.platform == "linux" and _OPEN_FILES.is_dir():
        with suppress(OSError):  # Not every file system has them.
            return os.open(parent, os.O_WRONLY | os.O_TMPFILE, 0o600)
    return None


@contextmanager
def _held(path: Path) -> Iterator[None]:
    if sys.platform == "win32":  # It refuses by itself to remove a file that is open.
        yield
        return
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        _lock(descriptor)
        yield
    finally:
        os.close(descriptor)


def _lock(descriptor: int) -> None:
    """Raises BlockingIOError if another has it. A file system that has no locks is not an error."""
    if sys.platform != "win32":
        import fcntl

        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise
        except OSError:
            pass
