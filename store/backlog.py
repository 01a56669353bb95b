"""The durable queue of work for the models: cells to embed and then check, and reported pairs to judge again.

Work joins it in the transaction that causes it, and leaves in the one that stores the findings. So a crash or a burst
postpones a check, and never loses one.

Within a priority there are lanes, which take turns. Each peer has one, so a member that floods delays only itself. A
node's own batches have one, so an import does not hold up a single write.

Work is named by its place: a cell's position, or a dispute's id. Marks remember what the queue cannot: the cells that
the models could not read, and the pairs that a sweep has put to them.
"""

from collections.abc import Container, Iterable, Iterator, Sequence
from enum import IntEnum
from itertools import islice
from typing import NamedTuple

from sayso.store.tables import Table, Txn, get_number

Queue = Table
QUEUES = TO_EMBED, TO_CHECK = Table.UNEMBEDDED, Table.UNCHECKED
HORIZON_ROUNDS = 64
SINGLY, IN_BULK, TAKEN_BACK = b"singly", b"in bulk", b"taken back"  # Lanes.


class Priority(IntEnum):
    REEMBED = 0  # Already checked. It goes first, or newer cells would be checked against half an index.
    OWN = 1
    RECEIVED = 2
    AGAIN = 3  # Checked against every cell, where a first check looks only at those embedded before it.
    RECHECK = 4  # As a first check, by better models than those that made that one.


_PRIORITIES = tuple(Priority)


class Ticket(NamedTuple):
    key: bytes
    place: bytes

    @property
    def subject(self) -> bytes:
        """The id of the cell, or of the dispute."""
        return self.place[-32:]

    @property
    def priority(self) -> Priority:
        return _PRIORITIES[self.key[0]]

    @property
    def lane(self) -> bytes:
        return self.key[10:]

    @property
    def may_be_shared(self) -> bool:
        """Not if this node has a reason to check it again, of which a peer may not know."""
        return self.priority is not Priority.AGAIN and self.lane != TAKEN_BACK


def join(txn: Txn, queue: Queue, place: bytes, priority: Priority, lane: bytes = b"") -> None:
    leave(txn, place)
    join_new(txn, queue, [place], priority, lane)


def join_new(txn: Txn, queue: Queue, places: Sequence[bytes], priority: Priority, lane: bytes) -> None:
    """For work that is in no queue."""
    rank = bytes([priority])
    latest, lane = get_number(txn, Table.LANES, rank), b"/" + lane
    turn = max(_round_in_service(txn, rank) or latest, get_number(txn, Table.LANES, rank + lane))
    for place in places:
        turn += 1
        key = rank + turn.to_bytes(8) + lane
        txn.put(queue, key, place)
        txn.put(Table.PENDING, place, key)
    txn.put(Table.LANES, rank + lane, turn.to_bytes(8))
    txn.put(Table.LANES, rank, max(turn, latest).to_bytes(8))


def embedded(txn: Txn, ticket: Ticket) -> None:
    if ticket.priority is Priority.REEMBED:
        leave(txn, ticket.place)
    else:
        txn.delete(Table.UNEMBEDDED, ticket.key)
        txn.put(Table.UNCHECKED, ticket.key, ticket.place)


def leave(txn: Txn, place: bytes) -> None:
    if key := _key_of(txn, place):
        txn.delete(Table.PENDING, place)
        for queue in QUEUES:
            txn.delete(queue, key)


def leave_to(txn: Txn, place: bytes, peers: Iterable[bytes]) -> None:
    """These peers say that they have done it."""
    leave(txn, place)
    for peer in peers:
        txn.put(Table.LEFT_TO, peer[:8] + place)


def take_back(txn: Txn, peer: bytes) -> None:
    for key, _ in list(txn.scan(Table.LEFT_TO, peer[:8])):
        txn.delete(Table.LEFT_TO, key)
        if not awaits_vector(txn, key[8:]) and priority_of(txn, key[8:]) is not Priority.AGAIN:
            join(txn, TO_CHECK, key[8:], Priority.RECEIVED, TAKEN_BACK)


