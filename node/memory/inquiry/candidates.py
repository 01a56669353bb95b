"""The cells that may bear on a question or a claim, whatever has become of them."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from sayso.detect import relevance
from sayso.detect.detector import Note
from sayso.detect.model_set import embed_notes
from sayso.node.memory import search
from sayso.node.memory.listing import Filter
from sayso.node.memory.reading import Reader
from sayso.node.memory.session import Session
from sayso.store import catalog, kinds, log, vectors
from sayso.store.diff import CellHeader
from sayso.store.nearest import VectorIndex
from sayso.store.vectors import Vector
from sayso.trust import disputes, rulings
from sayso.trust.disputes import Dispute

# How many texts are taken from the ranking. Each costs a call of a model.
MOST = {"current": 10, "outdated": 4, "gone": 5}
MAX_LATER = 8  # Texts that outdate one.


@dataclass(eq=False)
class Candidate:
    """The cells of one namespace, by any authors, that have the same words."""

    text: str
    cells: list[CellHeader]  # Earliest first.
    vectors: Vector | None

    def similarity(self, query: Vector | None) -> float | None:
        return None if self.vectors is None or query is None else float((self.vectors @ query).max())

    def note(self, author: str = "") -> Note:
        return Note(self.text, self.vectors, author)


class CandidatePool:
    """One candidate for each text, however it is reached."""

    def __init__(self, question: str, query: Vector | None) -> None:
        self.question = question
        self.query = query
        self.ranked: list[Candidate] = []
        self.by_cell: dict[bytes, Candidate] = {}

    def of(self, reader: Reader, cell_id: bytes) -> Candidate | None:
        txn = reader.txn
        cell = None if cell_id in self.by_cell else log.header(txn, cell_id, kinds.Cell)
        if cell and (content := log.content_of(txn, cell)):
            twins = {cell_id, *catalog.twins(txn, cell.payload.namespace, content, latest_too=True)}
            candidate = next((self.by_cell[twin] for twin in twins if twin in self.by_cell), None)
            candidate = candidate or Candidate(content.text, [], None)
            for twin in twins - self.by_cell.keys():
                self.by_cell[twin] = candidate
                candidate.cells += filter(reader.moment.has_come, [log.cell(txn, twin)])
                if candidate.vectors is None:
                    candidate.vectors = vectors.of(txn, twin)
            candidate.cells.sort(key=rulings.in_time)
        return self.by_cell.get(cell_id)

    def passage(self, candidate: Candidate) -> str:
        return relevance.passage(candidate.text, candidate.vectors, self.question, self.query)

    def opponents(self, reader: Reader, cells: Iterable[CellHeader]) -> Iterator[tuple[Candidate, Dispute]]:
        """The other sides of these cells' unsettled disputes, unless one side has outdated the other."""
        for cell in cells:
            for dispute in disputes.unsettled_over(reader.txn, cell.id, reader.now_us):
                other = log.cell(reader.txn, dispute.other_than(cell.id))
                decided = dispute.outdates and disputes.is_in_order(reader.txn, dispute)
                if not decided and (candidate := self.of(reader, other.id)):
                    yield candidate, dispute

    def updates_to(self, reader: Reader, cells: list[CellHeader]) -> list[Candidate]:
        """The texts that outdate these cells of one candidate. There are none if one of the cells is current."""
        if not cells or not all(map(reader.moment.outdated_by, reversed(cells))):
            return []
        later = (self.of(reader, other.id) for other, _ in reader.moment.outdated_by(max(cells, key=rulings.in_time)))
        return [each for each in dict.fromkeys(later) if each and cells[0] not in each.cells][:MAX_LATER]


async def gather(session: Session, text: str, namespace: str | None) -> CandidatePool:
    """A cell that the backlog has not reached is found by its keywords, and embedded here."""
    pool = CandidatePool(text, await session.embed_query(text))
    query = search.Query(text, pool.query, Filter(namespace), session.models.multilingual, inquiry=True)
    await session.view(lambda reader: _rank(reader, session.index, pool, query))
    await embed_missing(session, pool)
    return pool


async def embed_missing(session: Session, pool: CandidatePool) -> None:
    embedder = session.models.embedder
    bare = [each for each in dict.fromkeys(pool.by_cell.values()) if each.vectors is None]
    if embedder and bare and pool.query is not None:
        texts, width = [each.text for each in bare], len(pool.query)
        embedded = await session.run_model(lambda: embed_notes(embedder, texts, width))
        for candidate, rows in zip(bare, embedded, strict=True):
            candidate.vectors = rows


def _rank(reader: Reader, index: VectorIndex, pool: CandidatePool, query: search.Query) -> None:
    taken: Counter[str] = Counter()
    for cell, _, _ in search.ranked(reader, index, query, search.DEPTH):
        kind = "current" if reader.is_current(cell) else "outdated" if reader.is_offered(cell) else "gone"
        if taken[kind] < MOST[kind] and (candidate := pool.of(reader, cell.id)) and candidate not in pool.ranked:
            taken[kind] += 1
            pool.ranked.append(candidate)
        if taken["current"] == MOST["current"]:
            break
