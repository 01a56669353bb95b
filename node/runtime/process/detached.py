"""A process that outlives the command that started it, and that a later command can signal safely.

A pid alone may be another program's by then. So a process is known by its pid and its time of birth, and gets no signal
unless both match. On Linux the signal goes through a pidfd, which leaves no gap between that check and the signal.
"""

import os
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, Literal

from msgspec import Struct

State = Literal["running", "paused", "stopped"]

_PROC = Path("/proc")


class Detached(Struct, frozen=True):
    pid: int
    born: str

    def state(self) -> State:
        born, state = _look(self.pid)
        return state if born == self.born else "stopped"

    def send(self, number: int) -> None:
        """Does nothing if the process has ended."""
        with suppress(ProcessLookupError), ExitStack() as stack:
            handle = _open(self.pid)
            if handle is not None:
                stack.callback(os.close, handle)
            if self.state() == "stopped":
                return
            if sys.platform == "linux" and handle is not None:
                signal.pidfd_send_signal(handle, number)
            else:
                os.kill(self.pid, number)


def this_process() -> Detached:
    return Detached(os.getpid(), _look(os.getpid())[0])


def start(
    command: Sequence[str],
    environment: Mapping[str, str],
    output: IO[bytes],
    errors: IO[bytes],
    record: Callable[[Detached], None],
) -> None:
    """The command runs only once `record` has returned, so no crash of ours leaves a process that nobody knows of."""
    gated = ["/bin/sh", "-c", 'read go && exec "$@"', "sh", *command]
    child = subprocess.Popen(
        gated, stdin=subprocess.PIPE, stdout=output, stderr=errors, env=environment, start_new_session=True
    )
    assert child.stdin is not None
    with child.stdin as gate:
        record(Detached(child.pid, _look(child.pid)[0]))
        gate.write(b"\n")


def _open(pid: int) -> int | None:
    if sys.platform == "linux" and hasattr(os, "pidfd_open"):
        with suppress(OSError):  # An old kernel, or a sandbox that forbids the call.
            return os.pidfd_open(pid)
    return None


def _look(pid: int) -> tuple[str, State]:
    return _from_proc(pid) if sys.platform == "linux" else _from_ps(pid)


def _from_proc(pid: int) -> tuple[str, State]:
    try:
        fields = (_PROC / str(pid) / "stat").read_bytes().rpartition(b")")[2].decode().split()
    except (FileNotFoundError, ProcessLookupError):
        return "", "stopped"
    letter, threads, ticks = fields[0], fields[17], fields[19]
    born = f"{(_PROC / 'sys/kernel/random/boot_id').read_text().strip()}/{ticks}"
    # The first thread can be a zombie while the others still hold the process's locks and ports.
    return born, "running" if letter == "Z" and int(threads) > 1 else _state(letter)


def _from_ps(pid: int) -> tuple[str, State]:
    command = ["ps", "-o", "stat=", "-o", "lstart=", "-p", str(pid)]
    shown = subprocess.run(command, capture_output=True, text=True, env={**os.environ, "TZ": "UTC", "LC_ALL": "C"})
    letters, *born = shown.stdout.split() or ["X"]
    return " ".join(born), _state(letters[0])


def _state(letter: str) -> State:
    return "stopped" if letter in "ZX" else "paused" if letter == "T" else "running"
