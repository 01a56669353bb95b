"""Updates that the backlog missed: the two cells are too unlike to have been compared, or the judge was unsure.

A question brings them together. Then it is enough that the judge leans to an update and the reader agrees.
"""

from collections.abc import Container
from typing import NamedTuple

from sayso.detect.model_set import Models
from sayso.node.memory.inquiry.candidates import Candidate, CandidatePool
from sayso.node.memory.reading import Reader
from sayso.store.diff import CellHeader
from sayso.trust import disputes, rulings, updates
from sayso.trust.rulings import Sides

MOST = 5  # Later hits that one cell is compared with.
AGREES = 0.5  # The reader's score, from which it agrees that the later cell changes the answer.
FAINT = 0.1  # The judge scores two hobbies, which can both hold, far under this, and two employers over it.


class PossibleUpdate(NamedTuple):
    later: Candidate
    one_author: bool
    by_a_clash: bool  # A plain contradiction would outdate the cell too, and both answer the question.


def possible_updates(
    reader: Reader, models: Models, pool: CandidatePool, cell: CellHeader, answering: Container[Candidate] = ()
) -> list[PossibleUpdate]:
    """The hits that could update this cell, and have nothing on record with it."""
    txn, found = reader.txn, []
    if not (models.has_a_reader and models.reviewer and reader.policy.mode == "auto"):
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
    return found[:MOST]


def is_an_update(
    models: Models, pool: CandidatePool, question: str, prior: Candidate, possible: PossibleUpdate
) -> bool:
    assert models.reviewer is not None
    judge, new = models.reviewer.at(FAINT) if possible.by_a_clash else models.reviewer, possible.later
    found = judge.contradiction(prior.note(), new.note("" if possible.one_author else "another"), however_far=True)
    if not (found and (found.update or possible.by_a_clash)):
        return False
    return models.reading.changes(question, pool.passage(prior), pool.passage(new)) >= AGREES
