"""Ending the node that runs in a directory. It goes by the process, so it works while the node is still starting."""

import logging
import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import msgspec

from sayso.node.runtime.directory import Directory
from sayso.node.runtime.process import autostart, detached
from sayso.node.runtime.process.detached import Detached
from sayso.store.errors import Refused, Unavailable
from sayso.store.files import write_privately

logger = logging.getLogger("sayso")

PATIENCE_S = 30.0
HALT_S = 6.0


@contextmanager
def recorded(directory: Directory) -> Iterator[None]:
    if os.name == "posix":
        with suppress(Unavailable):  # A node can start on a full disk.
            write_privately(directory.process, msgspec.json.encode(detached.this_process()))
    try:
        yield
    finally:
        directory.process.unlink(missing_ok=True)


def begin(directory: Directory) -> None:
    """Says that this process is stopping, and ends it soon even if a thread is still at work.

    A thread cannot be cancelled, and one batch can keep it for a minute. A commit that is cut short has not been
    acknowledged, and leaves nothing behind.
    """

    def halt() -> None:
        logger.warning("stopped after %g s, without the work that was still in hand", HALT_S)
        os._exit(0)

    if (process := _recorded(directory)) and process.pid == os.getpid():
        directory.announce_stop()
    timer = threading.Timer(HALT_S, halt)
    timer.daemon = True
    timer.start()


def stop(directory: Directory) -> bool:
    """Returns whether a node was running."""
    started, asked = time.monotonic(), None
    while directory.is_in_use() or autostart.is_ours(directory) or (asked and asked.state() != "stopped"):
        waited_s = time.monotonic() - started
        if asked is None and (asked := _recorded(directory)):
            asked.send(signal.SIGTERM)
            asked.send(signal.SIGCONT)
        elif asked is None and waited_s > (PATIENCE_S if autostart.is_ours(directory) else 2):
            raise Refused(
                f"the node in {directory.path} was not started by `sayso serve`: end the program that runs it",
                "embedded",
            )
        elif asked and asked.state() == "stopped":
            break  # Something has started another already.
        elif asked and waited_s > PATIENCE_S:
            raise Unavailable(f"the node, process {asked.pid}, has not stopped after {PATIENCE_S:g} s")
        time.sleep(0.02)
    return asked is not None


def _recorded(directory: Directory) -> Detached | None:
    try:
        process = msgspec.json.decode(directory.process.read_bytes(), type=Detached)
    except (OSError, ValueError):
        return None
    return None if process.state() == "stopped" else process
