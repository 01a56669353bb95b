"""Starting a node in the background for a client that finds none, and explaining a start that fails.

However many clients try at once, one node is started. The starter locks a file and hands the open file to the node, so
the lock is held from before the node exists until it ends, whether or not the starter lives that long.
"""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import trio

from sayso.node.runtime.directory import Directory
from sayso.store.errors import Unavailable, os_errors_as

LOG = "node.log"
PREVIOUS_LOG = "node.log.1"
_TAIL_BYTES = 2000


def start(directory: Directory) -> bool:
    """Returns whether this call started one. It does not wait for the node."""
    if directory.is_in_use():
        return False
    if sys.platform == "win32":
        raise Unavailable(f"no node is running in {directory.path}: start one with `sayso serve`")
    import fcntl

    with os_errors_as(Unavailable, f"cannot start a node in {directory.path}"):
        directory.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        with suppress(BlockingIOError), open(directory.autostart_lock, "ab", opener=_privately) as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)  # Raises if another client has the lock.
            if not directory.is_in_use():
                _spawn(directory, lock.fileno())
                return True
    return False


async def until_ready(directory: Directory, patience_s: float) -> None:
    """Starts a node if there is none, but only one, so that a node that cannot start is not tried for ever."""
    started = seen = False
    with trio.move_on_after(patience_s):
        while not is_ready(directory):
            if directory.has_autostarted_node():
                seen = True
            elif not directory.is_in_use():
                log = directory.path / LOG
                if started or (seen and _failure(log)):
                    cause = _failure(log) or f"it ended after: {_last_line(log) or 'no word'}"
                    raise Unavailable(f"the node failed to start: {cause} (the log is {log})")
                started = start(directory)
            await trio.sleep(0.05)
        return
    raise Unavailable(_still_starting(directory))


def is_ready(directory: Directory) -> bool:
    with os_errors_as(Unavailable, f"cannot use {directory.path} as a data directory"):
        return directory.is_in_use() and directory.api_address.exists()


def _spawn(directory: Directory, lock: int) -> None:
    log = directory.path / LOG
    with suppress(FileNotFoundError):
        log.replace(directory.path / PREVIOUS_LOG)
    # The shell exits at once, so the node is not our descendant, and outlives an editor that ends its process tree.
    # -P keeps the working directory, where a stray file could pose as a module, off the import path.
    serve = [sys.executable, "-P", "-m", "sayso", "serve", "--dir", str(directory.path)]
    with open(log, "ab", opener=_privately) as output:
        subprocess.run(
            ["/bin/sh", "-c", '"$@" &', "sh", *serve],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            cwd=directory.path,
            pass_fds=[lock],
            start_new_session=True,
        )


def _privately(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _still_starting(directory: Directory) -> str:
    if directory.stopping.exists():
        return f"the node in {directory.path} is stopping: try again shortly"
    message = f"the node in {directory.path} is still starting"
    if not directory.has_autostarted_node():
        return f"{message}, or has its API off: try again shortly"
    log = directory.path / LOG
    if "API on no port" in _tail(log):
        return f"the node in {directory.path} has its API off: set api.enabled=true, and run `sayso stop`"
    message += ", and a first start downloads its models: try again shortly."
    # A start that takes longer to fail than a call waits would otherwise be "still starting" for ever.
    if earlier := _failure(directory.path / PREVIOUS_LOG):
        message += f" The start before this one failed: {earlier}."
    return f"{message} The log, {log}, ends: {_last_line(log) or 'nothing yet'}"


def _failure(log: Path) -> str:
    """`sayso serve` ends with "error: " and the cause, or if it crashes, with a traceback."""
    tail = _tail(log)
    _, found, cause = f"\n{tail}".rpartition("\nerror: ")
    return " ".join(cause.split()) if found else _last_line(log) if '  File "' in tail else ""


def _last_line(log: Path) -> str:
    lines = [line.strip(" |") for line in _tail(log).splitlines() if line.strip(" |+-")]
    return lines[-1][:300] if lines else ""


def _tail(log: Path) -> str:
    try:
        with log.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
            return file.read().decode(errors="replace")
    except OSError:
        return ""
