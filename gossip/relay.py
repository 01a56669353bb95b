"""Passing a diff on: whom to push it to, whom only to tell, and when to ask for one that we were only told of."""

import heapq
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from random import Random

from sayso.gossip import energy
from sayso.gossip.link import PeerLink
from sayso.store.diff import AnyHeader

MAX_MISSING = 4096  # For each link, so that one peer's announcements cannot crowd out the others'.
BURST_S = 10


def beyond_the_signer(signer: bytes, sender: PeerLink, links: Iterable[PeerLink]) -> list[PeerLink]:
    """A signer pushes to all its links, so its neighbours need nothing from us, and a full mesh relays nothing."""
    return [link for link in links if not (link is sender or link.key == signer or signer in link.neighbours)]


def choose(
    own_key: bytes, header: AnyHeader, left: int, sender: PeerLink, links: Iterable[PeerLink], rng: Random
) -> tuple[list[PeerLink], list[PeerLink]]:
    """Of the links beyond its signer, those on which to push a received diff, and those on which to announce it."""
    entrusted: list[PeerLink] = []
    candidates: list[PeerLink] = []
    told: list[PeerLink] = []
    for link in links:
        if sender.key != header.signer:
            (told if sender.key in link.neighbours else candidates).append(link)
        elif others := sender.neighbours & link.neighbours - {own_key}:
            # The signer's neighbours that reach this peer all pick the same one of them, which must then push.
            lot = int.from_bytes(header.id) ^ int.from_bytes(link.key)
            picked = min((own_key, *others), key=lambda key: int.from_bytes(key) ^ lot)
            (entrusted if picked == own_key else told).append(link)
        else:
            candidates.append(link)
    rng.shuffle(candidates)
    pushes = int(energy.fan_out(left) + rng.random())
    return entrusted + candidates[:pushes], told + candidates[pushes:]


class Rates:
    """A token bucket for each signer and kind. Only verified diffs draw on one, so there are as many as members."""

    def __init__(self, per_s: float) -> None:
        self._interval_s = 1 / per_s
        self._full_at: dict[tuple[bytes, int], float] = {}

    def allows(self, header: AnyHeader, now: float) -> bool:
        key = header.signer, header.kind if header.payload else 0
        full_at = max(self._full_at.get(key, now), now) + self._interval_s
        if full_at > now + BURST_S:
            return False
        self._full_at[key] = full_at
        return True


@dataclass(slots=True)
class _Announced:
    energy: int
    first: PeerLink
    links: list[PeerLink]


class Missing:
    """Diffs that peers have announced. One is asked for if no push brings it first, from one peer at a time."""

    def __init__(self) -> None:
        self._announced: dict[bytes, _Announced] = {}
        self._due: list[tuple[float, bytes]] = []
        self.due_at = math.inf

    def on_announced(self, position: bytes, left: int, link: PeerLink, now: float) -> None:
        if announced := self._announced.get(position):
            announced.energy = max(announced.energy, left)
            if link not in announced.links:
                announced.links.append(link)
        elif link.announced < MAX_MISSING:
            link.announced += 1
            self._announced[position] = _Announced(left, link, [link])
            heapq.heappush(self._due, (now + min(link.round_trip_s, 0.25), position))
            self.due_at = self._due[0][0]

    def discard(self, position: bytes) -> list[PeerLink]:
        """Returns the links that are known to have it."""
        announced = self._announced.pop(position, None)
        if announced is None:
            return []
        announced.first.announced -= 1
        self._find_the_next()
        return announced.links

    def to_ask_for(self, now: float) -> Iterator[tuple[PeerLink, bytes, int]]:
        while self.due_at <= now:
            position = heapq.heappop(self._due)[1]
            announced = self._announced[position]
            if not announced.links:
                self.discard(position)  # Sync will bring it.
                continue
            link = announced.links.pop(0)
            heapq.heappush(self._due, (now + 0.1 + min(3 * link.round_trip_s, 2.0), position))
            self._find_the_next()
            yield link, position, announced.energy

    def _find_the_next(self) -> None:
        while self._due and self._due[0][1] not in self._announced:
            heapq.heappop(self._due)
        self.due_at = self._due[0][0] if self._due else math.inf
