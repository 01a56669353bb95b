"""Finding out which peers have a diff on disk.

An `ack` proves nothing, since a peer also acknowledges what it could not store. A fingerprint does: it covers only what
the peer has committed, so where it equals ours, the peer holds all that we hold. A summary has the fingerprint of
everything, and a sync question with a false one makes the peer give its own for any range.

Answers do not name their question, so a link carries one at a time, and sync and these take turns.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Collection, Container, Iterable, Iterator
from dataclasses import dataclass, field

from sayso.gossip.link import PeerLink
from sayso.gossip.sync import DiffSet
from sayso.gossip.wire import MAX_ASKED_RANGES, Range
from sayso.store.diff import POSITION_BYTES

# So many diffs are asked about singly. The rest go in as many ranges, where others' diffs in flight can spoil a proof.
SINGLY = MAX_ASKED_RANGES // 2
FIRST_PAUSE_S, LONGEST_PAUSE_S = 0.01, 0.5  # Before a peer that had nothing is asked again.
_FALSE_FINGERPRINT = bytes(16)


@dataclass(eq=False)
class Awaited:
    """Diffs that we hold, and the peers that have shown that they hold them all."""

    positions: Collection[bytes]
    on_holder: Callable[[], object] = lambda: None
    holders: set[bytes] = field(default_factory=set)  # By key, so two machines with one key count once.
    lacking: dict[bytes, set[bytes]] = field(default_factory=dict)


@dataclass(eq=False)
class _Inquiry:
    unproven: dict[bytes, None] = field(default_factory=dict)  # In the order in which they came.
    asked: list[bytes] = field(default_factory=list)  # Sorted. Empty unless a question is out.
    put_off: list[Range] = field(default_factory=list)  # Sync's question, until ours is answered.
    ask_at: float = 0.0
    resend_at: float = 0.0
    pause_s: float = FIRST_PAUSE_S


class Holders:
    def __init__(self, held: DiffSet) -> None:
        self.unsent: set[bytes] = set()  # Our own diffs that no peer has shown that it holds.
        self.inquiries: dict[PeerLink, _Inquiry] = {}
        self._held = held
        self._awaited: dict[Awaited, None] = {}
        self._by_position: dict[bytes, list[Awaited]] = {}

    def add(self, awaited: Awaited, links: Iterable[PeerLink]) -> None:
        self._awaited[awaited] = None
        for position in awaited.positions:
            self._by_position.setdefault(position, []).append(awaited)
        for link in links:
            self._inquire(link, awaited)

    def remove(self, awaited: Awaited) -> None:
        del self._awaited[awaited]
        for position in awaited.positions:
            self._by_position[position].remove(awaited)
            if not self._by_position[position]:
                del self._by_position[position]
                for inquiry in self.inquiries.values():
                    inquiry.unproven.pop(position, None)

    def ask_once(self, link: PeerLink, positions: Iterable[bytes]) -> None:
        """Unless someone awaits them, in which case the peer is asked until it has them."""
        inquiry = self.inquiries.setdefault(link, _Inquiry())
        inquiry.unproven.update(dict.fromkeys(positions))
        inquiry.ask_at = 0.0

    def on_linked(self, link: PeerLink) -> None:
        for awaited in self._awaited:
            self._inquire(link, awaited)

    def on_summary(self, link: PeerLink) -> None:
        inquiry = self.inquiries.get(link)
        if (self.unsent or inquiry) and link.summary and link.summary.fingerprint == self._held.fingerprint():
            self.unsent.clear()
            self._prove(link, list(inquiry.unproven) if inquiry else [])

    def expects(self, link: PeerLink) -> bool:
        return link in self.inquiries and bool(self.inquiries[link].asked)

    def on_answer(self, link: PeerLink, ranges: list[Range], now: float) -> list[bytes]:
        """Returns the diffs to send again. The peer's disk may have been full, or the link newer than they are."""
        inquiry = self.inquiries[link]
        asked, inquiry.asked = inquiry.asked, []
        link.our_question, inquiry.put_off = inquiry.put_off or link.our_question, []
        proven: list[bytes] = []
        end = 0  # It only advances, so ranges that overlap cost no more than others.
        for part in ranges:
            if part.fingerprint == self._held.fingerprint(part.low, part.high):
                start = bisect_left(asked, part.low, end)
                end = bisect_left(asked, part.high, start)
                proven += asked[start:end]
        self._prove(link, proven)
        inquiry.unproven = {position: None for position in inquiry.unproven if position in self._by_position}
        if proven:
            inquiry.ask_at, inquiry.pause_s = 0.0, FIRST_PAUSE_S
        if proven or now < inquiry.resend_at:
            return []
        inquiry.resend_at, inquiry.pause_s = now + inquiry.pause_s, min(2 * inquiry.pause_s, LONGEST_PAUSE_S)
        return [position for position in asked[:SINGLY] if position in inquiry.unproven]

    def ask(self, links: Container[int], syncs: Callable[[int], bool], now: float) -> Iterator[PeerLink]:
        """Words the questions that are due, and yields their links.

        Each is about diffs that have left already. A peer reads a frame only once the last is on its disk.
        """
        for link, inquiry in list(self.inquiries.items()):
            queued = link.pushes.waiting
            if not (link.id in links and (inquiry.unproven or inquiry.asked)):
                del self.inquiries[link]
            elif inquiry.asked or inquiry.ask_at > now or syncs(link.id):
                continue
            elif next(iter(inquiry.unproven)) not in queued:
                inquiry.asked = sorted(position for position in inquiry.unproven if position not in queued)
                inquiry.ask_at = now + inquiry.pause_s
                link.our_question = _question(inquiry.asked)
                yield link

    def make_way(self, link: PeerLink, question: list[Range]) -> None:
        """Sync's question goes now, or as soon as ours is answered."""
        if self.expects(link):
            self.inquiries[link].put_off = question
        else:
            link.our_question = question

    def due_at(self, now: float) -> float:
        """A question that is overdue waits for a frame, and needs no timer."""
        waiting = (each.ask_at for each in self.inquiries.values() if not each.asked and each.ask_at > now)
        return min(waiting, default=math.inf)

    def _inquire(self, link: PeerLink, awaited: Awaited) -> None:
        if link.key not in awaited.holders:
            self.ask_once(link, sorted(awaited.lacking.setdefault(link.key, set(awaited.positions))))
            self.on_summary(link)

    def _prove(self, link: PeerLink, positions: list[bytes]) -> None:
        self.unsent.difference_update(positions)
        for position in positions:
            self.inquiries[link].unproven.pop(position, None)
            for awaited in self._by_position.get(position, ()):
                if lacking := awaited.lacking.get(link.key):
                    lacking.discard(position)
                    if not lacking:
                        awaited.holders.add(link.key)
                        awaited.on_holder()


def _question(positions: list[bytes]) -> list[Range]:
    rest = positions[SINGLY:]
    size = len(rest) // SINGLY + 1
    runs = [[each] for each in positions[:SINGLY]] + [rest[at : at + size] for at in range(0, len(rest), size)]
    return [Range(run[0], (int.from_bytes(run[-1]) + 1).to_bytes(POSITION_BYTES), _FALSE_FINGERPRINT) for run in runs]
