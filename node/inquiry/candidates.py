"""The cells that may bear on a question or a claim, whatever has become of them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice, takewhile

from sayso.detect.detector import Note
from sayso.node import models
from sayso.node.backend import Session
from sayso.node.memory.reading import Reader
from sayso.node.memory.search import MIN_SIMILARITY, RANK_DAMPING
from sayso.store import catalog, keywords, kinds, log, vectors
from sayso.store.diff import Header
from sayso.store.nearest import VectorIndex
from sayso.store.vectors import Vector
from sayso.trust import disputes

# How far each ranking is read. Withdrawn cells have a quota of their own, so that they cannot crowd out live ones.
LIVE_DEPTH = 16
WITHDRAWN_DEPTH = 6
MAX_SCANNED = 2048


@dataclass(eq=False)
class Candidate:
    """The cells of one namespace, by any authors, that have the same words."""

    text: str
    cells: list[Header[kinds.Cell]]  # Earliest first.
    vectors: Vector | None

    @property
    def position(self) -> bytes:
        return self.cells[0].position

    def similarity(self, query: Vector | None) -> float | None:
        return None if self.vectors is None or query is None else float((self.vectors @ query).max())

    def note(self, author: str = "") -> Note:
        return Note(self.text, self.vectors, author)


class Pool:
    """One candidate for each text, however it is reached."""

    def __init__(self, query: Vector | None) -> None:
        self.query = query
        self.ranked: list[Candidate] = []
        self.by_cell: dict[bytes, Candidate] = {}

    def of(self, reader: Reader, cell_id: bytes) -> Candidate | None:
        txn = reader.txn
        if cell_id not in self.by_cell and (content := log.content(txn, cell_id)):
            twins = {cell_id, *catalog.twins(txn, log.cell(txn, cell_id).payload.namespace, content)}
            candidate = next((self.by_cell[twin] for twin in twins if twin in self.by_cell), None)
            candidate = candidate or Candidate(content.text, [], None)
            for twin in twins - self.by_cell.keys():
                self.by_cell[twin] = candidate
                candidate.cells.append(log.cell(txn, twin))
                if candidate.vectors is None:
                    candidate.vectors = vectors.of(txn, twin)
            candidate.cells.sort(key=lambda cell: cell.position)
        return self.by_cell.get(cell_id)

    def opponents(
        self, reader: Reader, cells: Iterable[Header[kinds.Cell]]
    ) -> Iterator[tuple[Candidate, disputes.Dispute]]:
        for cell in cells:
            for dispute in disputes.unsettled_over(reader.txn, cell.id, reader.now_us):
                if other := self.of(reader, dispute.other_than(cell.id)):
                    yield other, dispute


async def gather(session: Session, text: str, namespace: str | None) -> Pool:
    """A cell that the backlog has not reached is found by its keywords, and embedded here."""
    backend = session.backend
    pool = Pool(await backend.embed_query(text))
    await session.view(lambda reader: _rank(reader, backend.index, pool, text, namespace))
    await embed_the_rest(session, pool)
    return pool


async def embed_the_rest(session: Session, pool: Pool) -> None:
    embedder = session.backend.models.embedder
    bare = [each for each in dict.fromkeys(pool.by_cell.values()) if each.vectors is None]
    if embedder and bare and pool.query is not None:
        texts, width = [each.text for each in bare], len(pool.query)
        embedded = await session.think(lambda: models.embed_notes(embedder, texts, width))
        for candidate, rows in zip(bare, embedded, strict=True):
            candidate.vectors = rows


def _rank(reader: Reader, index: VectorIndex, pool: Pool, text: str, namespace: str | None) -> None:
    txn = reader.txn
    namespaces = None if namespace is None else catalog.namespace_numbers(txn, namespace)
    nearest = () if pool.query is None else index.nearest(txn, pool.query, namespaces)
    by_vector = (cell_id for cell_id, _ in takewhile(lambda near: near[1] >= MIN_SIMILARITY, nearest))
    scores: defaultdict[Candidate, float] = defaultdict(float)
    for ranking in (by_vector, keywords.ranked(txn, text, namespaces)):
        for rank, candidate in enumerate(_best(reader, pool, ranking)):
            scores[candidate] += 1 / (RANK_DAMPING + rank)
    pool.ranked = sorted(scores, key=lambda candidate: -scores[candidate])


def _best(reader: Reader, pool: Pool, ranking: Iterable[bytes]) -> Iterable[Candidate]:
    live: dict[Candidate, None] = {}
    taken: dict[Candidate, None] = {}
    for cell_id in islice(ranking, MAX_SCANNED):
        cell = log.cell(reader.txn, cell_id)
        if not reader.access.may_find(cell):
            continue
        offered = reader.is_offered(cell)
        if (offered or len(taken) - len(live) < WITHDRAWN_DEPTH) and (candidate := pool.of(reader, cell_id)):
            taken[candidate] = None
            live |= {candidate: None} if offered else {}
        if len(live) == LIVE_DEPTH:
            break
    return taken
