"""Who may read the data directory, and the disk beneath it."""

import os
import shlex
import shutil
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from sayso.node.runtime.directory import Directory
from sayso.node.tools.maintenance.diagnosis import Diagnosis
from sayso.store.snapshot import SPARE_BYTES

_REMOTE = ("nfs", "nfs4", "cifs", "smb3", "9p", "fuse.sshfs", "ceph", "fuse.glusterfs")


def examine(directory: Directory) -> Iterator[Diagnosis]:
    with suppress(PermissionError):  # The directory's own finding says so.
        if directory.path.is_dir():
            if os.name == "posix":
                yield from _modes(directory)
            yield _room(directory)
            yield from _file_system(directory.path.resolve())


def _modes(directory: Directory) -> Iterator[Diagnosis]:
    private = (*directory.lasting_files, directory.database, Path(f"{directory.database}-lock"), directory.lock)
    files = {path: path.lstat() for path in private if not path.is_symlink() and path.exists()}
    folder = directory.path.stat()
    secret = (directory.node_key, directory.admin_key, directory.token, directory.api_key, directory.database)
    exposed = [
        path for path, found in files.items() if stat.S_IMODE(found.st_mode) & (0o66 if path in secret else 0o22)
    ]
    owner = files.get(directory.manifest, folder).st_uid
    strays = [path for path, found in files.items() if found.st_uid != owner]
    if exposed:
        within_reach = folder.st_mode & 0o11
        detail = f"the mode of {_names(exposed)} lets other users in"
        yield Diagnosis("files", "problem" if within_reach else "warning", detail, f"chmod 600 {_quoted(exposed)}")
    if folder.st_mode & 0o22:
        detail = "other users can replace the files in the directory"
        yield Diagnosis("files", "problem", detail, f"chmod 700 {_quoted([directory.path])}")
    if strays:
        detail = f"{_names(strays)}: owned by another user than the node's, who may be unable to open them"
        yield Diagnosis("files", "problem", detail, f"chown {owner} {_quoted(strays)}")
    if not (exposed or strays or folder.st_mode & 0o22):
        yield Diagnosis("files", "ok", "only their owner can read the keys and the memory")


def _room(directory: Directory) -> Diagnosis:
    free = shutil.disk_usage(directory.path).free
    size = directory.database.stat().st_size if directory.database.exists() else 0
    detail = f"{free / 1e6:,.0f} MB is free, and the database takes {size / 1e6:,.0f} MB"
    if free < SPARE_BYTES:
        return Diagnosis(
            "disk", "problem", detail, "free some space: on a full disk the node reads, and refuses writes"
        )
    if free < 2 * size + SPARE_BYTES:
        return Diagnosis("disk", "warning", detail, "`sayso verify` and `sayso rebuild` need twice the database's size")
    return Diagnosis("disk", "ok", detail)


def _file_system(path: Path) -> Iterator[Diagnosis]:
    with suppress(OSError):
        kinds = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}
        kind = next((kinds[folder] for folder in (path, *path.parents) if folder in kinds), "")
        if kind in _REMOTE:
            yield Diagnosis("disk", "problem", f"LMDB is not safe on {kind}", "move the directory to a local disk")
        elif kind in ("tmpfs", "ramfs"):
            yield Diagnosis("disk", "warning", f"the directory is on {kind}, and will not outlast a reboot")


def _names(paths: list[Path]) -> str:
    return ", ".join(path.name for path in paths)


def _quoted(paths: list[Path]) -> str:
    return shlex.join(map(str, paths))
