"""Updates that the backlog missed: the two cells are too unlike to have been compared, or the judge was unsure.

A question brings them together. Then it is enough that the judge leans to an update and the reader agrees.
"""

from sayso.node.inquiry.candidates import Candidate, Pool
from sayso.node.memory.reading import Reader
from sayso.node.models import Models
from sayso.store import kinds
from sayso.store.diff import Header
from sayso.trust import disputes, rulings, updates
from sayso.trust.rulings import Sides

MOST = 5  # Later hits that one cell is compared with.
AGREES = 0.5


def suspects(reader: Reader, models: Models, pool: Pool, cell: Header[kinds.Cell]) -> list[tuple[Candidate, bool]]:
    """The hits that could update this cell, and have nothing on record with it; each with whether it has its author."""
    if not (models.has_a_reader and models.reviewer and reader.policy.mode == "auto"):
        return []
    if any(disputes.unsettled_over(reader.txn, cell.id, reader.now_us)):  # A doubt must not hide a conflict.
        return []
    found = []
    for each in pool.ranked:
        later = max(filter(reader.is_offered, each.cells), key=rulings.in_time, default=cell)
        if (
            cell not in each.cells
            and later.payload.namespace == cell.payload.namespace
            and updates.outdates(reader.txn, reader.rules, Sides(cell, later), update=True)
            and not disputes.between(reader.txn, cell.id, later.id)
        ):
            found.append((each, later.author == cell.author))
    return found[:MOST]


def is_an_update(models: Models, pool: Pool, question: str, prior: Candidate, new: Candidate, one_author: bool) -> bool:
    assert models.reviewer is not None
    found = models.reviewer.contradiction(prior.note(), new.note("" if one_author else "another"), however_far=True)
    if not (found and found.update):
        return False
    return models.reading.changes(question, pool.passage(prior), pool.passage(new)) >= AGREES
