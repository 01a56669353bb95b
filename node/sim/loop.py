"""Virtual time, and coroutines that run on it.

Events run in the order of their time, and then of their scheduling, so a seed replays exactly.
"""

import math
import types
from collections import deque
from collections.abc import Awaitable, Callable, Generator
from functools import partial
from heapq import heappop, heappush
from typing import Any, ParamSpec

from sayso.node.core.driver import Event

P = ParamSpec("P")
_Event = tuple[Any, tuple[object, ...]]  # An action, and its arguments.
_Task = Generator[Any, None, object]

START_S = 1.0


class Loop:
    def __init__(self) -> None:
        self.now = START_S
        self._due: deque[_Event] = deque()  # At `now`.
        self._later: dict[float, list[_Event]] = {}
        self._times: list[float] = []  # The keys of that, as a heap. Bare numbers are much the quickest to compare.

    def at(self, time_s: float, action: Callable[P, object], *arguments: P.args, **_: P.kwargs) -> None:
        if time_s <= self.now:
            self._due.append((action, arguments))
        elif time_s in self._later:
            self._later[time_s].append((action, arguments))
        else:
            self._later[time_s] = [(action, arguments)]
            heappush(self._times, time_s)

    def after(self, delay_s: float, action: Callable[P, object], *arguments: P.args, **options: P.kwargs) -> None:
        self.at(self.now + delay_s, action, *arguments, **options)

    def soon(self, action: Callable[P, object], *arguments: P.args, **_: P.kwargs) -> None:
        self._due.append((action, arguments))

    def run(self, for_s: float, until: Callable[[], object] | None = None) -> bool:
        """Returns whether `until`, which is asked after every event, came true."""
        end_s, due, times = self.now + for_s, self._due, self._times
        while until is None or not until():
            # An event may itself have run the loop past the end.
            if self.now > end_s or not (due or (times and times[0] <= end_s)):
                self.now = max(self.now, end_s)
                return False
            if not due:
                self.now = heappop(times)
                due += self._later.pop(self.now)
            action, arguments = due.popleft()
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
        self._loop.soon(self.begin, task)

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
        loop = self._loop
        if event is None or event.is_set:
            loop.at(loop.now if event else loop.now + timeout_s, self._resume, self._current)
            await _suspend()
            return
        waiting = [self._current]
        if timeout_s < math.inf:
            loop.at(loop.now + timeout_s, self._resume_once, waiting)
        event.wakers[wake := partial(loop.soon, self._resume_once, waiting)] = None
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
