"""Coroutines on the virtual clock. Each runs until it suspends itself, and an event on the loop resumes it."""

import math
import types
from collections.abc import Awaitable, Callable, Generator
from functools import partial
from typing import Any

from sayso.node.core.driver import Event
from sayso.node.sim.loop import Loop


@types.coroutine
def suspend() -> Generator[None, None, None]:
    yield


class Tasks:
    """Those of one process."""

    def __init__(self, loop: Loop) -> None:
        self.resume_current: Callable[[], None] = lambda: None  # Take it before `suspend`, and see that it is called.
        self._loop = loop
        self._running: dict[Generator[Any, None, object], None] | None = {}

    def now(self) -> float:
        return self._loop.now

    def start(self, task: Callable[[], Awaitable[object]]) -> None:
        self._loop.after(0, self._begin, task)

    def kill(self) -> None:
        """Wherever each is suspended, it never goes on."""
        running, self._running = self._running or {}, None
        for coroutine in running:
            coroutine.close()

    async def wait(self, event: Event | None, timeout_s: float = math.inf) -> None:
        if event is None or event.is_set:
            self._loop.after(0 if event else max(0, timeout_s), self.resume_current)
            await suspend()
            return
        waiting = [self.resume_current]

        def resume_once() -> None:
            if waiting:
                waiting.pop()()

        if timeout_s < math.inf:
            self._loop.after(max(0, timeout_s), resume_once)
        event.wakers[wake := partial(self._loop.after, 0, resume_once)] = None
        await suspend()
        del event.wakers[wake]

    def _begin(self, task: Callable[[], Awaitable[object]]) -> None:
        def resume() -> None:
            if self._running is not None:
                self.resume_current = resume
                if next(coroutine, coroutine) is coroutine:
                    del self._running[coroutine]

        if self._running is not None:
            coroutine = task().__await__()
            self._running[coroutine] = None
            resume()
