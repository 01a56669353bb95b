"""A process that outlives the command that started it, and that a later command can signal safely.

By then its pid may be another program's. So the process is known by its pid and by a file that it keeps open for as
long as it runs. A start time would not do: it moves when the clock is set, and can recur after a reboot.
"""

import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Annotated, Literal

import psutil
from msgspec import Meta, Struct


class Detached(Struct, frozen=True):
    pid: Annotated[int, Meta(gt=0)]

    def find(self, keeps_open: Path) -> psutil.Process | None:
        """None if the process has ended, or is another user's. From here on psutil itself notices a reused pid."""
        with suppress(psutil.Error, FileNotFoundError):
            process = psutil.Process(self.pid)
            paths = (Path(file.path) for file in process.open_files())
            if any(path.name == keeps_open.name and path.samefile(keeps_open) for path in paths):
                return process
        return None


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
        record(Detached(child.pid))
        gate.write(b"\n")


def state(process: psutil.Process | None) -> Literal["running", "paused", "stopped"]:
    with suppress(psutil.NoSuchProcess):
        # The first thread can be a zombie while the others still hold the process's locks and ports.
        if process and process.is_running() and (process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1):
            return "paused" if process.status() == psutil.STATUS_STOPPED else "running"
    return "stopped"


def send(process: psutil.Process | None, *signals: int) -> None:
    """Does nothing if the process has ended."""
    if process:
        with suppress(psutil.NoSuchProcess):
            for number in signals:
                process.send_signal(number)


def wait_until(holds: Callable[[], bool], patience_s: float) -> bool:
    deadline = time.monotonic() + patience_s
    while not holds():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)
    return True
