"""The core as one caller may use it: every read and write is confined to what the caller's token allows."""

from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from copy import copy
from datetime import datetime
from functools import partial
from typing import TypeVar

from sayso.node.core.checker import Checker
from sayso.node.core.context import Context
from sayso.node.core.driver import Lane
from sayso.node.memory.access import Access
from sayso.node.memory.reading import Reader
from sayso.node.memory.replica import Change
from sayso.node.memory.views import microseconds
from sayso.store.errors import SaysoError, Unavailable
from sayso.store.tables import Txn
from sayso.store.vectors import Vector

T = TypeVar("T")
R = TypeVar("R")


class CallerSession:
    """The memory's `Session`, which says what each method does."""

    def __init__(self, context: Context, checker: Checker, access: Access) -> None:
        self.access = access
        self.models, self.index = context.models, context.index
        self.turn_to_read: Callable[[], AbstractAsyncContextManager[object]] = nullcontext  # A door may ration reads.
        self.recorded: set[bytes] | None = None
        self._context = context
        self._checker = checker
        self._as_of_us: int | None = None

    def as_of(self, time: datetime | None) -> "CallerSession":
        """For reading the memory as it stood."""
        if time is None:
            return self
        earlier = copy(self)
        earlier._as_of_us = microseconds(time)
        return earlier

    def recording(self, positions: set[bytes]) -> "CallerSession":
        """Adds the position of each diff that its commits write."""
        session = copy(self)
        session.recorded = positions
        return session

    async def view(self, look: Callable[[Reader], T]) -> T:
        def in_a_snapshot() -> T:
            with self._context.store.read() as txn:
                return look(self._reader(txn))

        self._context.commits.require_open()
        async with self.turn_to_read():
            return await self._context.driver.run(Lane.READ, in_a_snapshot)

    async def commit(self, work: Callable[[Change], T]) -> T:
        await self._context.driver.stop_if_cancelled()  # So that such a caller writes nothing.
        commits = self._context.commits
        if commits.refuses_callers:
            raise Unavailable("the node has stopped")
        if self.recorded is None:
            return await commits.commit(work, self.access)
        result, change = await commits.commit(lambda change: (work(change), change), self.access)
        self.recorded.update(header.position for header in change.written)
        return result

    async def write(self, work: Callable[[Change], T], show: Callable[[Reader, T], R]) -> R:
        """Commit, and read the result in the same transaction."""

        def both(change: Change) -> R:
            done = work(change)
            return show(self._reader(change.txn), done)

        return await self.commit(both)

    async def run_model(self, call: Callable[[], T]) -> T:
        self._context.commits.require_open()
        try:
            return await self._context.driver.run(Lane.MODEL, call)
        except Exception as error:
            cause = str(error) if isinstance(error, SaysoError) else type(error).__name__
            raise Unavailable(f"a model failed, so there is no safe answer: {cause}") from error

    async def run_models(self, calls: Sequence[Callable[[], T]]) -> list[T]:
        return await self.run_model(partial(self._context.driver.in_parallel, calls, self.models.threads))

    async def embed_query(self, query: str) -> Vector | None:
        self._context.commits.require_open()
        return await self._checker.embed_query(query)

    def _reader(self, txn: Txn) -> Reader:
        reader = Reader(txn, self._context.replica.wall_us(), self.access, detecting=self.models.detector is not None)
        reader.left_to_peers = self._checker.is_left_to_peers()
        if self._as_of_us is not None:
            reader.go_back_to(self._as_of_us)
        return reader
