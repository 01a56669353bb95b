"""Group commits. Work that arrives during one commit shares the next, and nobody is answered before it is on disk."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import trio

from sayso.node.replica import Change, Replica
from sayso.store.database import Database
from sayso.store.errors import Unavailable
from sayso.store.tables import Txn

T = TypeVar("T")

MAX_GROUP = 256  # Higher commits less often under load, and makes the last in a group wait longer.


@dataclass
class _Job:
    work: Callable[[Change], Any]
    done: trio.Event = field(default_factory=trio.Event)
    change: Change | None = None
    result: Any = None
    error: Exception | None = None


class Committer:
    def __init__(self, database: Database, replica: Replica, on_commit: Callable[[list[Change]], None]) -> None:
        self._database = database
        self._replica = replica
        self._on_commit = on_commit
        self._submit, self._jobs = trio.open_memory_channel[_Job](4 * MAX_GROUP)
        self._thread = trio.CapacityLimiter(1)
        self._committed = trio.Event()
        self.problem: str | None = None  # Why the disk refused the last write.

    async def commit(self, work: Callable[[Change], T]) -> T:
        """`work` may run more than once, and must change nothing outside its transaction."""
        job = _Job(work)
        try:
            await self._submit.send(job)
        except trio.ClosedResourceError:
            raise Unavailable("the node has stopped") from None
        await job.done.wait()
        if job.error:
            raise job.error
        result: T = job.result
        return result

    def next_commit(self) -> trio.Event:
        """Take this before looking at the store, and wait on it after, and no commit is missed."""
        return self._committed

    async def until(self, holds: Callable[[Txn], bool]) -> None:
        while True:
            committed = self._committed
            with self._database.read() as txn:
                if holds(txn):
                    return
            await committed.wait()

    def close(self) -> None:
        """`run` finishes the work already submitted, and returns."""
        self._submit.close()

    async def run(self) -> None:
        with trio.CancelScope(shield=True), self._jobs:
            async for first in self._jobs:
                waiting = min(self._jobs.statistics().current_buffer_used, MAX_GROUP - 1)
                group = [first, *(self._jobs.receive_nowait() for _ in range(waiting))]
                await trio.to_thread.run_sync(self._commit, group, limiter=self._thread)
                try:
                    self._on_commit([job.change for job in group if job.change and not job.error])
                finally:
                    for job in group:
                        job.done.set()
                self._committed.set()
                self._committed = trio.Event()

    def _commit(self, group: list[_Job]) -> None:
        def run_all(txn: Txn) -> None:
            for job in group:
                job.change = Change(self._replica, txn)
                job.result = job.work(job.change)

        try:
            self._database.write(run_all)
        except Exception as error:
            if len(group) > 1:  # Halve the group until the one that failed stands alone.
                self._commit(group[: len(group) // 2])
                self._commit(group[len(group) // 2 :])
                return
            group[0].error = error
            if isinstance(error, Unavailable):
                self.problem = str(error)
        else:
            if any(job.change and (job.change.written or job.change.received) for job in group):
                self.problem = None
