"""Which cell holds a key.

An author cannot withdraw another's cell, so several with one key may be live. The key is the latest one's, and is
vacant if that one was withdrawn. The others have **lost the key**, and regain it only if those after it are ruled
against or distrusted. Keys are in bodies, so this is worked out when reading.
"""

from collections.abc import Iterator
from itertools import islice

from sayso.store import catalog, kinds, log
from sayso.store.diff import CellHeader, Content
from sayso.store.tables import Table, Txn
from sayso.trust import mentions, rules, standing
from sayso.trust.standing import Status

MAX_VERSIONS = 64  # Of one key, that a write looks through for its author's own.
OVERRULED = (Status.DISTRUSTED, Status.WRONG, Status.ARCHIVED)


def versions(txn: Txn, namespace: str, key: str) -> Iterator[CellHeader]:
    """Latest first."""
    return (log.cell(txn, cell_id) for cell_id in catalog.with_key(txn, namespace, key))


def holder(txn: Txn, namespace: str, key: str) -> CellHeader | None:
    """It may not be live."""
    return next(contenders(txn, namespace, key), None)


def contenders(txn: Txn, namespace: str, key: str) -> Iterator[CellHeader]:
    """The holder, and then those that would hold the key in its absence."""
    return (cell for cell in versions(txn, namespace, key) if _stands(txn, cell) and not _was_displaced(txn, cell, key))


def has_lost_its_key(txn: Txn, cell: CellHeader, content: Content | None = None) -> bool:
    """Not if it says just what the holder does. A cell with no key has its id for one, as LangGraph sees it."""
    content = content or log.content_of(txn, cell)
    if content is None or content.key is None:
        return txn.first(Table.MENTIONS, cell.id) is not None and _was_displaced(txn, cell, cell.id.hex())
    held_by = holder(txn, cell.payload.namespace, content.key)
    if held_by is None or held_by.id == cell.id:
        return held_by is None
    held = log.content_of(txn, held_by)
    return not (
        held
        and (held.text, held.value) == (content.text, content.value)
        and (held_by.payload.consent, held_by.payload.expires_us) == (cell.payload.consent, cell.payload.expires_us)
        and standing.load(txn, held_by.id).status is Status.LIVE
    )


def is_left_behind(txn: Txn, cell: CellHeader, now_us: int) -> bool:
    """Of a cell that has lost its key: whether nothing live has its key, as after a delete."""
    content = log.content_of(txn, cell)
    held_by = holder(txn, cell.payload.namespace, content.key if content and content.key is not None else cell.id.hex())
    return held_by is None or not standing.is_live(txn, held_by, now_us)


def live_by(txn: Txn, author: str, namespace: str, key: str) -> list[CellHeader]:
    recent = islice(versions(txn, namespace, key), MAX_VERSIONS)
    return [cell for cell in recent if cell.author == author and standing.load(txn, cell.id).status is Status.LIVE]


def _stands(txn: Txn, cell: CellHeader) -> bool:
    return standing.load(txn, cell.id).status not in OVERRULED


def _was_displaced(txn: Txn, cell: CellHeader, key: str) -> bool:
    """A cell that names another as superseded is the later of the two, whatever the clocks said."""
    later = (each for each in mentions.of(txn, cell.id, kinds.Cell) if _stands(txn, each))
    return any((words := log.content(txn, each.id)) and words.key == key for each in later) or any(
        map(rules.load(txn).counts, mentions.of(txn, cell.id, kinds.Vacated))
    )
