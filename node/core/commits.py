"""Group commit. Work that arrives during one commit shares the next, and nobody is answered before it is on disk."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any, TypeVar, cast

from sayso.node.core.driver import Driver, Event, Lane
from sayso.node.memory.access import FULL_ACCESS, Access
from sayso.node.memory.replica import Change, Replica
from sayso.store.errors import Unavailable
from sayso.store.limits import MAX_BODY_BYTES
from sayso.store.tables import Store, Txn, delete_meta, put_meta

T = TypeVar("T")

MAX_GROUP = 256  # Higher commits less often under load, and makes the last in a group wait longer.


@dataclass(eq=False, slots=True)
class _Job:
    work: Callable[[Change], Any]
    access: Access
    then: Callable[[Any], object] | None
    done: Event = field(default_factory=Event)
    result: Any = None
    error: Exception | None = None


class Commits:
    def __init__(
        self, driver: Driver, store: Store, replica: Replica, after_commit: Callable[[list[Change]], None]
    ) -> None:
        self.problem: str | None = None  # Why the disk refused a write, until it takes another diff.
        self.closed = False
        self.refuses_callers = False  # The node is stopping, and still takes what its peers send.
        self._driver = driver
        self._store = store
        self._replica = replica
        self._after_commit = after_commit
        self._queue: dict[_Job, None] = {}
        self._group: list[_Job] = []
        self._submitted = Event()

    @property
    def idle(self) -> bool:
        return not (self._queue or self._group)

    async def commit(
        self, work: Callable[[Change], T], access: Access = FULL_ACCESS, then: Callable[[T], object] | None = None
    ) -> T:
        """`work` may run more than once, and must change nothing outside its transaction.

        A caller that is cancelled takes back work that has not begun, so the queue is no longer than the number of
        callers. If the work is committed, `then` is given the result, whether or not the caller still waits.
        """
        self.require_open()
        job = _Job(work, access, then)
        self._queue[job] = None
        self._submitted.set()
        try:
            await self._driver.wait(job.done)
        finally:
            self._queue.pop(job, None)
        if job.error:
            raise job.error
        return cast("T", job.result)

    def require_open(self) -> None:
        if self.closed:
            raise Unavailable("the node has stopped")

    def close(self) -> None:
        """`run` finishes the work that is queued, and returns."""
        self.closed = True
        self._submitted.set()

    async def run(self) -> None:
        """The driver must not cancel this task."""
        while self._queue or not self.closed:
            if not self._queue:
                self._submitted = Event()
                await self._driver.wait(self._submitted)
                continue
            group = self._group = list(islice(self._queue, MAX_GROUP))
            for job in group:
                del self._queue[job]
            try:
                self._after_commit(await self._driver.run(Lane.COMMIT, partial(self._write, group)))
                for job in group:
                    if job.then and not job.error:
                        job.then(job.result)
            finally:
                self._group = []
                for job in group:
                    job.done.set()

    async def probe_the_disk(self) -> None:
        """A node that is not ready is sent no writes, so it must find out by itself that the disk takes them again."""
        with suppress(Unavailable):
            await self.commit(lambda change: put_meta(change.txn, b"probe", bytes(MAX_BODY_BYTES)))
            await self.commit(lambda change: delete_meta(change.txn, b"probe"))
            self.problem = None

    def _write(self, jobs: Sequence[_Job]) -> list[Change]:
        """Returns the changes that are now durable. A job that fails takes no other with it."""

        def run_all(txn: Txn) -> list[Change]:
            changes = [Change(self._replica, txn, job.access) for job in jobs]
            for job, change in zip(jobs, changes, strict=True):
                job.result = job.work(change)
            return changes

        try:
            changes = self._store.write(run_all)
        except Exception as error:
            if len(jobs) > 1:  # Halve the group until the one that failed stands alone.
                return self._write(jobs[: len(jobs) // 2]) + self._write(jobs[len(jobs) // 2 :])
            jobs[0].error = error
            if isinstance(error, Unavailable):
                self.problem = str(error)
            return []
        if any(change.written or change.received for change in changes):
            self.problem = None
        return changes
