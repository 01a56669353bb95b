"""What work that takes several steps needs of the node. core/session.py provides it."""

from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar

from sayso.detect.model_set import Models
from sayso.node.memory.reading import Reader
from sayso.node.memory.replica import Change
from sayso.store.nearest import VectorIndex
from sayso.store.vectors import Vector

T = TypeVar("T")


class Session(Protocol):
    """Other work goes on between any two calls. No model runs inside a snapshot or a transaction."""

    models: Models
    index: VectorIndex

    async def view(self, look: Callable[[Reader], T]) -> T:
        """Read from one snapshot."""

    async def commit(self, work: Callable[[Change], T]) -> T:
        """Returns once `work` is on disk. It may run more than once, and must change nothing but its transaction."""

    async def run_model(self, call: Callable[[], T]) -> T:
        """Raises Unavailable if the model fails."""

    async def run_models(self, calls: Sequence[Callable[[], T]]) -> list[T]:
        """As `run_model`, side by side."""

    async def embed_query(self, query: str) -> Vector | None:
        """None without a working embedder."""
