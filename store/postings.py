"""The inverted index: for each term, the rows that have it. A cell's row is its place in the order of indexing.

A write appends its postings to one small chunk, and so dirties one page however many terms it has. Chunks are sorted
by term into a segment once it has all its rows. Segments are keyed in order, so that sorting one in costs the same at
any size of store.
"""

import struct
from collections.abc import Iterable, Mapping
from functools import lru_cache
from hashlib import blake2b
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from sayso.store.tables import Table, Txn, add_number, get_number

SEGMENT_ROWS = 2048  # Higher reads fewer segments for each term of a query, and more postings that are unsorted.
CHUNK_ROWS = 8
MAX_CHUNK_BYTES = 32 * 1024  # Long cells are sorted in sooner, which bounds what a query reads.
TABLES = (Table.ROWS, Table.ROW_OF, Table.UNSORTED, Table.SEGMENTS)

Rows = NDArray[np.uint32]

_POSTING = np.dtype([("row", "<u4"), ("namespace", "<u4"), ("count", "<u2"), ("length", "<u2")])
_UNSORTED = np.dtype([("term", "V8"), ("posting", f"V{_POSTING.itemsize}")])
_pack = struct.Struct("<IIHH").pack


def add(txn: Txn, cell_id: bytes, namespace_number: int, counts: Mapping[str, int], length: int) -> None:
    row = add_number(txn, Table.META, b"rows", 1) - 1
    txn.put(Table.ROWS, row.to_bytes(4), cell_id)
    txn.put(Table.ROW_OF, cell_id, row.to_bytes(4))
    length = min(length, 65535)
    packed = {count: _pack(row, namespace_number, min(count, 65535), length) for count in set(counts.values())}
    key = (row // CHUNK_ROWS).to_bytes(4)
    chunk = b"".join([txn.get(Table.UNSORTED, key) or b"", *[_digest(term) + packed[n] for term, n in counts.items()]])
    txn.put(Table.UNSORTED, key, chunk)
    if len(chunk) > MAX_CHUNK_BYTES or (row + 1) % SEGMENT_ROWS == 0:
        _sort_in(txn, _segment(row))


def remove(txn: Txn, cell_id: bytes, terms: Iterable[str]) -> None:
    row = row_of(txn, cell_id)
    assert row is not None
    txn.delete(Table.ROWS, row.to_bytes(4))
    txn.delete(Table.ROW_OF, cell_id)
    _strike(txn, Table.UNSORTED, (row // CHUNK_ROWS).to_bytes(4), _UNSORTED.itemsize, row)
    for term in terms:
        _strike(txn, Table.SEGMENTS, _segment(row) + _digest(term), _POSTING.itemsize, row)


def clear(txn: Txn) -> None:
    for table in TABLES:
        txn.clear(table)
    txn.delete(Table.META, b"rows")


def rows_used(txn: Txn) -> int:
    return get_number(txn, Table.META, b"rows")


def row_of(txn: Txn, cell_id: bytes) -> int | None:
    row = txn.get(Table.ROW_OF, cell_id)
    return None if row is None else int.from_bytes(row)


def cell_at(txn: Txn, row: int) -> bytes:
    cell_id = txn.get(Table.ROWS, row.to_bytes(4))
    assert cell_id is not None
    return cell_id


def find(txn: Txn, terms: Iterable[str]) -> Iterable[NDArray[np.void]]:
    """Each term's postings, in the order of their rows: `row`, `namespace`, `count` and `length`."""
    unsorted = _unsorted(txn)
    segments = [_segment(row) for row in range(0, rows_used(txn), SEGMENT_ROWS)]
    for digest in map(_digest, terms):
        parts = list(filter(None, [txn.get(Table.SEGMENTS, segment + digest) for segment in segments]))
        recent = unsorted["posting"][unsorted["term"].view("<u8") == int.from_bytes(digest, "little")]
        yield np.frombuffer(b"".join([*parts, recent.tobytes()]), _POSTING)


def _unsorted(txn: Txn) -> NDArray[np.void]:
    return np.frombuffer(b"".join([chunk for _, chunk in txn.scan(Table.UNSORTED)]), _UNSORTED)


def _sort_in(txn: Txn, segment: bytes) -> None:
    unsorted = _unsorted(txn)
    ordered = unsorted[np.argsort(unsorted["term"].view(">u8").astype(np.uint64), kind="stable")]
    terms, postings, size = ordered["term"].tobytes(), ordered["posting"].tobytes(), _POSTING.itemsize
    starts = np.flatnonzero(np.diff(np.frombuffer(terms, np.uint64))) + 1
    for start, end in pairwise([0, *starts.tolist(), len(ordered)]):
        key = segment + terms[8 * start : 8 * start + 8]
        txn.put(Table.SEGMENTS, key, (txn.get(Table.SEGMENTS, key) or b"") + postings[size * start : size * end])
    txn.clear(Table.UNSORTED)


def _strike(txn: Txn, table: Table, key: bytes, size: int, row: int) -> None:
    """Each record of `size` bytes ends in a posting."""
    records = np.frombuffer(txn.get(table, key) or b"", "<u4").reshape(-1, size // 4)
    kept = records[records[:, -_POSTING.itemsize // 4] != row]
    if not len(kept):
        txn.delete(table, key)
    elif len(kept) < len(records):
        txn.put(table, key, kept.tobytes())


def _segment(row: int) -> bytes:
    return (row // SEGMENT_ROWS).to_bytes(4)


@lru_cache(maxsize=65_536)
def _digest(term: str) -> bytes:
    return blake2b(term.encode(errors="surrogatepass"), digest_size=8).digest()
