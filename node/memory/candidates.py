"""What `ask` and `check` share: the cells that may bear on a question or a claim, and the updates among them.

The backlog misses an update if the two cells are too unlike to be compared, or the judge was unsure. A question brings
them together, and then it is enough that the judge leans to an update and the reader agrees.
"""

from collections import Counter
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from sayso.detect import relevance
from sayso.detect.detector import Note
from sayso.detect.model_set import Models, embed_notes
from sayso.node.memory import search
from sayso.node.memory.reading import Reader
from sayso.node.memory.search import Filter
from sayso.node.memory.session import Session
from sayso.store import catalog, kinds, log, vectors
from sayso.store.diff import CellHeader
from sayso.store.nearest import VectorIndex
from sayso.store.vectors import Vector
from sayso.trust import disputes, rulings, twins, updates
from sayso.trust.disputes import Dispute
from sayso.trust.rulings import Sides

# How many texts are taken from the ranking. Each costs a call of a model.
MAX_TAKEN = {"current": 10, "outdated": 4, "gone": 5}
MAX_LATER = 8  # Texts that outdate one.
MAX_POSSIBLE_UPDATES = 5  # Later hits that one cell is compared with.
AGREES = 0.5  # The reader's score, from which it agrees that the later cell changes the answer.
FAINT = 0.1  # The judge scores two hobbies, which can both hold, far under this, and two employers over it.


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
            same = {cell_id, *catalog.twins(txn, cell.payload.namespace, content, latest_too=True)}
            same.update(twins.front(txn, twins.claim_of(txn, cell)) if len(same) > twins.FRONT else ())
            candidate = next((self.by_cell[twin] for twin in same if twin in self.by_cell), None)
            candidate = candidate or Candidate(content.text, [], None)
            for twin in same - self.by_cell.keys():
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
            for dispute in disputes.unsettled_on_record(reader.txn, cell.id, reader.now_us):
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


class PossibleUpdate(NamedTuple):
    later: Candidate
    one_author: bool
    by_a_clash: bool  # A plain contradiction would outdate the cell too, and both answer the question.


def possible_updates(
    reader: Reader, models: Models, pool: CandidatePool, cell: CellHeader, answering: Container[Candidate] = ()
) -> list[PossibleUpdate]:
    """The hits that could update this cell, and have nothing on record with it."""
    txn, found = reader.txn, []
    if not (models.has_a_reader and models.detector and reader.policy.mode == "auto"):
        return []
    if any(disputes.unsettled_over(txn, cell.id, reader.now_us)):  # A doubt must not hide a conflict.
        return []
    for each in pool.ranked:
        sides = Sides(cell, later := max(filter(reader.is_offered, each.cells), key=rulings.in_time, default=cell))
        if (
            cell not in each.cells
            and later.payload.namespace == cell.payload.namespace
            and updates.outdates(txn, reader.rules, sides, update=True)
            and not disputes.between(txn, cell.id, later.id)
        ):
            by_a_clash = each in answering and updates.outdates(txn, reader.rules, sides, update=False)
            in_order = by_a_clash and not updates.are_of_one_file(txn, *sides)
            found.append(PossibleUpdate(each, later.author == cell.author, in_order))
    return found[:MAX_POSSIBLE_UPDATES]


def is_an_update(
    models: Models, pool: CandidatePool, question: str, prior: Candidate, possible: PossibleUpdate
) -> bool:
    assert models.detector is not None
    judge, new = models.detector.at(FAINT) if possible.by_a_clash else models.detector.lenient, possible.later
    found = judge.contradiction(prior.note(), new.note("" if possible.one_author else "another"), however_far=True)
    if not (found and (found.update or possible.by_a_clash)):
        return False
    return models.reading.changes(question, pool.passage(prior), pool.passage(new)) >= AGREES


def _rank(reader: Reader, index: VectorIndex, pool: CandidatePool, query: search.Query) -> None:
    taken: Counter[str] = Counter()
    for cell, _, _ in search.ranked(reader, index, query, search.DEPTH):
        kind = "current" if reader.is_current(cell) else "outdated" if reader.is_offered(cell) else "gone"
        if taken[kind] < MAX_TAKEN[kind] and (candidate := pool.of(reader, cell.id)) and candidate not in pool.ranked:
            taken[kind] += 1
            pool.ranked.append(candidate)
        if taken["current"] == MAX_TAKEN["current"]:
            break
