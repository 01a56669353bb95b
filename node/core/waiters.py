"""Waiting: for the store to reach a state, and for a turn."""

import math
from collections.abc import Callable

from sayso.node.core.driver import Driver, Event
from sayso.store.errors import Unavailable
from sayso.store.tables import Store, Txn

FEW = 50  # Up to so many conditions are tested after every commit.
REST_S = 0.0002  # For each of more than that, between two tests. Lower tells a crowd sooner, and slows writes more.


class Waiters:
    """One snapshot serves all the conditions, and only the tasks whose wait is over are woken."""

    def __init__(self, driver: Driver, store: Store) -> None:
        self.next_commit = Event()  # Take it before reading the store, and wait on it after, and no commit is missed.
        self._driver = driver
        self._store = store
        self._waiting: dict[Event, Callable[[Txn], object]] = {}
        self._resting = self._closed = False

    async def until(self, holds: Callable[[Txn], object], timeout_s: float = math.inf) -> bool:
        """Returns whether the condition came to hold in time."""
        deadline = self._driver.now() + timeout_s
        while not self._closed:
            with self._store.read() as txn:
                if holds(txn):
                    return True
            if (left_s := deadline - self._driver.now()) <= 0:
                return False
            over = Event()
            self._waiting[over] = holds
            try:
                await self._driver.wait(over, left_s)
            finally:
                del self._waiting[over]
        raise Unavailable("the node has stopped")

    def close(self) -> None:
        self._closed = True
        for over in self._waiting:
            over.set()

    def wake(self) -> None:
        """Call this after each commit, and whenever else a condition may have come to hold."""
        committed, self.next_commit = self.next_commit, Event()
        committed.set()
        if len(self._waiting) <= FEW:
            self._test_all()
        elif not self._resting:
            self._resting = True
            self._driver.start(self._test_after_a_rest)

    async def _test_after_a_rest(self) -> None:
        await self._driver.wait(None, len(self._waiting) * REST_S)
        self._resting = False
        self._test_all()

    def _test_all(self) -> None:
        with self._store.read() as txn:
            for over, holds in self._waiting.items():
                try:
                    if not over.is_set and holds(txn):
                        over.set()
                except Exception:  # The waiter tests again itself, and so gets the exception.
                    over.set()


class Turns:
    """A semaphore, first come first served."""

    def __init__(self, driver: Driver, at_once: int = 1) -> None:
        self._driver = driver
        self._free = self._at_once = at_once
        self._waiting: dict[Event, None] = {}

    @property
    def taken(self) -> bool:
        return self._free < self._at_once

    async def take(self, timeout_s: float = math.inf) -> bool:
        """Returns whether a turn came in time. If so, `give_back` must follow."""
        if self._free:
            self._free -= 1
            return True
        turn = Event()
        self._waiting[turn] = None
        try:
            await self._driver.wait(turn, timeout_s)
        except BaseException:
            if turn.is_set:
                self.give_back()
            raise
        finally:
            self._waiting.pop(turn, None)
        return turn.is_set

    def give_back(self) -> None:
        if turn := next(iter(self._waiting), None):
            del self._waiting[turn]
            turn.set()
        else:
            self._free += 1
