"""The inverted index: for each term, the rows that have it. A cell's row is its place in the order of indexing.

A write appends its postings to one small chunk, and so dirties one page however many terms it has. Chunks are sorted
by term into a segment once it has all its rows. Segments are keyed in order, so that sorting one in costs the same at
any size of store.
"""

import struct
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from hashlib import blake2b
from itertools import pairwise, repeat
from typing import NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from sayso.store.tables import Table, Txn, add_number, get_number

SEGMENT_ROWS = 2048  # Higher reads fewer segments for each term of a query, and more postings that are unsorted.
CHUNK_ROWS = 8
DIGEST_BYTES = 8
FEW_CELLS = 4  # The work on so few is remembered, since simulated nodes all index the same cells at about one time.
MAX_CHUNK_BYTES = 32 * 1024  # Long cells are sorted in sooner, which bounds what a query reads.
TABLES = (Table.CELLS, Table.ROWS, Table.UNSORTED, Table.SEGMENTS, Table.PAST)
ROW_COUNTER = b"rows"  # In META.
TERM_COUNTER = b"terms"  # In META: the length of all cells together.

Rows = NDArray[np.uint32]

_POSTING = np.dtype([("row", "<u4"), ("namespace", "<u4"), ("count", "<u2"), ("length", "<u2")])
_UNSORTED = np.dtype([("term", "V8"), ("posting", f"V{_POSTING.itemsize}")])
_pack = struct.Struct("<QIIHH").pack  # One of _UNSORTED.


class Document(NamedTuple):
    position: bytes
    namespace_number: int
    words: bytes  # Their digests.
    labels: Sequence[str]  # Terms that do not count towards the cell's length.


