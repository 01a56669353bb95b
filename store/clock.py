"""The hybrid logical clock that stamps diffs, in microseconds since 1970."""

MAX_DRIFT_US = 60_000_000


class Clock:
    """Never repeats a time, and runs after every time it has seen, except one too far ahead of the wall clock."""

    def __init__(self) -> None:
        self._last_us = 0

    def tick(self, wall_us: int) -> int:
        # A wall clock that was far ahead and has been put right must not leave us in the future.
        if self._last_us > wall_us + 2 * MAX_DRIFT_US:
            self._last_us = 0
        self._last_us = max(wall_us, self._last_us + 1)
        return self._last_us

    def observe(self, time_us: int, wall_us: int) -> None:
        if time_us <= wall_us + MAX_DRIFT_US:
            self._last_us = max(self._last_us, time_us)
