"""Sees all that happens in a simulation, and changes none of it."""

from collections import Counter
from dataclasses import dataclass, field
from hashlib import sha256
from struct import Struct

from sayso.gossip import relay
from sayso.gossip.effects import Step
from sayso.gossip.link import MAX_WINDOW_BYTES
from sayso.gossip.protocol import Gossip
from sayso.gossip.settings import GossipSettings
from sayso.gossip.wire import MAX_FRAME_BYTES, MAX_GUESTS
from sayso.node.memory.replica import Change
from sayso.node.sim.loop import Loop
from sayso.node.sim.wires import End
from sayso.store.diff import AnyHeader
from sayso.store.errors import SaysoError
from sayso.store.limits import MAX_BODY_BYTES

_when_and_where = Struct("<dQ").pack
# A frame may begin while there is any room, and can hold a window's worth of sync and a largest cell.
_MOST_UNACKED_BYTES = 3 * MAX_WINDOW_BYTES + 2 * MAX_BODY_BYTES


@dataclass
class Journey:
    """A diff whose write was acknowledged."""

    header: AnyHeader
    written_s: float
    arrivals_s: dict[str, float] = field(default_factory=dict)  # By address, and the first time only.


class Watch:
    def __init__(self, loop: Loop, settings: GossipSettings) -> None:
        self.journeys: dict[bytes, Journey] = {}
        self.answered: set[bytes] = set()  # The ids of the cells that writers were given.
        self.violations: dict[str, None] = {}  # An ordered set.
        self.dropped: Counter[str] = Counter()
        self.frames = self.frame_bytes = self.copies = self.deliveries = self.links_made = self.pairs_judged = 0
        self.most_links = self.longest_queue = 0
        self.unexpected: Exception | None = None  # The core would retry it as a model's failure, and so hide a bug.
        self._loop = loop
        self._settings = settings
        self._trace = sha256()

    def violated(self, what: str) -> None:
        if len(self.violations) < 20:
            self.violations[what] = None

    def trace_hash(self) -> str:
        return self._trace.hexdigest()

    def note(self, event: str) -> None:
        self._trace.update(f"{self._loop.now!r} {event}\n".encode())

    def on_error(self, error: Exception) -> None:
        if not isinstance(error, SaysoError):
            self.unexpected = self.unexpected or error

    def on_frame(self, end: End, data: bytes) -> None:
        self.frames += 1
        self.frame_bytes += len(data)
        self._trace.update(_when_and_where(self._loop.now, end.link) + data)
        if len(data) > MAX_FRAME_BYTES:
            self.violated(f"{end.far.owner.address} sent a frame over the size limit")

    def on_commit(self, changes: list[Change]) -> None:
        for change in changes:
            for reason in change.dropped:
                self.dropped[reason] += 1
            for header in change.written:
                self.journeys[header.id] = Journey(header, self._loop.now)
                self._trace.update(header.id)

    def on_step(self, address: str, gossip: Gossip, step: Step) -> None:
        self.copies += step.received_diffs
        for reason in step.dropped:
            self.dropped[reason] += 1
        if step.linked:
            self.links_made += len(step.linked)
            self.most_links = max(self.most_links, len(gossip.mesh.peers))
            if len(gossip.mesh.peers) - min(gossip.mesh.guests, MAX_GUESTS) > self._settings.max_links:
                self.violated(f"{address} has more than {self._settings.max_links} links")
        if step.arrived:
            for arrival in step.arrived:
                self.deliveries += arrival.peer is not None
                if arrival.peer is not None and (journey := self.journeys.get(arrival.header.id)):
                    journey.arrivals_s.setdefault(address, self._loop.now - journey.written_s)
            self._check_bounds(address, gossip)

    def _check_bounds(self, address: str, gossip: Gossip) -> None:
        longest = self.longest_queue
        for link in gossip.mesh.peers.values():
            pushes, haves, wants = len(link.pushes.waiting), len(link.haves.waiting), len(link.wants.waiting)
            if pushes + haves + wants > longest:
                longest = self.longest_queue = max(longest, pushes, haves, wants)
            if link.announced > relay.MAX_MISSING:
                self.violated(f"{address} awaits more announced diffs than its limit")
            if link.window.sent - link.window.acked > _MOST_UNACKED_BYTES:
                self.violated(f"{address} has sent far beyond its window")
        if self.longest_queue > self._settings.max_queued:
            self.violated(f"a queue is past its limit of {self._settings.max_queued}")
