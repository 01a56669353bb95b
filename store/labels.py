"""A cell's author, type, tags and metadata as terms of the inverted index, so that a filter need not read every cell.

Labels only thin the cells out: whatever passes a filter has its labels, and the caller still tests what is left.
"""

import json
from collections.abc import Mapping, Sequence

import numpy as np

from sayso.store import postings
from sayso.store.content import Content
from sayso.store.diff import CellHeader
from sayso.store.postings import Rows
from sayso.store.tables import Txn


def of_cell(cell: CellHeader, content: Content) -> list[str]:
    metadata = json.loads(content.metadata) if content.metadata else {}
    return [f"\0by {cell.agent}", *of_filter(cell.author, cell.payload.type, content.tags, metadata)]


def of_filter(by: str | None, of_type: str | None, tags: Sequence[str], metadata: Mapping[str, object]) -> list[str]:
    """`by` is an author or an agent. No word starts with a NUL."""
    labels = [] if by is None else [f"\0by {_spelt(by)}"]
    if of_type is not None:
        labels.append(f"\0type {_spelt(of_type)}")
    if tags:
        labels += [f"\0tag {_spelt(tag)}" for tag in tags]
    if metadata:
        labels += [f"\0metadata {_spelt(name)} {_spelt(value)}" for name, value in metadata.items()]
    return labels


def rows_with(txn: Txn, labels: Sequence[str]) -> Rows | None:
    """In order. None, for no labels, stands for every row."""
    rows: Rows | None = None
    for found in postings.find(txn, labels) if labels else ():
        rows = found["row"] if rows is None else np.intersect1d(rows, found["row"], assume_unique=True)
    return rows


def _spelt(value: object) -> str:
    """Alike for values that are equal, as 1 and 1.0 are, or a string and the enum that stands for it."""
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, float) and not value.is_integer():
        return float.__repr__(value)
    return hex(int(value)) if isinstance(value, int | float) else ""
