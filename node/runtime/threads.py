"""The threads that keep models off the event loop."""

import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import TypeVar

import trio

T = TypeVar("T")

STOP_GRACE_S = 2.0
BACKGROUND_NICENESS = 10  # Higher starves the backlog on a machine that is busy with other work.


def at_low_priority(call: Callable[[], T]) -> T:
    """Any request then takes the core from the call. Only Linux gives single threads a priority."""
    if sys.platform != "linux":
        return call()
    outcome: Future[T] = Future()

    def run() -> None:  # In a thread of its own, since a priority cannot be raised again.
        with suppress(OSError):
            os.nice(BACKGROUND_NICENESS)
        fulfil(outcome, call)

    threading.Thread(target=run, daemon=True).start()
    return outcome.result()


async def in_thread(call: Callable[[], T], limiter: trio.CapacityLimiter, grace_s: float = STOP_GRACE_S) -> T:
    """If cancelled, waits `grace_s` for the call, since a model that runs while Python exits can abort the process."""
    outcome: Future[T] = Future()

    def run() -> None:
        if outcome.set_running_or_notify_cancel():  # A thread may begin only after the node has stopped.
            fulfil(outcome, call)

    try:
        await trio.to_thread.run_sync(run, abandon_on_cancel=True, limiter=limiter)
    except trio.Cancelled:
        with trio.move_on_after(grace_s, shield=True):
            while not (outcome.cancel() or outcome.done()):  # noqa: ASYNC110 - the thread may outlive the loop.
                await trio.sleep(0.01)
        raise
    return outcome.result()


def fulfil(outcome: Future[T], call: Callable[[], T]) -> None:
    try:
        outcome.set_result(call())
    except BaseException as error:
        outcome.set_exception(error)
