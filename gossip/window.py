"""How many bytes may be on their way over a link, unacknowledged.

What is beyond the window waits in our own queue, where energy orders it, and not in the network's buffers, where
nothing can overtake. So the window is kept to what the link and the peer's disk clear in a round trip and a moment.
"""

from dataclasses import dataclass

ACK_BYTES = 2 * 1024  # A receiver acknowledges at once when it has dealt with this much.
MIN_BYTES = 2 * ACK_BYTES
MAX_BYTES = 256 * 1024
QUEUEING_S = 0.1  # Higher moves bulk in larger commits, and makes an urgent diff wait longer behind it.
PROBE_BYTES = 1024  # About what a link could have carried in a round trip, most of which is spent in the two hosts.


@dataclass(slots=True)
class Window:
    size: int = 4 * MIN_BYTES
    sent: int = 0
    acked: int = 0
    _floor: float = MIN_BYTES
    # The end of a frame that the peer will acknowledge at once, and when it left.
    _timed: tuple[int, float] | None = None

    @property
    def room(self) -> int:
        return self.size - (self.sent - self.acked)

    def on_sent(self, size: int, now: float) -> None:
        self.sent += size
        if self._timed is None and size >= ACK_BYTES:
            self._timed = self.sent, now

    def on_ack(self, acked: int, round_trip_s: float, now: float) -> None:
        if acked > self.acked:
            self.acked = min(acked, self.sent)
        if self._timed and self.acked >= self._timed[0]:
            change = (round_trip_s + QUEUEING_S) / max(now - self._timed[1], 1e-6)
            self._resize(self.size * min(max(change, 0.25), 2))
            self._timed = None

    def on_round_trip(self, round_trip_s: float) -> None:
        """A quick one proves a fast link. Any delay on it is then the peer's, and small commits would add to that."""
        if round_trip_s:
            self._floor = max(self._floor, PROBE_BYTES / round_trip_s * QUEUEING_S)
            self._resize(self.size)

    def _resize(self, size: float) -> None:
        self.size = int(min(max(size, self._floor), MAX_BYTES))
