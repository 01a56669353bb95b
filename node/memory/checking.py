"""The store's side of a check: which cells one is compared with, and the diffs that its findings become."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import islice
from random import Random

from sayso.detect.detector import Check, Neighbour
from sayso.detect.protocols import Stance
from sayso.gossip import energy
from sayso.node.inbox import notices
from sayso.node.memory import opinions
from sayso.node.memory.replica import NODE_AGENT, Change
from sayso.node.models import Models
from sayso.store import backlog, catalog, kinds, log, vectors
from sayso.store.backlog import Priority, Ticket
from sayso.store.nearest import VectorIndex
from sayso.store.tables import Table, Txn
from sayso.store.vectors import Vector
from sayso.trust import disputes, nominations, restatements, rules, rulings, standing

EMBED_BATCH = 16  # Higher embeds an import a little faster, and makes a new write wait longer for its turn.
MAX_HELD = 256  # Findings that wait in case a peer reports them first. Past this they are recorded at once.
MAX_SCANNED = 4096  # Withdrawn cells and repeats are passed over in the search for neighbours, up to this many.


@dataclass(frozen=True)
class Case:
    text: str
    neighbours: list[Neighbour]
    reported: bool = False  # Another node says that the cell contradicts its one neighbour.


def gather(txn: Txn, index: VectorIndex, ticket: Ticket, wanted: int, now_us: int) -> Case | None:
    """None if the cell needs no check. A cell meets only those embedded before it, so each pair is judged once."""
    if log.header(txn, ticket.subject, kinds.Cell) is None:
        return _reported_pair(txn, ticket)
    cell, content = log.cell(txn, ticket.subject), log.content_at(txn, ticket.place)
    slot = vectors.slot_of(txn, cell.id)
    if content is None or slot is None or not (cell.payload.consent and standing.is_live(txn, cell, now_us)):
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
        if not other.payload.consent or nominations.may_solve(cell.payload, other.payload):
            continue
        # Repeats of one text take one place among the nearest, and each of them can still be disputed.
        texts.add(words.text)
        if len(texts) > wanted or len(neighbours) >= 4 * wanted:
            break
        if _is_new(txn, cell.id, other_id):
            neighbours.append(Neighbour(other_id, words.text, similarity, other.position < cell.position))
    return Case(content.text, neighbours)


def examine(models: Models, case: Case) -> Check | None:
    """Runs the classifier. None where this node has no opinion to give on a reported pair."""
    detector = (case.reported and models.reviewer) or models.detector
    assert detector is not None
    check = detector.check(case.text, case.neighbours)
    if case.reported and not _contradicts(check):
        dissents = models.may_dissent and not check.unreadable and detector.can_read(case.neighbours[0].text)
        return check if dissents else None
    return check


def hold_s(
    txn: Txn, node: str, ticket: Ticket, check: Check | None, round_trip_s: Callable[[], float], rng: Random
) -> float:
    """How long to sit on a finding, in case another node says it first.

    Every node checks every cell, and one voice is enough. The writer's node speaks at once. The rest spread out over as
    many slots as the cluster's size has bits, twice as many in each, so that a few speak whatever the size.
    """
    if check is None or ticket.priority is Priority.OWN:
        return 0.0
    dispute = disputes.load(txn, ticket.subject)
    if not (opinions.would_count(txn, node, dispute, _contradicts(check)) if dispute else check.findings):
        return 0.0
    slot_s = min(max(0.1, 8 * round_trip_s()), 2.0)
    return slot_s * math.log2(1 + rng.random() * txn.count(Table.ADMITTED))


def record(change: Change, ticket: Ticket, check: Check | None, detector: str) -> None:
    """The findings and the ticket's leaving the backlog are one transaction."""
    txn = change.txn
    if not backlog.is_current(txn, ticket):
        return
    backlog.leave(txn, ticket.place)
    if check is None:
        return
    if log.header(txn, ticket.subject, kinds.Cell) is None:
        dispute = disputes.load(txn, ticket.subject)
        if dispute and opinions.would_count(txn, change.replica.signer.node, dispute, _contradicts(check)):
            change.sign(
                NODE_AGENT, kinds.Opinion(dispute.first_new, dispute.first_prior, _contradicts(check), detector)
            )
        return
    if check.unreadable:
        txn.put(Table.UNREADABLE, ticket.subject)
    for finding in check.findings:
        sides = rulings.sides(txn, rules.load(txn), restatements.pair_of(txn, ticket.subject, finding.neighbour.id))
        if sides is None or not _is_new(txn, ticket.subject, finding.neighbour.id):
            continue
        prior, new = sides
        if finding.stance is Stance.CONTRADICTS:
            report = kinds.Contradiction(
                new=new.id,
                prior=prior.id,
                confidence=thousandths(finding.confidence),
                detector=detector,
                strength=max(energy.of_cell(side.payload) for side in sides),
                similarity=thousandths(finding.neighbour.similarity),
                negated={"new": new.id, "prior": prior.id, None: None}[finding.negated],
            )
            change.sign(NODE_AGENT, report)
        elif prior.author != new.author:
            change.sign(NODE_AGENT, kinds.Confirmation(prior.id, by=new.id, detector=detector))


