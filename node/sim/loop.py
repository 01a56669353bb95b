"""Virtual time. Events run in the order of their time, and then of their scheduling, so a seed replays exactly."""

import heapq
from collections.abc import Callable
from itertools import count
from typing import Any, ParamSpec

P = ParamSpec("P")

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
                self.now = end_s
                return False
            self.now, _, action, arguments = heapq.heappop(events)
            action(*arguments)
        return True
