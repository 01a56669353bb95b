"""An amount of something that requests hold, shared so that no one caller can take it all."""

from collections import Counter
from collections.abc import AsyncIterator, Hashable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import trio

from sayso.node.doors.wire import Busy

PATIENCE_S = 20.0


@dataclass(eq=False)
class _Claim:
    amount: int
    share: float
    granted: trio.Event = field(default_factory=trio.Event)


class Quota:
    """A holder gets more while it has less than its `share` of what the others have left.

    The last amount may overdraw the quota, so nothing is too large for it. Holders that wait take turns.
    """

    def __init__(self, size: int, unit: str) -> None:
        self.size = size
        self._unit = unit
        self._used = 0
        self._held: Counter[Hashable] = Counter()
        self._waiting: dict[Hashable, dict[_Claim, None]] = {}

    @asynccontextmanager
    async def hold(
        self, holder: Hashable, amount: int = 1, *, share: float = 0.75, patience_s: float = PATIENCE_S
    ) -> AsyncIterator[None]:
        """Raises Busy if there is no room in time. With room, it lets no other task run first."""
        claim = _Claim(amount, share)
        try:
            if self._fits(holder, claim):
                self._grant(holder, claim)
            elif patience_s:
                await self._wait(holder, claim, patience_s)
            if not claim.granted.is_set():
                raise Busy.at(f"{self.size:,} {self._unit}, or this token at its share of them")
            yield
        finally:
            if claim.granted.is_set():
                self._add(holder, -amount)
                self._grant_what_fits()

    async def _wait(self, holder: Hashable, claim: _Claim, patience_s: float) -> None:
        self._waiting.setdefault(holder, {})[claim] = None
        try:
            with trio.move_on_after(patience_s):
                await claim.granted.wait()
        finally:
            if not claim.granted.is_set():
                del self._waiting[holder][claim]
                if not self._waiting[holder]:
                    del self._waiting[holder]

    def _grant_what_fits(self) -> None:
        while ready := [holder for holder, claims in self._waiting.items() if self._fits(holder, next(iter(claims)))]:
            claims = self._waiting.pop(ready[0])
            first = next(iter(claims))
            del claims[first]
            self._grant(ready[0], first)
            if claims:
                self._waiting[ready[0]] = claims

    def _fits(self, holder: Hashable, claim: _Claim) -> bool:
        held = self._held[holder]
        return held < claim.share * (self.size - self._used + held)

    def _grant(self, holder: Hashable, claim: _Claim) -> None:
        self._add(holder, claim.amount)
        claim.granted.set()

    def _add(self, holder: Hashable, amount: int) -> None:
        self._used += amount
        self._held[holder] += amount
        if not self._held[holder]:
            del self._held[holder]
