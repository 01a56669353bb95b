"""Which diffs speak of a cell, or of a pair of cells.

A mention is indexed whether or not the cell has arrived, which is how a diff that comes early waits and then counts.
"""

from collections.abc import Iterator
from hashlib import sha256
from typing import NamedTuple, TypeVar

from sayso.store import kinds, log
from sayso.store.diff import AnyHeader, Header
from sayso.store.tables import Table, Txn, first_key

P = TypeVar("P", bound=kinds.Payload)


class Pair(NamedTuple):
    """Two cell ids in byte order, so that a pair is one thing whichever way round it is named."""

    low: bytes
    high: bytes

    @classmethod
    def of(cls, one: bytes, other: bytes) -> "Pair":
        return cls(min(one, other), max(one, other))

    @property
    def dispute_id(self) -> bytes:
        return sha256(b"dispute" + self.low + self.high).digest()


def subject(payload: kinds.Payload | None) -> Pair | list[bytes]:
    """The disputed pair, or the cells, that a diff speaks of."""
    match payload:
        case kinds.Contradiction() | kinds.Opinion() | kinds.Ruling() if payload.new != payload.prior:
            return Pair.of(payload.new, payload.prior)
        case kinds.Confirmation(cell=one, by=bytes(other)) | kinds.Link(source=one, target=other):
            return [one, other]
        case kinds.Confirmation(cell=one) | kinds.Promoted(cell=one) | kinds.Tombstone(target=one):
            return [one]
        case kinds.Cell(supersedes=bytes(one)):
            return [one]
    return []


def record(txn: Txn, header: AnyHeader) -> Pair | list[bytes]:
    """Index a diff, and return its subject."""
    named = subject(header.payload)
    if isinstance(named, Pair):
        txn.put(Table.PAIRS, named.low + named.high)
        txn.put(Table.PAIRS, named.high + named.low)
    for subject_id in [named.dispute_id] if isinstance(named, Pair) else named:
        txn.put(Table.MENTIONS, subject_id + bytes([header.kind]) + header.id)
    return named


def of(txn: Txn, subject_id: bytes, kind: type[P]) -> list[Header[P]]:
    """The diffs of one kind that speak of a cell or a dispute, earliest first."""
    found = (log.header(txn, key[33:], kind) for key, _ in txn.scan(Table.MENTIONS, subject_id + bytes([kind.kind])))
    return sorted((header for header in found if header), key=lambda header: header.position)


def exist(txn: Txn, cell_id: bytes) -> bool:
    return first_key(txn, Table.MENTIONS, cell_id) is not None or first_key(txn, Table.PAIRS, cell_id) is not None


def pairs_of(txn: Txn, cell_id: bytes) -> Iterator[Pair]:
    return (Pair.of(cell_id, key[32:]) for key, _ in txn.scan(Table.PAIRS, cell_id))
