"""Hybrid search: the keyword ranking and the vector ranking, fused by reciprocal rank."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import islice, takewhile

from sayso.detect.language import is_english
from sayso.node import views
from sayso.node.memory.listing import Filter
from sayso.node.memory.reading import Reader
from sayso.store import catalog, keywords, kinds, labels, log, terms
from sayso.store.diff import Header
from sayso.store.nearest import VectorIndex
from sayso.store.vectors import Vector

RANK_DAMPING = 60
DEPTH = 50  # The rankings are fused this many places at a time, so that a later page never reorders an earlier one.
ACROSS_LANGUAGES = 10  # How many of the nearest cells have their language looked at.
MIN_SIMILARITY = 0.2  # Some cell is always nearest. Below this it is left out of a fused search.


def search(
    reader: Reader,
    index: VectorIndex,
    words: str | None,
    vector: Vector | None,
    wanted: Filter,
    limit: int,
    offset: int = 0,
    *,
    multilingual: bool = False,
) -> list[views.Hit]:
    txn, pool, depth = reader.txn, _Pool(reader, wanted), offset + limit
    namespaces = None if wanted.namespace is None else catalog.namespace_numbers(txn, wanted.namespace)
    rows = labels.rows_with(txn, wanted.labels)
    if words is not None:
        depth = -(-depth // DEPTH) * DEPTH
    matching = () if words is None else keywords.ranked(txn, words, namespaces, rows)
    by_keyword = pool.distinct(((cell_id, 0.0) for cell_id in matching), depth)
    nearest: Iterable[tuple[bytes, float]] = () if vector is None else index.nearest(txn, vector, namespaces, rows=rows)
    if words is not None:
        nearest = takewhile(lambda near: near[1] >= MIN_SIMILARITY, nearest)
    by_vector = pool.distinct(nearest, depth)

    scores: dict[bytes, float] = {}
    for reach in range(DEPTH, depth + DEPTH, DEPTH):
        tops = [
            [each for each in enumerate(islice(ranking, reach)) if each[1] not in scores]
            for ranking in (by_keyword, by_vector)
        ]
        fused = _fuse(reader, words or "", *tops)
        if multilingual and words is not None:
            _make_up_for_language(reader, words, fused, *tops)
        scores |= {cell_id: fused[cell_id] for cell_id in sorted(fused, key=lambda cell_id: -fused[cell_id])}
    page = (pool.cells[cell_id] for cell_id in islice(scores, offset, offset + limit))
    return [
        views.Hit(
            **reader.fields(cell),
            score=round(scores[cell.id], 4),
            similarity=round(by_vector[cell.id], 3) if cell.id in by_vector else None,
        )
        for cell in list(reader.within_a_page(page))
    ]


def _fuse(
    reader: Reader, query: str, by_keyword: list[tuple[int, bytes]], by_vector: list[tuple[int, bytes]]
) -> dict[bytes, float]:
    scores: defaultdict[bytes, float] = defaultdict(float)
    for rank, cell_id in (*by_keyword, *by_vector):
        scores[cell_id] += RANK_DAMPING / (RANK_DAMPING + rank) / 2
    # An embedder can hardly tell `cache-01` from `cache-02`, so a cell with the query's very identifiers goes first.
    if by_keyword and (identifiers := terms.identifiers(query)):
        for _, cell_id in by_keyword:
            content = log.content(reader.txn, cell_id)
            if content and keywords.has_all(content, identifiers):
                scores[cell_id] += 1
    return scores


def _make_up_for_language(
    reader: Reader,
    query: str,
    scores: dict[bytes, float],
    by_keyword: list[tuple[int, bytes]],
    by_vector: list[tuple[int, bytes]],
) -> None:
    """No keyword can find a cell in another language than the query's, so its place by vector counts for both."""
    matched, in_english = {cell_id for _, cell_id in by_keyword}, is_english(query)
    for rank, cell_id in by_vector:
        content = log.content(reader.txn, cell_id) if rank < ACROSS_LANGUAGES and cell_id not in matched else None
        if content and is_english(content.text) != in_english:
            scores[cell_id] *= 2


class _Pool:
    """Live cells only, and one hit for words that several authors wrote: the earliest, which the others back."""

    def __init__(self, reader: Reader, wanted: Filter) -> None:
        self._wanted = wanted
        self._reader = reader
        self.cells: dict[bytes, Header[kinds.Cell]] = {}  # Those that are wanted.
        self._stands_for: dict[bytes, bytes | None] = {}

    def distinct(self, ranking: Iterable[tuple[bytes, float]], depth: int) -> dict[bytes, float]:
        kept: dict[bytes, float] = {}
        for cell_id, value in ranking:
            if cell_id not in self._stands_for:
                self._stands_for[cell_id] = self._earliest_twin(cell_id) if self._is_wanted(cell_id) else None
            if shown := self._stands_for[cell_id]:
                kept.setdefault(shown, value)
            if len(kept) == depth:
                break
        return kept

    def _earliest_twin(self, cell_id: bytes) -> bytes:
        txn, cell = self._reader.txn, self.cells[cell_id]
        content = log.content_of(txn, cell)
        assert content is not None
        if catalog.is_first_with_its_words(txn, cell, content):
            return cell_id
        twins = catalog.twins(txn, cell.payload.namespace, content)
        return next((twin for twin in twins if twin == cell_id or self._is_wanted(twin)), cell_id)

    def _is_wanted(self, cell_id: bytes) -> bool:
        cell = log.cell(self._reader.txn, cell_id)
        if wanted := self._wanted.passes(self._reader, cell) and self._reader.is_offered(cell):
            self.cells[cell_id] = cell
        return wanted
