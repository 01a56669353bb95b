"""One connection to a peer: what waits to be sent on it, and how much may be.

Queues hold positions, not diffs, so each has a fixed ceiling in bytes and a forgotten body is never sent from one. At
most a window of bytes is unacknowledged. The backlog therefore waits here, where energy orders it, and not in the
operating system's buffers, where nothing can overtake.
"""

import heapq
from dataclasses import dataclass, field
from itertools import count

from sayso.gossip.wire import Range, Summary

WINDOW_BYTES = 128 * 1024
MAX_PACE_S = 0.2


class Queue:
    """Positions, most energy first, and then oldest first."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._heap: list[tuple[int, int, bytes]] = []
        self._waiting: set[bytes] = set()
        self._order = count()

    def __len__(self) -> int:
        return len(self._waiting)

    def add(self, position: bytes, energy: int) -> int:
        """Returns how many were dropped to make room: the weaker half, when the queue is full."""
        if position in self._waiting:
            return 0
        heapq.heappush(self._heap, (-energy, next(self._order), position))
        self._waiting.add(position)
        if len(self._heap) <= self._limit:
            return 0
        before = len(self._waiting)
        self._heap = heapq.nsmallest(self._limit // 2, (item for item in self._heap if item[2] in self._waiting))
        self._waiting = {position for _, _, position in self._heap}
        return before - len(self._waiting)

    def discard(self, position: bytes) -> None:
        self._waiting.discard(position)

    def top_energy(self) -> int:
        while self._heap and self._heap[0][2] not in self._waiting:
            heapq.heappop(self._heap)
        return -self._heap[0][0] if self._heap else 0

    def pop(self) -> tuple[bytes, int]:
        energy = self.top_energy()
        position = heapq.heappop(self._heap)[2]
        self._waiting.remove(position)
        return position, energy


@dataclass(eq=False)
class Link:
    id: int
    key: bytes
    name: str
    dialled: str | None  # The address that we dialled, or None if the peer dialled us.
    host: str  # Where the peer's packets come from.
    heard_at: float
    pushes: Queue
    haves: Queue
    wants: Queue
    insisted: bool = False
    boot: int | None = None  # Known once the peer has said hello.
    neighbours: frozenset[bytes] = frozenset()
    announced: int = 0  # Diffs that we await, of which this peer was the first to tell us.

    summary: Summary | None = None
    summary_at: float = 0.0
    round_trip_s: float = 0.0
    skew_s: float = 0.0

    # What the next frame owes the peer.
    owes_summary: bool = False
    owes_urgency: bool = False
    owes_peers: bool = False
    overflowed: bool = False
    our_question: list[Range] = field(default_factory=list)
    their_question: list[Range] = field(default_factory=list)

    sent_at: float = float("-inf")
    sent_bytes: int = 0
    acked_bytes: int = 0
    handled_bytes: int = 0
    reported_bytes: int = 0
    saving: int = 0  # Frames whose diffs are being committed. The peer is not silent while we are not reading.

    @property
    def window_open(self) -> bool:
        return self.sent_bytes - self.acked_bytes < WINDOW_BYTES

    @property
    def owes_ack(self) -> bool:
        return self.handled_bytes - self.reported_bytes >= WINDOW_BYTES // 4

    def due_at(self) -> float | None:
        """When the next frame should go. A busy link sends about once a round trip, so that frames fill up."""
        if self.owes_ack:
            return 0.0
        if not self.window_open:
            return None
        if self.owes_summary or self.our_question or self.their_question or self.wants:
            return 0.0
        if not (self.pushes or self.haves):
            return None
        if len(self.pushes) >= 64:
            return 0.0
        return self.sent_at + min(0.8 * self.round_trip_s, MAX_PACE_S)

    def fingerprint_since(self, since: float) -> bytes | None:
        """What the peer holds, if it has said so after hearing a summary that we sent at or after `since`."""
        fresh = self.summary and self.summary.echo_us is not None and self.summary.echo_us >= int(since * 1e6)
        return self.summary.fingerprint if self.summary and fresh else None

    def on_summary(self, summary: Summary, now: float, wall_us: int) -> None:
        if summary.echo_us is not None:
            sample = max(0.0, now - (summary.echo_us + summary.held_us) / 1e6)
            # A sample can only be too long, by time spent in queues, so the estimate falls at once and rises slowly.
            self.round_trip_s = min(sample, self.round_trip_s * 1.05 + 0.001) if self.round_trip_s else sample
            self.skew_s = (summary.wall_us - wall_us) / 1e6 + sample / 2
        self.summary, self.summary_at = summary, now
