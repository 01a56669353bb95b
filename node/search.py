"""Hybrid search: the keyword ranking and the vector ranking, fused by reciprocal rank."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import takewhile

from sayso.node import views
from sayso.node.reading import Reader
from sayso.store import catalog, keywords, log, terms
from sayso.store.vectors import Vector, VectorIndex

RANK_DAMPING = 60
MIN_DEPTH = 50  # How far down each ranking is read. Deeper helps a cell that both rank moderately, and costs time.
MIN_SIMILARITY = 0.2  # Some cell is always nearest. Below this it has nothing to do with the query.


def search(
    reader: Reader, index: VectorIndex, query: str, vector: Vector | None, namespace: str | None, limit: int
) -> list[views.Hit]:
    txn = reader.txn
    namespaces = None if namespace is None else catalog.namespace_numbers(txn, namespace)
    depth = max(MIN_DEPTH, 2 * limit)
    pool = _Pool(reader)
    by_keyword = pool.distinct(((cell_id, 0.0) for cell_id in keywords.ranked(txn, query, namespaces)), depth)
    nearest = () if vector is None else index.nearest(txn, vector, namespaces)
    by_vector = pool.distinct(takewhile(lambda near: near[1] >= MIN_SIMILARITY, nearest), depth)

    scores: defaultdict[bytes, float] = defaultdict(float)
    for ranking in (by_keyword, by_vector):
        for rank, cell_id in enumerate(ranking):
            scores[cell_id] += RANK_DAMPING / (RANK_DAMPING + rank) / 2
    # An embedder can hardly tell `cache-01` from `cache-02`, so a cell with the query's very identifiers goes first.
    if identifiers := terms.identifiers(query):
        for cell_id in by_keyword:
            content = log.content(txn, cell_id)
            if content and identifiers <= set(terms.of_cell(keywords.searchable(content))):
                scores[cell_id] += 1
    return [
        views.Hit(
            **reader.fields(log.cell(txn, cell_id)),
            score=round(scores[cell_id], 4),
            similarity=round(by_vector[cell_id], 3) if cell_id in by_vector else None,
        )
        for cell_id in sorted(scores, key=lambda cell_id: -scores[cell_id])[:limit]
    ]


class _Pool:
    """Live cells only, and one hit for words that several authors wrote: the earliest, which the others back."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._stands_for: dict[bytes, bytes | None] = {}

    def distinct(self, ranking: Iterable[tuple[bytes, float]], depth: int) -> dict[bytes, float]:
        kept: dict[bytes, float] = {}
        for cell_id, value in ranking:
            if cell_id not in self._stands_for:
                self._stands_for[cell_id] = self._earliest_twin(cell_id) if self._is_live(cell_id) else None
            if shown := self._stands_for[cell_id]:
                kept.setdefault(shown, value)
            if len(kept) == depth:
                break
        return kept

    def _earliest_twin(self, cell_id: bytes) -> bytes:
        txn = self._reader.txn
        content = log.content(txn, cell_id)
        assert content is not None
        twins = catalog.twins(txn, log.cell(txn, cell_id).payload.namespace, content)
        return next(filter(self._is_live, twins), cell_id)

    def _is_live(self, cell_id: bytes) -> bool:
        return self._reader.is_offered(log.cell(self._reader.txn, cell_id))
