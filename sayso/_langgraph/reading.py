"""LangGraph's reads. Each (namespace, key) is one item at most: the cell that holds the key, or has it as its id."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby, islice, takewhile

from langgraph.store.base import ListNamespacesOp, SearchItem, SearchOp

from sayso._client import Client
from sayso._langgraph import filters, items
from sayso._langgraph.labels import to_labels, to_path
from sayso._langgraph.text import NOT_INDEXED, clip
from sayso.node.memory.views import MAX_BATCH, Cell
from sayso.store import limits
from sayso.store.errors import Invalid, NotFound

MAX_PAGE = 400  # As many of the largest cells as one answer holds.

_ID = re.compile("[0-9a-f]{64}")

_Scored = tuple[Cell, float | None]


def find(client: Client, labels: tuple[str, ...], key: str) -> Cell | None:
    path = to_path(labels)
    if not _could_exist(path, key):
        return None
    with suppress(NotFound):
        return client.lookup(key, namespace=path)
    return note(client, path, key)


def note(client: Client, path: str, key: str) -> Cell | None:
    """The cell that was written without a key, and has this one as its id."""
    if _ID.fullmatch(key):
        with suppress(NotFound):
            cell = client.get(key)
            if (cell.namespace, cell.key, cell.status) == (path, None, "live") and cell.consent and not cell.key_taken:
                return cell
    return None


def search(client: Client, op: SearchOp) -> list[SearchItem]:
    _check_page(op.offset, op.limit)
    admits, root = filters.of_fields(op.filter or {}), to_path(op.namespace_prefix) or None
    if root and not _could_exist(root):
        return []
    wanted, query = op.offset + op.limit, clip((op.query or "").strip())
    found = _ranked(client, root, query, wanted) if query else ((cell, None) for cell in _newest(client, root, wanted))
    kept = (each for each in _once_each(found) if admits(items.value_of(each[0])))
    return [items.hit(cell, score) for cell, score in islice(kept, op.offset, wanted)]


def namespaces(client: Client, op: ListNamespacesOp) -> list[tuple[str, ...]]:
    _check_page(op.offset, op.limit)
    conditions = op.match_conditions or ()
    prefix = next((each.path for each in conditions if each.match_type == "prefix"), ())
    root = to_path(tuple(takewhile(lambda label: label != "*", prefix))) or None
    if root and not _could_exist(root):
        return []
    named = (to_labels(each.name) for each in client.namespaces(namespace=root))
    matched = sorted(labels for labels in named if all(filters.matches(each, labels) for each in conditions))
    groups = groupby(matched, lambda labels: labels[: op.max_depth])
    occupied = (shown for shown, group in groups if any(_has_an_item(client, to_path(labels)) for labels in group))
    return list(islice(occupied, op.offset, op.offset + op.limit))


def _has_an_item(client: Client, path: str) -> bool:
    """The node also lists a namespace whose live cells have all lost their keys to another author's delete."""
    return any(cell.namespace == path for cell in _newest(client, path, 1))


def _newest(client: Client, root: str | None, expected: int) -> Iterator[Cell]:
    before, size = None, min(expected, MAX_PAGE)
    while True:
        page = client.cells(namespace=root, latest=True, before=before, limit=size)
        yield from page
        if len(page) < size:
            return
        before, size = page[-1].id, min(8 * size, MAX_PAGE)


def _ranked(client: Client, root: str | None, query: str, expected: int) -> Iterator[_Scored]:
    """As in LangGraph's own stores, a query orders the items and leaves none out: the unrelated follow the hits."""
    offset, size, score = 0, expected, math.inf
    while (size := min(size, MAX_BATCH - offset)) > 0:
        page = client.search(query, namespace=root, latest=True, offset=offset, limit=size)
        for hit in (each for each in page if each.text != NOT_INDEXED):
            score = min(score, hit.score)  # The node fuses its rankings in blocks, and a new block may start higher.
            yield hit, score
        if len(page) < size:
            break
        offset, size = offset + size, 8 * size
    yield from ((cell, None if cell.text == NOT_INDEXED else 0.0) for cell in _newest(client, root, expected))


def _once_each(found: Iterator[_Scored]) -> Iterator[_Scored]:
    """Pages are separate reads, between which a key may pass to another cell."""
    seen: set[tuple[str, str | None, str | None]] = set()
    for cell, score in found:
        place = cell.namespace, cell.key, cell.id if cell.key is None else None
        if place not in seen:
            seen.add(place)
            yield cell, score


def _could_exist(path: str, key: str = "") -> bool:
    try:
        limits.check_namespace(path)
        limits.check_size("the key", key, limits.MAX_KEY_BYTES)
    except Invalid:
        return False
    return True


def _check_page(offset: int, limit: int) -> None:
    if offset < 0 or limit < 0:
        raise Invalid(f"the offset and the limit must be 0 or more, not {offset} and {limit}")
