"""Answers peers that ask whether this node is through with some pairs: at once, and again as it gets further.

Receipts are not diffs. A node keeps none for others, since its backlog already says what it is through with.
"""

from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import IntEnum

from sayso.gossip.link import PeerLink
from sayso.gossip.wire import Receipt, Request
from sayso.node.core.context import Context
from sayso.node.core.peers import Peers
from sayso.node.memory import receipts
from sayso.store.tables import Txn

MAX_WAITING = 32_768  # Cells that one link's open requests name. Past this the oldest are dropped.
MAX_JUDGED = 32_768  # Pairs that this node remembers judging itself. Of older ones it says only that they are done.


class Progress(IntEnum):
    NOT_BEGUN = 0
    CHECKING = 1
    DONE = 2


@dataclass(eq=False, slots=True)
class _Open:
    link: PeerLink
    request: Request
    told: tuple[Progress, tuple[int, ...]] | None = None
    awaits: frozenset[bytes] = frozenset()  # The places at which there may be news.


class Receipts:
    def __init__(self, context: Context, peers: Peers, progress: Callable[[Txn, bytes, Request], Progress]) -> None:
        """`progress` says how far this node is with a request's pairs, under a ticket that it has not finished."""
        self._store = context.store
        self._peers = peers
        self._progress = progress
        self._by_link: dict[PeerLink, OrderedDict[_Open, None]] = {}
        self._cells: defaultdict[PeerLink, int] = defaultdict(int)
        self._by_place: dict[bytes, dict[_Open, None]] = {}
        self._judged: OrderedDict[int, None] = OrderedDict()

    def on_requests(self, link: PeerLink, requests: list[Request]) -> None:
        self._answer([_Open(link, request) for request in requests])
        while self._cells.get(link, 0) > MAX_WAITING:
            self._close(next(iter(self._by_link[link])))

    def on_progress(self, places: Iterable[bytes]) -> None:
        if woken := list({each: None for place in places for each in self._by_place.get(place, ())}):
            for each in woken:
                self._close(each)
            self._answer(woken)

    def on_judged(self, ticket_place: bytes, pairs: list[tuple[bytes, bytes]]) -> None:
        self._judged |= dict.fromkeys(_name(*pair) for pair in pairs)
        while len(self._judged) > MAX_JUDGED:
            self._judged.popitem(last=False)
        self.on_progress([ticket_place, *(later for later, _ in pairs)])

    def on_unlinked(self) -> None:
        for link in [link for link in self._by_link if link.id not in self._peers.gossip.mesh.links]:
            for each in list(self._by_link[link]):
                self._close(each)
            del self._by_link[link], self._cells[link]

    def _answer(self, asked: list[_Open]) -> None:
        answers: defaultdict[PeerLink, list[Receipt]] = defaultdict(list)
        with self._store.read() as txn:
            for each in asked:
                number, place, others = each.request.number, each.request.place, each.request.others
                progress, in_the_way = self._look(txn, each.request)
                judged = tuple(n for n, other in enumerate(others) if _name(place, other) in self._judged)
                if each.told != (progress, judged):
                    each.told = progress, judged
                    findings = receipts.findings(txn, place) if judged or progress is Progress.DONE else ()
                    unmet = receipts.unmet(txn, place, others) if progress is Progress.DONE else ()
                    answers[each.link].append(Receipt(number, progress, judged, findings, unmet))
                if progress is not Progress.DONE:
                    self._keep_open(each, frozenset((place, in_the_way)))
        self._peers.tell(answers)

    def _look(self, txn: Txn, request: Request) -> tuple[Progress, bytes]:
        """With the place of the first ticket that is in the way."""
        for place in receipts.deciding(txn, request.place, request.others):
            progress = Progress.DONE if receipts.is_through_with(txn, place) else self._progress(txn, place, request)
            if progress is not Progress.DONE:
                return progress, place
        return Progress.DONE, b""

    def _keep_open(self, each: _Open, awaits: frozenset[bytes]) -> None:
        each.awaits = awaits
        for place in awaits:
            self._by_place.setdefault(place, {})[each] = None
        self._by_link.setdefault(each.link, OrderedDict())[each] = None
        self._cells[each.link] += 1 + len(each.request.others)

    def _close(self, each: _Open) -> None:
        del self._by_link[each.link][each]
        self._cells[each.link] -= 1 + len(each.request.others)
        for place in each.awaits:
            del self._by_place[place][each]
            if not self._by_place[place]:
                del self._by_place[place]


def _name(place: bytes, other: bytes) -> int:
    return int.from_bytes(place[-8:] + other[-8:])
