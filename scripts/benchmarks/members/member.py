"""What every member of a cluster does for the harness. It runs in the peers' environments, and imports only trio.

Times are CLOCK_MONOTONIC, which all processes of a machine share. A delivery is only noted when it happens, and
reported later, so that the harness takes no processor from the members that are still waiting for it.
"""

import time
from collections.abc import Sequence
from typing import Any

import trio

from benchmarks.pipe import Pipe


def now() -> float:
    return time.clock_gettime(time.CLOCK_MONOTONIC)


class Member:
    """Each public method is a command. A message starts with its number, counted from 0 in each cluster."""

    def __init__(self) -> None:
        self._arrived: dict[int, float] = {}

    async def serve(self, pipe: Pipe, **greeting: Any) -> None:
        pipe.say(greeting)
        while command := await trio.to_thread.run_sync(pipe.hear, abandon_on_cancel=True):
            pipe.say(await getattr(self, command.pop("do"))(**command))

    async def invite(self, name: str) -> str:
        """What another member needs in order to join."""
        raise NotImplementedError

    async def peers(self) -> int:
        """How many others it is ready to exchange messages with."""
        raise NotImplementedError

    async def publish(self, messages: Sequence[str]) -> dict:
        started = now()
        receipts = await self._publish(messages)
        return {"started": started, "receipts": receipts}

    async def count(self, first: int, end: int) -> int:
        return len(self._arrived.keys() & range(first, end))

    async def arrivals(self, first: int, end: int) -> list[float | None]:
        return [self._arrived.get(number) for number in range(first, end)]

    async def _publish(self, messages: Sequence[str]) -> list[str] | None:
        """A durable system returns an id for each."""
        raise NotImplementedError

    def _deliver(self, message: bytes) -> None:
        self._arrived.setdefault(int(message.partition(b" ")[0]), now())
