"""What follows when a sound copy of a diff has taken a damaged one's place."""

from typing import cast

from sayso.store import backlog, catalog, codec, kinds, vectors
from sayso.store.content import Content
from sayso.store.diff import Diff, Header
from sayso.store.tables import Table, Txn
from sayso.trust import derive


def index_again(txn: Txn, diff: Diff) -> range:
    """Its rows may be missing, or made from the damaged words. Returns the slots of the vectors that it dropped."""
    cell = cast("Header[kinds.Cell]", diff.header)
    catalog.remove(txn, cell, Content(""))
    backlog.leave(txn, cell.position)
    slots = vectors.remove(txn, cell.position)
    if diff.header.kind == kinds.Cell.kind and diff.body is not None:
        catalog.add(txn, [(cell, codec.unpack_body(diff.body))])
        derive.mark_the_past(txn, [cell.id])
        backlog.join(txn, Table.UNEMBEDDED, cell.position, backlog.Priority.AGAIN)
    return slots
