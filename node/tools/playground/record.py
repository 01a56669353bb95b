"""The file that says what the cluster is, and the lock under which one command at a time changes it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
from msgspec import Struct

from sayso.node.runtime.process.detached import Detached
from sayso.store.errors import NotFound, Refused, Unavailable
from sayso.store.files import write_privately

LOCK_PATIENCE_S = 60.0


class Record(Struct):
    nodes: dict[str, Detached | None]
    sides: list[list[str]] = []


class RecordFile:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._file = folder / "cluster.json"
        self._lock = folder / "cluster.lock"

    def require_vacant(self) -> None:
        folder = self._folder
        if self._file.exists():
            raise Refused(f"there is already a cluster in {folder}: `sayso cluster down` removes it", "exists")
        if folder.exists() and not (folder.is_dir() and set(folder.iterdir()) <= {self._lock}):
            raise Refused(f"{folder} is not an empty directory: give the cluster one of its own", "not_empty")

    @contextmanager
    def locked(self) -> Iterator[None]:
        from filelock import FileLock, Timeout

        try:
            held = FileLock(self._lock, mode=0o600).acquire(timeout=LOCK_PATIENCE_S)
        except Timeout:
            raise Unavailable(f"another `sayso cluster` command is still at work in {self._folder}") from None
        with held:
            yield

    def load(self) -> Record:
        try:
            record = msgspec.json.decode(self._file.read_bytes(), type=Record)
        except (FileNotFoundError, NotADirectoryError):
            raise NotFound(f"there is no cluster in {self._folder}: start one with `sayso cluster up 3`") from None
        except msgspec.DecodeError as error:
            raise self._damaged(str(error)) from None
        # `down` deletes the directories of these names.
        if not record.nodes or list(record.nodes) != node_names(len(record.nodes)):
            raise self._damaged("its nodes are not n1, n2 and so on")
        return record

    def save(self, record: Record) -> None:
        write_privately(self._file, msgspec.json.encode(record))

    def delete(self) -> None:
        self._file.unlink(missing_ok=True)
        self._lock.unlink(missing_ok=True)

    def _damaged(self, how: str) -> Unavailable:
        return Unavailable(f"{self._file} is damaged ({how}): stop the nodes by hand, and delete the directory")


def node_names(count: int) -> list[str]:
    return [f"n{number}" for number in range(1, count + 1)]
