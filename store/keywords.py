"""BM25 over an inverted index that is written in the same transaction as the cell."""

import math
import struct
from collections import Counter
from collections.abc import Iterator, Sequence
from hashlib import blake2b
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from sayso.store import terms
from sayso.store.content import Content
from sayso.store.tables import Table, Txn, add_number, get_number

MAX_QUERY_TERMS = 64
MAX_POSTINGS = 50_000  # Of a term commoner than this, only the newest uses count. Higher makes such queries slower.

_K1, _B = 1.2, 0.75
_POSTING = struct.Struct(">IHH")
_ROW = np.dtype([("term", "V8"), ("row", ">u4"), ("namespace", ">u4"), ("count", ">u2"), ("length", ">u2")])


def add(txn: Txn, cell_id: bytes, namespace_number: int, content: Content) -> None:
    row = add_number(txn, Table.META, b"rows", 1).to_bytes(4)
    txn.put(Table.ROWS, row, cell_id)
    txn.put(Table.ROW_OF, cell_id, row)
    counts = _count_terms(content)
    length = counts.total()
    add_number(txn, Table.META, b"terms", length)
    for term, count in counts.items():
        txn.put(
            Table.POSTINGS, _digest(term) + row, _POSTING.pack(namespace_number, min(count, 65535), min(length, 65535))
        )


def remove(txn: Txn, cell_id: bytes, content: Content) -> None:
    row = txn.get(Table.ROW_OF, cell_id)
    assert row is not None
    txn.delete(Table.ROWS, row)
    txn.delete(Table.ROW_OF, cell_id)
    counts = _count_terms(content)
    add_number(txn, Table.META, b"terms", -counts.total())
    for term in counts:
        txn.delete(Table.POSTINGS, _digest(term) + row)


def clear(txn: Txn) -> None:
    for table in (Table.ROWS, Table.ROW_OF, Table.POSTINGS):
        txn.clear(table)
    txn.delete(Table.META, b"terms")


def ranked(txn: Txn, query: str, namespace_numbers: Sequence[int] | None) -> Iterator[bytes]:
    """The ids of the cells that share a term with the query, best first."""
    cells = txn.count(Table.ROWS)
    mean_length = max(1.0, get_number(txn, Table.META, b"terms") / max(1, cells))
    scores: NDArray[np.float32] = np.zeros(get_number(txn, Table.META, b"rows") + 1, np.float32)
    for term in islice(dict.fromkeys(terms.of_query(query)), MAX_QUERY_TERMS):
        rows = islice(txn.scan(Table.POSTINGS, _digest(term), reverse=True), MAX_POSTINGS)
        postings = np.frombuffer(b"".join(key + value for key, value in rows), _ROW)
        rarity = math.log(1 + (cells - len(postings) + 0.5) / (len(postings) + 0.5))
        if namespace_numbers is not None:
            postings = postings[np.isin(postings["namespace"], namespace_numbers)]
        count = postings["count"].astype(np.float32)
        damping = _K1 * (1 - _B + _B * postings["length"] / mean_length)
        scores[postings["row"]] += rarity * count * (_K1 + 1) / (count + damping)
    matched = np.flatnonzero(scores)
    for row in matched[np.argsort(-scores[matched], kind="stable")]:
        cell_id = txn.get(Table.ROWS, int(row).to_bytes(4))
        assert cell_id is not None
        yield cell_id


def searchable(content: Content) -> str:
    return " ".join([content.text, content.key or "", *content.tags])


def _count_terms(content: Content) -> Counter[str]:
    return Counter(terms.of_cell(searchable(content)))


def _digest(term: str) -> bytes:
    return blake2b(term.encode(), digest_size=8).digest()