def add(txn: Txn, documents: Sequence[Document]) -> None:
    first = add_number(txn, Table.META, ROW_COUNTER, len(documents)) - len(documents)
    add_number(txn, Table.META, TERM_COUNTER, sum(len(document.words) for document in documents) // DIGEST_BYTES)
    chunk = txn.get(Table.UNSORTED, _chunk(first)) or b""
    postings_of = _recent_postings if len(documents) <= FEW_CELLS else _postings_of
    for row, (position, namespace_number, words, labels) in enumerate(documents, first):
        txn.put(Table.ROWS, row.to_bytes(4), position)
        txn.put(Table.CELLS, position, row.to_bytes(4) + namespace_number.to_bytes(4))
        chunk += postings_of(row, namespace_number, words, tuple(labels))
        due = len(chunk) > MAX_CHUNK_BYTES or (row + 1) % SEGMENT_ROWS == 0
        if due or (row + 1) % CHUNK_ROWS == 0 or row + 1 == first + len(documents):
            txn.put(Table.UNSORTED, _chunk(row), chunk)
            chunk = b""
        if due:
            _sort_in(txn)


def digests(terms: Iterable[str]) -> bytes:
    return b"".join(map(_digest, terms))


def _postings_of(row: int, namespace_number: int, words: bytes, labels: Sequence[str]) -> bytes:
    length = min(len(words) // DIGEST_BYTES, 65535)
    terms = memoryview(words + digests(dict.fromkeys(labels))).cast("Q").tolist()
    counts = dict.fromkeys(terms, 1)
    if len(counts) < len(terms):
        counts = Counter(terms)
    capped = counts.values() if length < 65535 else (min(count, 65535) for count in counts.values())
    return b"".join(map(_pack, counts, repeat(row), repeat(namespace_number), capped, repeat(length)))


_recent_postings = lru_cache(maxsize=128)(_postings_of)


def remove(txn: Txn, document: Document, length: int | None = None) -> None:
    """`length` is the cell's, where the document does not have its words."""
    add_number(txn, Table.META, TERM_COUNTER, -(len(document.words) // DIGEST_BYTES if length is None else length))
    row = row_of(txn, document.position)
    assert row is not None
    txn.delete(Table.ROWS, row.to_bytes(4))
    txn.delete(Table.CELLS, document.position)
    _strike(txn, Table.UNSORTED, _chunk(row), _UNSORTED.itemsize, row)
    for term in set(np.frombuffer(document.words + digests(document.labels), "V8").tolist()):
        _strike(txn, Table.SEGMENTS, _segment(row) + term, _POSTING.itemsize, row)


def remove_unread(txn: Txn, position: bytes) -> None:
    """For a cell whose terms are not known, so every term of its segment is looked at."""
    row = row_of(txn, position)
    if row is None:
        return
    found = {key[4:]: np.frombuffer(some, _POSTING) for key, some in txn.scan(Table.SEGMENTS, _segment(row))}
    terms = [term for term, some in found.items() if row in some["row"]]
    held = np.concatenate([_unsorted(txn)["posting"].copy().view(_POSTING), *(found[term] for term in terms)])
    remove(txn, Document(position, 0, b"".join(terms), ()), int(held["length"][held["row"] == row].max(initial=0)))


def _sort_in(txn: Txn) -> None:
    unsorted = _unsorted(txn)
    segments = unsorted["posting"].copy().view(_POSTING)["row"] // SEGMENT_ROWS
    for number in sorted(set(segments.tolist())):
        _extend(txn, number.to_bytes(4), unsorted[segments == number])
    txn.clear(Table.UNSORTED)


def clear(txn: Txn) -> None:
    for table in TABLES:
        txn.clear(table)
    txn.delete(Table.META, ROW_COUNTER)
    txn.delete(Table.META, TERM_COUNTER)


def total_length(txn: Txn) -> int:
    return get_number(txn, Table.META, TERM_COUNTER)


def rows_used(txn: Txn) -> int:
    return get_number(txn, Table.META, ROW_COUNTER)


def row_of(txn: Txn, position: bytes) -> int | None:
    found = txn.get(Table.CELLS, position)
    return None if found is None else int.from_bytes(found[:4])


def position_at(txn: Txn, row: int) -> bytes:
    position = txn.get(Table.ROWS, row.to_bytes(4))
    assert position is not None
    return position


def find(txn: Txn, terms: Iterable[str]) -> Iterable[NDArray[np.void]]:
    """Each term's postings, in the order of their rows: `row`, `namespace`, `count` and `length`."""
    unsorted = _unsorted(txn)
    segments = [_segment(row) for row in range(0, rows_used(txn), SEGMENT_ROWS)]
    for term in map(_digest, terms):
        parts = list(filter(None, [txn.get(Table.SEGMENTS, segment + term) for segment in segments]))
        recent = unsorted["posting"][unsorted["term"].view("<u8") == int.from_bytes(term, "little")]
        yield np.frombuffer(b"".join([*parts, recent.tobytes()]), _POSTING)


def checksums(txn: Txn) -> dict[bytes, int]:
    """Of what `find` gives for each term's digest, which is the same whenever its postings were sorted in."""
    sums: dict[bytes, int] = {}
    last = _segment(rows_used(txn) % 2**32)
    for key, some in txn.scan(Table.SEGMENTS):
        if key[:4] <= last:
            sums[key[4:]] = crc32(some, sums.get(key[4:], 0))
    for _, chunk in txn.scan(Table.UNSORTED):
        for record in (chunk[at : at + _UNSORTED.itemsize] for at in range(0, len(chunk), _UNSORTED.itemsize)):
            sums[record[:8]] = crc32(record[8:], sums.get(record[:8], 0))
    return sums


def _unsorted(txn: Txn) -> NDArray[np.void]:
    joined = b"".join([chunk for _, chunk in txn.scan(Table.UNSORTED)])
    return np.frombuffer(joined, _UNSORTED, len(joined) // _UNSORTED.itemsize)


def _extend(txn: Txn, segment: bytes, unsorted: NDArray[np.void]) -> None:
    ordered = unsorted[np.argsort(unsorted["term"].view(">u8").astype(np.uint64), kind="stable")]
    terms, postings, size = ordered["term"].tobytes(), ordered["posting"].tobytes(), _POSTING.itemsize
    starts = np.flatnonzero(np.diff(np.frombuffer(terms, np.uint64))) + 1
    is_begun = txn.first(Table.SEGMENTS, segment) is not None
    for start, end in pairwise([0, *starts.tolist(), len(ordered)]):
        key = segment + terms[8 * start : 8 * start + 8]
        held = txn.get(Table.SEGMENTS, key) if is_begun else None
        txn.put_last(Table.SEGMENTS, key, (held or b"") + postings[size * start : size * end])


def _strike(txn: Txn, table: Table, key: bytes, size: int, row: int) -> None:
    """Each record of `size` bytes ends in a posting."""
    records = np.frombuffer(txn.get(table, key) or b"", "<u4").reshape(-1, size // 4)
    kept = records[records[:, -_POSTING.itemsize // 4] != row]
    if not len(kept):
        txn.delete(table, key)
    elif len(kept) < len(records):
        txn.put(table, key, kept.tobytes())


def _chunk(row: int) -> bytes:
    return (row // CHUNK_ROWS).to_bytes(4)


def _segment(row: int) -> bytes:
    return (row // SEGMENT_ROWS).to_bytes(4)


def digest(term: str) -> bytes:
    return blake2b(term.encode(errors="surrogatepass"), digest_size=DIGEST_BYTES).digest()


class TermCache(dict[str, bytes]):
    """A cache that is bounded in bytes, since a key may be as long as a cell."""

    def __init__(self, work_out: Callable[[str], bytes]) -> None:
        self._work_out = work_out

    def __missing__(self, key: str) -> bytes:
        value = self._work_out(key)
        if len(self) >= 65_536:
            self.clear()
        if len(key) <= 64:
            self[key] = value
        return value


_digest = TermCache(digest).__getitem__
