"""What the models have said in one inquiry. No model runs inside a snapshot, so a look notes what it still needs."""

from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar, cast

from sayso.node.backend import Session
from sayso.node.inquiry import candidates
from sayso.node.inquiry.candidates import Pool
from sayso.node.memory.reading import Reader

T = TypeVar("T")


class Verdicts:
    def __init__(self, session: Session, pool: Pool) -> None:
        self._session = session
        self._pool = pool
        self._given: dict[Hashable, Any] = {}
        self._needed: dict[Hashable, Callable[[], Any]] = {}

    @property
    def complete(self) -> bool:
        return not self._needed

    def of(self, subject: Hashable, call: Callable[[], T]) -> T | None:
        """None until the call has been made."""
        if subject not in self._given:
            self._needed[subject] = call
        return cast("T | None", self._given.get(subject))

    async def settle(self, look: Callable[[Reader], T]) -> T:
        """The result of the first look that needs nothing more, and so comes from one snapshot."""
        while True:
            seen = await self._session.view(look)
            if self.complete:
                return seen
            await candidates.embed_the_rest(self._session, self._pool)
            self._given |= await self._session.think(self._call_all)
            self._needed = {}

    def _call_all(self) -> dict[Hashable, Any]:
        if (threads := self._session.backend.models.threads) == 1:
            return {subject: call() for subject, call in self._needed.items()}
        with ThreadPoolExecutor(threads) as pool:
            return dict(zip(self._needed, pool.map(lambda call: call(), self._needed.values()), strict=True))
