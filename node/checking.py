"""The store's side of a check: which cells one is compared with, and the diffs that its findings become."""

from dataclasses import dataclass
from itertools import islice

from sayso.detect.detector import Check, Neighbour
from sayso.detect.protocols import Stance
from sayso.gossip import energy
from sayso.node.replica import NODE_AGENT, Change
from sayso.store import backlog, catalog, kinds, log, vectors
from sayso.store.backlog import Priority, Ticket
from sayso.store.tables import Table, Txn
from sayso.store.vectors import VectorIndex
from sayso.trust import disputes, rules, rulings, standing
from sayso.trust.mentions import Pair

MAX_SCANNED = 4096  # Withdrawn cells and repeats are passed over in the search for neighbours, up to this many.


@dataclass(frozen=True)
class Case:
    text: str
    neighbours: list[Neighbour]


def gather(txn: Txn, index: VectorIndex, ticket: Ticket, wanted: int, now_us: int) -> Case | None:
    """None if the cell needs no check. A cell meets only those embedded before it, so each pair is judged once."""
    cell, content = log.cell(txn, ticket.cell_id), log.content(txn, ticket.cell_id)
    slot = vectors.slot_of(txn, cell.id)
    if content is None or slot is None or not standing.is_live(txn, cell, now_us):
        return None
    namespace = catalog.namespace_number(txn, cell.payload.namespace)
    below = None if ticket.priority is Priority.AGAIN else slot
    own_words = catalog.normal_text(content.text)
    texts: set[str] = set()
    neighbours: list[Neighbour] = []
    for other_id, similarity in islice(index.nearest(txn, vectors.load(txn, slot), [namespace], below), MAX_SCANNED):
        other, words = log.cell(txn, other_id), log.content(txn, other_id)
        if words is None or catalog.normal_text(words.text) == own_words or not standing.is_live(txn, other, now_us):
            continue
        # Repeats of one text take one place among the nearest, and each of them can still be disputed.
        texts.add(words.text)
        if len(texts) > wanted or len(neighbours) >= 4 * wanted:
            break
        if _is_new(txn, cell.id, other_id):
            neighbours.append(Neighbour(other_id, words.text, similarity, other.position < cell.position))
    return Case(content.text, neighbours)


def record(change: Change, ticket: Ticket, check: Check | None, detector: str) -> None:
    """The findings and the cell's leaving the backlog are one transaction."""
    txn = change.txn
    if not backlog.is_current(txn, ticket):
        return
    backlog.leave(txn, ticket.cell_id)
    if check is None:
        return
    if check.unreadable:
        txn.put(Table.UNREADABLE, ticket.cell_id)
    for finding in check.findings:
        sides = rulings.sides(txn, rules.load(txn), Pair.of(ticket.cell_id, finding.neighbour.id))
        if sides is None or not _is_new(txn, ticket.cell_id, finding.neighbour.id):
            continue
        prior, new = sides
        if finding.stance is Stance.CONTRADICTS:
            report = kinds.Contradiction(
                new=new.id,
                prior=prior.id,
                confidence=_thousandths(finding.confidence),
                detector=detector,
                strength=max(energy.of_cell(side.payload) for side in sides),
                similarity=_thousandths(finding.neighbour.similarity),
                negated={"new": new.id, "prior": prior.id, None: None}[finding.negated],
            )
            change.sign(NODE_AGENT, report)
        elif prior.author != new.author:
            change.sign(NODE_AGENT, kinds.Confirmation(prior.id, by=new.id, detector=detector))


def start_over(txn: Txn, embedder: str) -> int:
    """Drop the vectors of another model, and queue their cells. Returns how many there were."""
    embedded = [cell_id for cell_id, _ in txn.scan(Table.SLOT_OF)]
    vectors.start_over(txn, embedder)
    for cell_id in embedded:
        priority = backlog.priority_of(txn, cell_id)
        backlog.join(txn, Table.UNEMBEDDED, cell_id, Priority.REEMBED if priority is None else Priority.AGAIN)
    return len(embedded)


def _is_new(txn: Txn, one: bytes, other: bytes) -> bool:
    known = disputes.load(txn, Pair.of(one, other).dispute_id) or standing.agree(txn, rules.load(txn), one, other)
    return not known


def _thousandths(share: float) -> int:
    return min(1000, max(0, round(share * 1000)))
