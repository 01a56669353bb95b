"""What all the parts of one core share."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from random import Random
from typing import TypeVar

from sayso.detect.model_set import Models
from sayso.node.core.commits import Commits
from sayso.node.core.driver import Driver
from sayso.node.core.metrics import Metrics
from sayso.node.core.waiters import Waiters
from sayso.node.memory import checking
from sayso.node.memory.replica import Change, Replica
from sayso.store.backlog import Ticket
from sayso.store.errors import Unavailable
from sayso.store.nearest import VectorIndex
from sayso.store.tables import Store, Txn

T = TypeVar("T")


@dataclass(frozen=True)
class Context:
    driver: Driver
    store: Store
    replica: Replica
    models: Models
    index: VectorIndex
    metrics: Metrics
    rng: Random
    commits: Commits
    waiters: Waiters

    def catch_up_the_index(self) -> None:
        """Call before using the index: a snapshot shows a commit before the after-commit step has added its vectors."""
        with self.store.read() as txn:
            self.index.catch_up(txn)

    def gather(self, txn: Txn, ticket: Ticket) -> checking.Case | None:
        assert self.models.detector
        node, wanted = self.replica.signer.node, self.models.detector.neighbours
        return checking.gather(txn, self.index, node, ticket, wanted, self.replica.wall_us())

    async def keep(self, work: Callable[[Change], T]) -> T:
        """Commit a model's result. On a full disk it is kept until there is room, since the model need not rerun."""
        while True:
            with suppress(Unavailable):
                return await self.commits.commit(work)
            await self.waiters.until(lambda _: not self.commits.problem)
