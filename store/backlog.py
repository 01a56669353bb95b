"""The durable queue of cells that wait for the models: first to be embedded, then to be checked.

A cell joins it in the transaction that stores the cell, and leaves it in the one that stores the findings. So a crash
or a burst postpones a check, and never loses one.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

from sayso.store.tables import Table, Txn, add_number, get_number

QUEUES = (Table.UNEMBEDDED, Table.UNCHECKED)


class Priority(IntEnum):
    REEMBED = 0  # Already checked. It goes first, or newer cells would be checked against half an index.
    OWN = 1
    RECEIVED = 2
    AGAIN = 3  # Checked against every cell, where a first check looks only at those embedded before it.


@dataclass(frozen=True, slots=True)
class Ticket:
    key: bytes  # Priority, then the order of joining.
    cell_id: bytes

    @property
    def priority(self) -> Priority:
        return Priority(self.key[0])


def join(txn: Txn, queue: Table, cell_id: bytes, priority: Priority) -> None:
    leave(txn, cell_id)
    key = bytes([priority]) + add_number(txn, Table.META, b"tickets", 1).to_bytes(8)
    txn.put(queue, key, cell_id)
    txn.put(Table.PENDING, cell_id, key)


def embedded(txn: Txn, ticket: Ticket) -> None:
    if ticket.priority is Priority.REEMBED:
        leave(txn, ticket.cell_id)
    else:
        txn.delete(Table.UNEMBEDDED, ticket.key)
        txn.put(Table.UNCHECKED, ticket.key, ticket.cell_id)


def leave(txn: Txn, cell_id: bytes) -> None:
    if key := txn.get(Table.PENDING, cell_id):
        txn.delete(Table.PENDING, cell_id)
        for queue in QUEUES:
            txn.delete(queue, key)


def tickets(txn: Txn, queue: Table) -> Iterator[Ticket]:
    return (Ticket(key, cell_id) for key, cell_id in txn.scan(queue))


def is_current(txn: Txn, ticket: Ticket) -> bool:
    """False once the cell was forgotten, or queued afresh, while a model worked on it."""
    return txn.get(Table.PENDING, ticket.cell_id) == ticket.key


def priority_of(txn: Txn, cell_id: bytes) -> Priority | None:
    key = txn.get(Table.PENDING, cell_id)
    return None if key is None else Priority(key[0])


def awaits_check(txn: Txn, cell_id: bytes) -> bool:
    return priority_of(txn, cell_id) not in (None, Priority.REEMBED)


def mark(txn: Txn) -> int:
    """Stands for everything that has joined so far."""
    return get_number(txn, Table.META, b"tickets")


def cleared(txn: Txn, queue: Table, up_to_mark: int, priorities: tuple[Priority, ...] = tuple(Priority)) -> bool:
    heads = (next(txn.scan(queue, bytes([priority])), None) for priority in priorities)
    return all(head is None or int.from_bytes(head[0][1:]) > up_to_mark for head in heads)
