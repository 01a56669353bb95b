"""The set of diffs that a node holds. It only grows, though a body may be erased."""

from collections.abc import Iterator
from typing import TypeVar, cast

from sayso.store import codec, remnants
from sayso.store.content import Content
from sayso.store.diff import AnyHeader, Diff, Header, id_at
from sayso.store.keys import SIGNATURE_BYTES
from sayso.store.kinds import Cell, Payload
from sayso.store.tables import Table, Txn

P = TypeVar("P", bound=Payload)


def append(txn: Txn, diff: Diff) -> None:
    txn.put(Table.HEADERS, diff.header.id, diff.signature + diff.header.raw)
    txn.put(Table.ORDER, diff.header.position)
    if diff.body is not None:
        txn.put(Table.BODIES, diff.header.position, diff.body)


def erase_body(txn: Txn, header: AnyHeader) -> None:
    txn.delete(Table.BODIES, header.position)
    remnants.note(txn)


def holds(txn: Txn, diff_id: bytes) -> bool:
    return txn.get(Table.HEADERS, diff_id) is not None


def load(txn: Txn, diff_id: bytes) -> Diff | None:
    stored = txn.get(Table.HEADERS, diff_id)
    if stored is None:
        return None
    found = codec.stored_header(stored[SIGNATURE_BYTES:])
    return Diff(found, stored[:SIGNATURE_BYTES], txn.get(Table.BODIES, found.position))


def any_header(txn: Txn, diff_id: bytes) -> AnyHeader | None:
    stored = txn.get(Table.HEADERS, diff_id)
    return None if stored is None else codec.stored_header(stored[SIGNATURE_BYTES:])


def header(txn: Txn, diff_id: bytes, kind: type[P]) -> Header[P] | None:
    """None also when the id names a diff of another kind, as a peer's diff is free to do."""
    found = any_header(txn, diff_id)
    return cast("Header[P]", found) if found is not None and found.kind == kind.kind else None


def cell(txn: Txn, cell_id: bytes) -> Header[Cell]:
    """The header of a cell that one of our own tables names."""
    found = header(txn, cell_id, Cell)
    assert found is not None
    return found


def place(txn: Txn, some_id: bytes) -> bytes:
    """A diff's position, or any other id as it is. Under such keys a batch dirties a few pages, and not one a row."""
    stored = txn.get(Table.HEADERS, some_id)
    return some_id if stored is None else codec.stored_header(stored[SIGNATURE_BYTES:]).position


def content(txn: Txn, diff_id: bytes) -> Content | None:
    return content_at(txn, place(txn, diff_id))


def content_at(txn: Txn, position: bytes) -> Content | None:
    body = txn.get(Table.BODIES, position)
    return None if body is None else codec.unpack_body(body)


def positions(txn: Txn) -> Iterator[bytes]:
    return (position for position, _ in txn.scan(Table.ORDER))


def headers(txn: Txn) -> Iterator[AnyHeader]:
    """Every header, earliest first."""
    for position in positions(txn):
        found = any_header(txn, id_at(position))
        assert found is not None
        yield found
