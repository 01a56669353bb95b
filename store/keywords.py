"""Cells as terms of the inverted index, which is written in the same transaction as the cell.

A cell's words are ranked by BM25. Its author, type, tags and metadata are **labels**, so that a filter need not read
every cell. Labels only thin the cells out: whatever passes a filter has its labels, and the caller tests what is left.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice

import numpy as np

from sayso.store import postings, ranking, terms
from sayso.store.diff import CellHeader, Content, from_json, id_at
from sayso.store.postings import Rows
from sayso.store.tables import Table, Txn

MAX_QUERY_TERMS = 64
_K1, _B = 1.2, 0.75
_of_token = postings.TermCache(lambda token: b"".join(map(postings.digest, terms.of_token(token)))).__getitem__


def ranked(
    txn: Txn, query: str, namespace_numbers: Sequence[int] | None, rows: Rows | None = None
) -> Iterator[tuple[bytes, float]]:
    """The ids of the cells that share a term with the query, best first; with `rows`, only of those.

    Each comes with its score as a share of that of a cell of usual length with every term once.
    """
    cells = txn.count(Table.ROWS)
    mean_length = max(1.0, postings.total_length(txn) / max(1, cells))
    scores = np.zeros(postings.rows_used(txn), np.float32)
    whole = 0.0
    for found in postings.find(txn, islice(dict.fromkeys(terms.of_query(query)), MAX_QUERY_TERMS)):
        rarity = math.log(1 + (cells - len(found) + 0.5) / (len(found) + 0.5))
        whole += rarity
        if namespace_numbers is not None:
            found = found[np.isin(found["namespace"], namespace_numbers)]
        count, length = found["count"].astype(np.float32), found["length"].astype(np.float32)
        scores[found["row"]] += rarity * (_K1 + 1) * count / (count + _K1 * (1 - _B) + _K1 * _B / mean_length * length)
    matched = np.flatnonzero(scores > 0) if rows is None else rows[scores[rows] > 0]
    for index, score in ranking.descending(scores[matched]):
        yield id_at(postings.position_at(txn, int(matched[index]))), score / whole


def words_of(content: Content) -> bytes:
    """The digest of each term, in order."""
    text = searchable(content)
    return b"".join(map(_of_token, text.lower().split())) if text.isascii() else postings.digests(terms.of_cell(text))


def has_all(content: Content, wanted: Iterable[str]) -> bool:
    return set(memoryview(postings.digests(wanted)).cast("Q")) <= set(memoryview(words_of(content)).cast("Q"))


def searchable(content: Content) -> str:
    return " ".join([content.text, content.key or "", *content.tags])


def labels_of(cell: CellHeader, content: Content) -> list[str]:
    metadata = from_json(content.metadata) if content.metadata else {}
    return [f"\0by {cell.agent}", *labels_for(cell.author, cell.payload.type, content.tags, metadata)]


def labels_for(by: str | None, of_type: str | None, tags: Sequence[str], metadata: Mapping[str, object]) -> list[str]:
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
