"""The virtual network. A connection behaves as TCP does: in order, and whole or broken.

So a lost packet shows as a retransmission that holds up all behind it, and a partition as silence, in which frames wait
until it heals or one end gives up.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count
from random import Random
from typing import Protocol

from sayso.gossip.wire import Contact
from sayso.node.runtime.transport import HANDSHAKE_S
from sayso.node.sim.loop import Loop
from sayso.node.sim.scenario import Links

PACKET_BYTES = 1400
MIN_RETRANSMIT_S = 0.2


class Endpoint(Protocol):
    address: str
    powered: bool  # A machine that is off answers nothing, where one whose process died refuses.
    uplink_free_at: float

    def answers_as(self, key: bytes) -> bool: ...

    def on_connected(self, end: "End", dialled: str | None) -> None: ...

    def on_data(self, end: "End", data: bytes | None) -> None: ...


@dataclass(eq=False, slots=True)
class End:
    link: int
    owner: Endpoint
    far: "End" = field(init=False, repr=False)
    open: bool = True
    vanished: bool = False  # With its machine's power, and so with all that it had yet to get through.
    inbox: list[bytes | None] = field(default_factory=list)  # None is the end of the stream.
    being_read: bool = False
    last_arrival_s: float = 0.0
    stalled: list[bytes | None] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class Cut:
    """Nothing passes from `senders` to `receivers`."""

    senders: frozenset[str]
    receivers: frozenset[str]


class Wires:
    def __init__(self, loop: Loop, links: Links, rng: Random, on_frame: Callable[[End, bytes], None]) -> None:
        self.links = links
        self.endpoints: dict[str, Endpoint] = {}
        self.undiallable: set[str] = set()
        self._loop = loop
        self._rng = rng
        self._on_frame = on_frame
        self._cuts: list[Cut] = []
        self._stalled: list[End] = []
        self._link_ids = count()

    def cut(self, cut: Cut) -> None:
        self._cuts.append(cut)

    def mend(self, cut: Cut) -> None:
        self._cuts.remove(cut)
        stalled, self._stalled = self._stalled, []
        for end in stalled:
            waiting, end.stalled = end.stalled, []
            for data in waiting if not end.far.vanished else ():
                self._arrive(end, data)

    def dial(
        self, caller: Endpoint, contact: Contact, alive: Callable[[], bool], failed: Callable[[str], None]
    ) -> None:
        """TCP and TLS take two round trips."""

        def finish() -> None:
            if not alive():
                return
            reachable = [self.endpoints[address] for address in contact.addresses if self._reaches(caller, address)]
            target = next((each for each in reachable if each.answers_as(contact.key)), None)
            if reachable and target is None:
                failed("connection refused")
            elif target is None or took_s > HANDSHAKE_S:
                self._loop.at(started_s + HANDSHAKE_S, failed, "timed out")
            else:
                near, far = End(next(self._link_ids), caller), End(next(self._link_ids), target)
                near.far, far.far = far, near
                target.on_connected(far, None)
                caller.on_connected(near, target.address)

        started_s, took_s = self._loop.now, sum(self._delay_s(1) for _ in range(4))
        self._loop.after(min(took_s, HANDSHAKE_S), finish)

    def send(self, end: End, data: bytes | None) -> None:
        size, sender, far, links, now = len(data or b""), end.owner, end.far, self.links, self._loop.now
        sent_s = (sender.uplink_free_at if sender.uplink_free_at > now else now) + size * 8 / (links.megabits * 1e6)
        sender.uplink_free_at = sent_s
        arrival_s = sent_s + (self._delay_s(size) if links.jitter_s or links.loss else links.latency_s)
        if arrival_s > far.last_arrival_s:
            far.last_arrival_s = arrival_s
        self._loop.at(far.last_arrival_s, self._arrive, far, data)

    def close(self, end: End) -> None:
        if end.open:
            end.open = False
            self.send(end, None)

    def _arrive(self, end: End, data: bytes | None) -> None:
        if end.stalled or (self._cuts and self._is_cut(end.far.owner.address, end.owner.address)):
            if not end.stalled:
                self._stalled.append(end)
            end.stalled.append(data)
        elif end.open:
            if data is not None:
                self._on_frame(end, data)
            end.owner.on_data(end, data)
        elif data is not None and end.owner.powered and end.far.open:
            self.send(end, None)  # A reset, from a machine that has forgotten the connection.

    def _reaches(self, caller: Endpoint, address: str) -> bool:
        target = self.endpoints.get(address)
        if target is None or not target.powered or address in self.undiallable:
            return False
        return not (self._is_cut(caller.address, address) or self._is_cut(address, caller.address))

    def _is_cut(self, sender: str, receiver: str) -> bool:
        return any(sender in cut.senders and receiver in cut.receivers for cut in self._cuts)

    def _delay_s(self, size: int) -> float:
        links, rng = self.links, self._rng
        delay_s = links.latency_s + (links.jitter_s * rng.random() if links.jitter_s else 0)
        if links.loss:
            unsent, timeout_s = size // PACKET_BYTES + 1, MIN_RETRANSMIT_S + 2 * links.latency_s
            while unsent := sum(rng.random() < links.loss for _ in range(unsent)):
                delay_s += timeout_s
                timeout_s = min(2 * timeout_s, 60)
        return delay_s