def note_report(txn: Txn, peer: bytes, position: bytes, detector: str) -> None:
    if position > (txn.get(Table.REPORTERS, peer) or b""):
        txn.put(Table.REPORTERS, peer, position + detector.encode())


def has_reported_since(txn: Txn, peer: bytes, position: bytes, detector: str) -> bool:
    latest = txn.get(Table.REPORTERS, peer) or b""
    return latest[: len(position)] > position and latest[len(position) :] == detector.encode()


def tickets(txn: Txn, queue: Queue, priority: Priority | None = None) -> Iterator[Ticket]:
    return map(Ticket._make, txn.scan(queue, b"" if priority is None else bytes([priority])))


def holds(txn: Txn, queue: Queue, ticket: Ticket) -> bool:
    return txn.get(queue, ticket.key) is not None


def size(txn: Txn, queues: Iterable[Queue] = QUEUES) -> int:
    return sum(txn.count(queue) for queue in queues)


def count_up_to(txn: Txn, queue: Queue, priority: Priority, most: int) -> int:
    """The tickets of this priority, and those ahead of them."""
    return sum(key[0] <= priority for key, _ in islice(txn.scan(queue), most + 1))


def _key_of(txn: Txn, place: bytes) -> bytes | None:
    return txn.get(Table.PENDING, place)


def is_current(txn: Txn, ticket: Ticket) -> bool:
    """False once the cell was forgotten, or queued afresh, while a model worked on it."""
    return _key_of(txn, ticket.place) == ticket.key


def priority_of(txn: Txn, place: bytes) -> Priority | None:
    key = _key_of(txn, place)
    return None if key is None else _PRIORITIES[key[0]]


def awaits_vector(txn: Txn, position: bytes) -> bool:
    key = _key_of(txn, position)
    return bool(key and txn.get(TO_EMBED, key) == position)


def awaits_check(txn: Txn, position: bytes) -> bool:
    return priority_of(txn, position) not in (None, Priority.REEMBED, Priority.RECHECK)


def horizon(txn: Txn, priorities: Iterable[Priority] = _PRIORITIES[: Priority.RECHECK]) -> list[bytes]:
    """Stands for the work that is waiting now, but for rechecks. Of what peers sent, it has only each lane's front."""
    marks = []
    for priority in priorities:
        rank = bytes([priority])
        last = get_number(txn, Table.LANES, rank)
        if priority is Priority.RECEIVED:
            last = min(last, _round_in_service(txn, rank) + HORIZON_ROUNDS)
        marks.append(rank + (last + 1).to_bytes(8))
    return marks


def cleared(txn: Txn, queues: Iterable[Queue], up_to: list[bytes], but_for: Container[Ticket] = ()) -> bool:
    def first_waiting(queue: Queue, rank: bytes) -> bytes | None:
        return next((key for key, place in txn.scan(queue, rank) if Ticket(key, place) not in but_for), None)

    return all((first_waiting(queue, mark[:1]) or mark) >= mark for queue in queues for mark in up_to)


def mark_unreadable(txn: Txn, cell_id: bytes) -> None:
    txn.put(Table.UNREADABLE, cell_id)


def mark_readable(txn: Txn, cell_id: bytes) -> None:
    txn.delete(Table.UNREADABLE, cell_id)


def unreadable(txn: Txn) -> Iterator[bytes]:
    return (cell_id for cell_id, _ in txn.scan(Table.UNREADABLE))


def is_unreadable(txn: Txn, cell_id: bytes) -> bool:
    return txn.get(Table.UNREADABLE, cell_id) is not None


def mark_judged(txn: Txn, pair_id: bytes) -> None:
    txn.put(Table.JUDGED, pair_id)


def is_judged(txn: Txn, pair_id: bytes) -> bool:
    return txn.get(Table.JUDGED, pair_id) is not None


def clear_judged(txn: Txn) -> None:
    txn.clear(Table.JUDGED)


def _round_in_service(txn: Txn, rank: bytes) -> int:
    heads = (txn.first(queue, rank) for queue in QUEUES)
    return min((int.from_bytes(head[1:9]) for head in heads if head), default=0)
