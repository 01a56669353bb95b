"""Group commit: many pieces of work in one transaction, where one that fails takes no other with it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from sayso.node.memory.replica import Change, Replica
from sayso.store.errors import Unavailable
from sayso.store.tables import Store, Txn

MAX_GROUP = 256  # Higher commits less often under load, and makes the last in a group wait longer.


@dataclass
class Job:
    work: Callable[[Change], Any]
    result: Any = None
    error: Exception | None = None

    def outcome(self) -> Any:
        if self.error:
            raise self.error
        return self.result


class GroupWriter:
    def __init__(self, store: Store, replica: Replica) -> None:
        self._store = store
        self._replica = replica
        self.problem: str | None = None  # Why the disk refused a write, until it takes another diff.

    def commit(self, jobs: Sequence[Job]) -> list[Change]:
        """Returns the changes that are now durable."""

        def run_all(txn: Txn) -> list[Change]:
            changes = [Change(self._replica, txn) for _ in jobs]
            for job, change in zip(jobs, changes, strict=True):
                job.result = job.work(change)
            return changes

        try:
            changes = self._store.write(run_all)
        except Exception as error:
            if len(jobs) > 1:  # Halve the group until the one that failed stands alone.
                return self.commit(jobs[: len(jobs) // 2]) + self.commit(jobs[len(jobs) // 2 :])
            jobs[0].error = error
            if isinstance(error, Unavailable):
                self.problem = str(error)
            return []
        if any(change.written or change.received for change in changes):
            self.problem = None
        return changes
