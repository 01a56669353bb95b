"""What all the parts of one core share."""

from dataclasses import dataclass
from random import Random

from sayso.detect.model_set import Models
from sayso.node.core.commits import Commits
from sayso.node.core.driver import Driver
from sayso.node.core.metrics import Metrics
from sayso.node.core.waiters import Waiters
from sayso.node.memory.replica import Replica
from sayso.store.nearest import VectorIndex
from sayso.store.tables import Store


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
