"""Commits under trio. Work that arrives during one shares the next, and nobody is answered before it is on disk."""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar, cast

import trio

from sayso.node.memory.group_commit import MAX_GROUP, GroupWriter, Job
from sayso.node.memory.replica import Change, Replica
from sayso.store.database import Database
from sayso.store.errors import Unavailable
from sayso.store.limits import MAX_BODY_BYTES
from sayso.store.tables import Table, Txn

T = TypeVar("T")

PROBE_S = 1.0


class Committer:
    def __init__(self, database: Database, replica: Replica, on_commit: Callable[[list[Change]], None]) -> None:
        self._database = database
        self._writer = GroupWriter(database, replica)
        self._on_commit = on_commit
        self._submit, self._jobs = trio.open_memory_channel[tuple[Job, trio.Event]](4 * MAX_GROUP)
        self._thread = trio.CapacityLimiter(1)
        self._committed = trio.Event()

    @property
    def problem(self) -> str | None:
        return self._writer.problem

    async def commit(self, work: Callable[[Change], T]) -> T:
        """`work` may run more than once, and must change nothing outside its transaction."""
        job, done = Job(work), trio.Event()
        try:
            await self._submit.send((job, done))
        except trio.ClosedResourceError:
            raise Unavailable("the node has stopped") from None
        await done.wait()
        return cast("T", job.outcome())

    def wake(self) -> None:
        self._committed.set()
        self._committed = trio.Event()

    def next_commit(self) -> trio.Event:
        """Take this before looking at the store, and wait on it after, and no commit is missed."""
        return self._committed

    async def until(self, holds: Callable[[Txn], bool], pause_s: float = 0.0) -> None:
        """With a pause between looks, a stream of writes does not pay for one at each commit."""
        while True:
            committed = self._committed
            with self._database.read() as txn:
                if holds(txn):
                    return
            if pause_s:
                await trio.sleep(pause_s)
            await committed.wait()

    async def watch_for_room(self) -> None:
        """A node that is not ready is sent no writes, so it must find out by itself that the disk takes them again."""
        while True:
            await trio.sleep(PROBE_S)
            if self.problem:
                with suppress(Unavailable):
                    await self.commit(lambda change: change.txn.put(Table.META, b"probe", bytes(MAX_BODY_BYTES)))
                    await self.commit(lambda change: change.txn.delete(Table.META, b"probe"))
                    self._writer.problem = None

    def close(self) -> None:
        """`run` finishes the work already submitted, and returns."""
        self._submit.close()

    async def run(self) -> None:
        with trio.CancelScope(shield=True), self._jobs:
            async for first in self._jobs:
                waiting = min(self._jobs.statistics().current_buffer_used, MAX_GROUP - 1)
                group = [first, *(self._jobs.receive_nowait() for _ in range(waiting))]
                jobs = [job for job, _ in group]
                try:
                    self._on_commit(await trio.to_thread.run_sync(self._writer.commit, jobs, limiter=self._thread))
                finally:
                    for _, done in group:
                        done.set()
                self.wake()
