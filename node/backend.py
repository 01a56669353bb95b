"""What the memory's operations need of a node, running or simulated."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Protocol, TypeVar

from sayso.node.access import Access
from sayso.node.views import microseconds
from sayso.store.errors import SaysoError, Unavailable

if TYPE_CHECKING:
    from datetime import datetime

    from sayso.node.memory.reading import Reader
    from sayso.node.memory.replica import Change
    from sayso.node.models import Models
    from sayso.store.nearest import VectorIndex
    from sayso.store.tables import Txn
    from sayso.store.vectors import Vector

T = TypeVar("T")
R = TypeVar("R")

CHECK_PATIENCE_S = 30.0


class Backend(Protocol):
    @property
    def index(self) -> VectorIndex: ...

    @property
    def models(self) -> Models: ...

    def reader(self, txn: Txn) -> Reader: ...

    async def commit(self, work: Callable[[Change], T]) -> T: ...

    async def view(self, look: Callable[[Reader], T]) -> T: ...

    async def think(self, call: Callable[[], T]) -> T:
        """Run a model, without holding up anything else."""

    async def embed_query(self, query: str) -> Vector | None: ...

    async def checked(self, position: bytes, patience_s: float) -> None: ...

    async def caught_up(self, patience_s: float) -> bool:
        """Whether the work now in the backlog was done in time."""

    def turn_to_sweep(self) -> AbstractAsyncContextManager[int]:
        """One sweep runs at a time. Gives the most pairs that it may judge."""


@dataclass(frozen=True)
class Session:
    """A backend as one caller may use it."""

    backend: Backend
    access: Access = field(default_factory=Access)
    as_of_us: int | None = None

    def as_of(self, time: datetime | None) -> Session:
        """For reading the memory as it stood."""
        return self if time is None else replace(self, as_of_us=microseconds(time))

    async def view(self, look: Callable[[Reader], T]) -> T:
        return await self.backend.view(lambda reader: look(self._confined(reader)))

    async def commit(self, work: Callable[[Change], T]) -> T:
        def confined(change: Change) -> T:
            change.access = self.access
            return work(change)

        return await self.backend.commit(confined)

    async def write(self, work: Callable[[Change], T], then: Callable[[Reader, T], R]) -> R:
        """Commit, and read the result in the same transaction."""

        def both(change: Change) -> R:
            done = work(change)
            return then(self._confined(self.backend.reader(change.txn)), done)

        return await self.commit(both)

    async def think(self, call: Callable[[], T]) -> T:
        """A caller who asked for a judgement gets none, rather than one that no model stands behind."""
        try:
            return await self.backend.think(call)
        except Exception as error:
            cause = str(error) if isinstance(error, SaysoError) else type(error).__name__
            raise Unavailable(f"a model failed, so there is no safe answer: {cause}") from error

    def _confined(self, reader: Reader) -> Reader:
        reader.access = self.access
        if self.as_of_us is not None:
            reader.go_back_to(self.as_of_us)
        return reader
