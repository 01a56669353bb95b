"""What follows when a sound copy of a diff has taken a damaged one's place."""

from typing import cast

from sayso.store import backlog, catalog, codec, kinds, vectors
from sayso.store.content import Content
from sayso.store.diff import Diff, Header
from sayso.store.tables import Table, Txn


def index_again(txn: Txn, diff: Diff) -> list[int]:
    """Its rows may be missing, or made from the damaged words. Returns the slot of any vector that was dropped."""
    cell, slot = cast("Header[kinds.Cell]", diff.header), vectors.slot_of(txn, diff.header.id)
    catalog.remove(txn, cell, Content(""))
    backlog.leave(txn, cell.position)
    vectors.remove(txn, cell.position)
    if diff.header.kind == kinds.Cell.kind and diff.body is not None:
        catalog.add(txn, [(cell, codec.unpack_body(diff.body))])
        backlog.join(txn, Table.UNEMBEDDED, cell.position, backlog.Priority.AGAIN)
    return [] if slot is None else [slot]