def texts_to_embed(txn: Txn, tickets: Iterable[Ticket]) -> dict[Ticket, str]:
    return {ticket: content.text for ticket in tickets if (content := log.content_at(txn, ticket.place))}


def pass_over(change: Change, tickets: Iterable[Ticket]) -> None:
    """A damaged cell joins the backlog again once it is mended."""
    for ticket in tickets:
        if backlog.is_current(change.txn, ticket) and log.content_at(change.txn, ticket.place) is None:
            backlog.leave(change.txn, ticket.place)


def save_vectors(change: Change, rows: Mapping[Ticket, Vector]) -> None:
    txn = change.txn
    change.embedded = True
    current = [ticket for ticket in rows if backlog.is_current(txn, ticket)]
    vectors.save(txn, [(ticket.place, catalog.namespace_at(txn, ticket.place), rows[ticket]) for ticket in current])
    for ticket in current:
        backlog.embedded(txn, ticket)
        for dispute in list(disputes.over(txn, ticket.subject)):
            opinions.queue(txn, change.replica.signer.node, dispute)
    notices.on_cells(
        txn, [ticket.subject for ticket in current if ticket.priority in (Priority.OWN, Priority.RECEIVED)]
    )


def start_over(txn: Txn, embedder: str) -> int:
    """Drop the vectors of another model, and queue their cells. Returns how many there were."""
    embedded = [position for position, _ in txn.scan(Table.SLOT_OF)]
    vectors.start_over(txn, embedder)
    for position in embedded:
        priority = backlog.priority_of(txn, position)
        backlog.join(txn, Table.UNEMBEDDED, position, Priority.REEMBED if priority is None else Priority.AGAIN)
    return len(embedded)


def _reported_pair(txn: Txn, ticket: Ticket) -> Case | None:
    dispute = disputes.load(txn, ticket.subject)
    if dispute is None:
        return None
    new, prior = log.content(txn, dispute.new), log.content(txn, dispute.prior)
    new_slot, prior_slot = vectors.slot_of(txn, dispute.new), vectors.slot_of(txn, dispute.prior)
    if new is None or prior is None or new_slot is None or prior_slot is None:
        return None
    similarity = float(vectors.load(txn, new_slot) @ vectors.load(txn, prior_slot))
    return Case(new.text, [Neighbour(dispute.prior, prior.text, similarity, earlier=True)], reported=True)


def _contradicts(check: Check) -> bool:
    return any(finding.stance is Stance.CONTRADICTS for finding in check.findings)


def _is_new(txn: Txn, one: bytes, other: bytes) -> bool:
    dispute = disputes.between(txn, one, other)
    return not ((dispute and (dispute.report or dispute.ruling)) or standing.agree(txn, rules.load(txn), one, other))


def thousandths(share: float) -> int:
    return min(1000, max(0, round(share * 1000)))
