"""Virtual time, and coroutines that run on it.

Events run in the order of their time, and then of their scheduling, so a seed replays exactly.
"""

import heapq
import math
import types
from collections.abc import Awaitable, Callable, Generator
from functools import partial
from itertools import count
from typing import Any, ParamSpec

from sayso.node.core.driver import Event

P = ParamSpec("P")
_Task = Generator[Any, None, object]

START_S = 1.0


class Loop:
    def __init__(self) -> None:
        self.now = START_S
        self._events: list[tuple[float, int, Any, Any]] = []
        self._order = count()

    def at(self, time_s: float, action: Callable[P, object], *arguments: P.args, **_: P.kwargs) -> None:
        heapq.heappush(self._events, (max(time_s, self.now), next(self._order), action, arguments))

    def after(self, delay_s: float, action: Callable[P, object], *arguments: P.args, **_: P.kwargs) -> None:
        heapq.heappush(self._events, (self.now + delay_s, next(self._order), action, arguments))

    def run(self, for_s: float, until: Callable[[], object] | None = None) -> bool:
        """Returns whether `until`, which is asked after every event, came true."""
        end_s, events = self.now + for_s, self._events
        while until is None or not until():
            if not events or events[0][0] > end_s:
                self.now = max(self.now, end_s)  # An event may itself have run the loop past the end.
                return False
            self.now, _, action, arguments = heapq.heappop(events)
            action(*arguments)
        return True


@types.coroutine
def _suspend() -> Generator[None, None, None]:
    yield


class Tasks:
    """Those of one process. Each runs until it waits, and an event on the loop resumes it."""

    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self._running: dict[_Task, None] | None = {}
        self._current: _Task

    def now(self) -> float:
        return self._loop.now

    def start(self, task: Callable[[], Awaitable[object]]) -> None:
        self._loop.after(0, self.begin, task)

    def begin(self, task: Callable[P, Awaitable[object]], *arguments: P.args, **options: P.kwargs) -> None:
        """At once, so not from within another task."""
        if self._running is not None:
            self._running[coroutine := task(*arguments, **options).__await__()] = None
            self._resume(coroutine)

    def kill(self) -> None:
        """Wherever each is suspended, it never goes on."""
        running, self._running = self._running or {}, None
        for coroutine in running:
            coroutine.close()

    async def wait(self, event: Event | None, timeout_s: float = math.inf) -> None:
        if event is None or event.is_set:
            self._loop.after(0 if event else max(0, timeout_s), self._resume, self._current)
            await _suspend()
            return
        waiting = [self._current]
        if timeout_s < math.inf:
            self._loop.after(max(0, timeout_s), self._resume_once, waiting)
        event.wakers[wake := partial(self._loop.after, 0, self._resume_once, waiting)] = None
        await _suspend()
        del event.wakers[wake]

    def _resume_once(self, waiting: list[_Task]) -> None:
        if waiting:
            self._resume(waiting.pop())

    def _resume(self, coroutine: _Task) -> None:
        if self._running is not None:
            self._current = coroutine
            if next(coroutine, coroutine) is coroutine:
                del self._running[coroutine]
