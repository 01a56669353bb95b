"""What the models have said in one inquiry. No model runs inside a snapshot, so a look notes what it still needs."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast

from sayso.node.memory.inquiry import candidates
from sayso.node.memory.inquiry.candidates import Pool
from sayso.node.memory.reading import Reader
from sayso.node.memory.session import Session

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
            given = await self._session.run_models(list(self._needed.values()))
            self._given |= zip(self._needed, given, strict=True)
            self._needed = {}
