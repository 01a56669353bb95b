"""Which cell holds a key.

An author cannot withdraw another's cell, so several with one key may be live. The key is the latest one's, and is
vacant if that one was withdrawn. An older value comes back only if the later is ruled against or distrusted.
"""

from collections.abc import Iterator
from itertools import islice

from sayso.node.views import OVERRULED
from sayso.store import catalog, kinds, log
from sayso.store.diff import Header
from sayso.store.tables import Txn
from sayso.trust import mentions, standing
from sayso.trust.standing import Status

MAX_VERSIONS = 64  # Of one key, that a write looks through for its author's own.


def versions(txn: Txn, namespace: str, key: str) -> Iterator[Header[kinds.Cell]]:
    """Latest first."""
    return (log.cell(txn, cell_id) for cell_id in catalog.with_key(txn, namespace, key))


def holder(txn: Txn, namespace: str, key: str) -> Header[kinds.Cell] | None:
    """It may not be live. A cell that names another as superseded is the later of the two, whatever the clocks said."""

    def stands(cell: Header[kinds.Cell]) -> bool:
        return standing.load(txn, cell.id).status not in OVERRULED

    def is_followed(cell: Header[kinds.Cell]) -> bool:
        later = mentions.of(txn, cell.id, kinds.Cell)
        return any(stands(each) and (words := log.content(txn, each.id)) and words.key == key for each in later)

    return next((cell for cell in versions(txn, namespace, key) if stands(cell) and not is_followed(cell)), None)


def live_by(txn: Txn, author: str, namespace: str, key: str) -> list[Header[kinds.Cell]]:
    recent = islice(versions(txn, namespace, key), MAX_VERSIONS)
    return [cell for cell in recent if cell.author == author and standing.load(txn, cell.id).status is Status.LIVE]
