"""Waiting for the store to reach a state, at a cost to writers that does not grow with the number who wait."""

import time
from collections.abc import Callable
from contextlib import suppress

import trio

from sayso.node.background.committer import Committer
from sayso.store.database import Database
from sayso.store.tables import Txn

REST = 20  # Times as long as a look took. Lower tells a crowd of waiters sooner, and slows writes more.
QUICK_S = 0.0005  # A look that is quicker than this needs no rest.


class Waiters:
    """After a commit one task looks for them all, and wakes only those whose wait is over."""

    def __init__(self, database: Database, committer: Committer) -> None:
        self._database = database
        self._committer = committer
        self._waiting: dict[trio.Event, Callable[[Txn], bool]] = {}

    async def until(self, holds: Callable[[Txn], bool]) -> None:
        while not self._holds_now(holds):
            over = trio.Event()
            self._waiting[over] = holds
            try:
                await over.wait()
            finally:
                del self._waiting[over]

    async def run(self) -> None:
        while True:
            committed, started = self._committer.next_commit(), time.thread_time()
            if self._waiting:
                self._look()
            if (spent_s := time.thread_time() - started) > QUICK_S:
                await trio.sleep(REST * spent_s)
            await committed.wait()

    def _holds_now(self, holds: Callable[[Txn], bool]) -> bool:
        with self._database.read() as txn:
            return holds(txn)

    def _look(self) -> None:
        with self._database.read() as txn:
            for over, holds in self._waiting.items():
                with suppress(Exception):  # The waiter looks again itself, and so gets the exception.
                    if not holds(txn):
                        continue
                over.set()
