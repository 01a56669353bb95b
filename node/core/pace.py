"""Putting lengths of time, and how far along a catch-up is, into words."""

from collections import deque

FAR_BEHIND = 1000  # Fewer diffs than this may only be on their way.

_UNITS = (("years", 31_557_600), ("days", 86_400), ("hours", 3600), ("minutes", 60))
_WINDOW_S = 30.0
_LEAST_S = 3.0  # Sync comes in bursts, so a shorter time gives a wild rate.


def roughly(seconds: float) -> str:
    unit, length = next(((unit, length) for unit, length in _UNITS if seconds >= 2 * length), ("seconds", 1))
    return f"{max(2, seconds / length):.0f} {unit}"


def skew(ahead_s: float) -> str:
    return f"{roughly(abs(ahead_s))} {'ahead of' if ahead_s > 0 else 'behind'}"


def catching_up(held: int, behind: int) -> str:
    return f"{held:,} of {held + behind:,} diffs ({100 * held // (held + behind)}%)"


class Pace:
    """How fast something has been shrinking lately."""

    def __init__(self) -> None:
        self._seen: deque[tuple[float, int]] = deque()

    def time_left(self, left: int, now: float) -> str:
        """Words to end a line with, or none while there is no telling."""
        self._seen.append((now, left))
        while now - self._seen[0][0] > _WINDOW_S:
            self._seen.popleft()
        then, left_then = self._seen[0]
        if now - then < _LEAST_S or left_then <= left:
            return ""
        return f", about {roughly(left * (now - then) / (left_then - left))} to go"
