"""Reading a ranking from the top, no further than is needed.

A bit for each row says that its cell is **past**: withdrawn or outdated. A ranking soon passes over those, so that a
fact's old versions cannot bury the current one.
"""

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from sayso.store import postings
from sayso.store.postings import SEGMENT_ROWS, Rows
from sayso.store.tables import Table, Txn

T = TypeVar("T")

FIRST_TAKE = 64
MAX_PAST = 8  # Past cells that a ranking gives before it turns to the current ones.


def descending(scores: NDArray[np.float32]) -> Iterator[tuple[int, float]]:
    """Each index with its score, sorting only those that are reached. Of equal scores the lower index comes first."""
    ceiling, take = np.inf, FIRST_TAKE
    while ceiling > -np.inf:
        floor = np.partition(scores, -take)[-take] if take < len(scores) else -np.inf
        band = np.flatnonzero((scores >= floor) & (scores < ceiling))
        band = band[np.argsort(-scores[band], kind="stable")]
        yield from zip(band.tolist(), scores[band].tolist(), strict=True)
        ceiling, take = floor, 4 * take


def mark_past(txn: Txn, position: bytes, *, past: bool) -> bool:
    """Returns whether that is a change."""
    if (row := postings.row_of(txn, position)) is None:
        return False
    key, bit = (row // SEGMENT_ROWS).to_bytes(4), 1 << row % SEGMENT_ROWS
    bits = int.from_bytes(txn.get(Table.PAST, key) or b"", "little")
    if bool(bits & bit) == past:
        return False
    if bits == bit:
        txn.delete(Table.PAST, key)
    else:
        txn.put(Table.PAST, key, (bits ^ bit).to_bytes(SEGMENT_ROWS // 8, "little"))
    return True


def current_rows(txn: Txn, rows: Rows | None) -> Rows:
    """These rows, or all, but for the past ones."""
    past = np.zeros(postings.rows_used(txn) + SEGMENT_ROWS, np.bool_)
    for key, bits in txn.scan(Table.PAST):
        start = int.from_bytes(key) * SEGMENT_ROWS
        past[start : start + SEGMENT_ROWS] = np.unpackbits(np.frombuffer(bits, np.uint8), bitorder="little")
    return np.flatnonzero(~past[:-SEGMENT_ROWS]).astype(np.uint32) if rows is None else rows[~past[rows]]


def thinned(
    ranking: Iterator[tuple[bytes, T]],
    of_the_current: Callable[[], Iterator[tuple[bytes, T]]],
    is_past: Callable[[bytes], bool],
    *,
    then_the_rest: bool = False,
) -> Iterator[tuple[bytes, T]]:
    """The ranking of cell ids, until `MAX_PAST` of them were past. From there on, only the current ones."""
    given, passed = set(), 0
    for each in ranking:
        yield each
        given.add(each[0])
        if (passed := passed + is_past(each[0])) == MAX_PAST:
            break
    else:
        return
    for each in of_the_current():
        if each[0] not in given and not is_past(each[0]):
            given.add(each[0])
            yield each
    if then_the_rest:
        yield from (each for each in ranking if each[0] not in given)
