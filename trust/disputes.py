"""Disputes: one row for a pair of cells, however many nodes report it, with who pays for it."""

from collections.abc import Iterator
from enum import StrEnum

from msgspec import Struct

from sayso.store import kinds, log
from sayso.store.tables import Table, Txn
from sayso.trust import mentions, rulings, standing
from sayso.trust.ledger import Cause
from sayso.trust.mentions import Pair
from sayso.trust.rules import Rules
from sayso.trust.rulings import Sides
from sayso.trust.state import read


class Stage(StrEnum):
    SUSPECT = "suspect"  # A model's finding in review mode, which moves nothing.
    OPEN = "open"
    CLOSED = "closed"  # One of the cells is no longer live.
    CONFLICT = "conflict"
    REPLACES = "replaces"
    DISMISS = "dismiss"


UNSETTLED = (Stage.SUSPECT, Stage.OPEN)


class Dispute(Struct, frozen=True, array_like=True):
    new: bytes
    prior: bytes
    stage: Stage
    edge: bool  # Whether `new` counts as contradicting `prior`.
    report: bytes | None  # The earliest Contradiction diff that counts.
    ruling: bytes | None
    penalty: tuple[bytes, Cause] | None  # The cell whose author pays, and why.

    @property
    def id(self) -> bytes:
        return Pair.of(self.new, self.prior).dispute_id

    def other_than(self, cell_id: bytes) -> bytes:
        return self.prior if cell_id == self.new else self.new


def load(txn: Txn, dispute_id: bytes) -> Dispute | None:
    return read(txn, Table.DISPUTES, dispute_id, Dispute)


def is_unsettled(txn: Txn, dispute: Dispute, now_us: int) -> bool:
    return dispute.stage in UNSETTLED and not any(
        standing.is_expired(log.cell(txn, cell_id), now_us) for cell_id in (dispute.new, dispute.prior)
    )


def unsettled_over(txn: Txn, cell_id: bytes, now_us: int) -> Iterator[Dispute]:
    found = (load(txn, pair.dispute_id) for pair in mentions.pairs_of(txn, cell_id))
    return (dispute for dispute in found if dispute and is_unsettled(txn, dispute, now_us))


def find(txn: Txn, rules: Rules, pair: Pair) -> Dispute | None:
    sides = rulings.sides(txn, rules, pair)
    if sides is None:
        return None
    reports = mentions.of(txn, pair.dispute_id, kinds.Contradiction)
    report = next((report.id for report in reports if rules.counts(report)), None)
    new, prior = sides.new.id, sides.prior.id
    if ruling := rulings.in_force(txn, rules, pair):
        stage, wrong = Stage(ruling.payload.verdict), ruling.payload.against
        penalty = (wrong, Cause.RULED_WRONG) if stage is Stage.CONFLICT and wrong else None
        return Dispute(new, prior, stage, stage is Stage.CONFLICT, report, ruling.id, penalty)
    if report is None:
        return None
    closed = any(standing.load(txn, cell_id).withdrawn_at for cell_id in pair)
    if rules.policy.mode == "review":
        return Dispute(new, prior, Stage.CLOSED if closed else Stage.SUSPECT, False, report, None, None)
    return Dispute(new, prior, Stage.CLOSED if closed else Stage.OPEN, True, report, None, who_pays(txn, sides))


def who_pays(txn: Txn, sides: Sides) -> tuple[bytes, Cause] | None:
    """The penalty for a dispute that nobody has ruled on."""
    if sides.prior.author == sides.new.author:
        return None
    prior, new = (standing.load(txn, cell.id) for cell in sides)
    # An author who withdraws a cell and backs the other has conceded, and must not be the vote that makes them pay.
    lead = len(set(prior.backers) - ({sides.new.author} if new.withdrawn_at else set()))
    lead -= len(set(new.backers) - ({sides.prior.author} if prior.withdrawn_at else set()))
    if lead == 0:
        return None if prior.withdrawn_at or new.withdrawn_at else (sides.prior.id, Cause.CONTRADICTED)
    winner, loser, losing_cell = (prior, new, sides.new) if lead > 0 else (new, prior, sides.prior)
    winner_gave_way = winner.withdrawn_at and (not loser.withdrawn_at or winner.withdrawn_at < loser.withdrawn_at)
    return None if winner_gave_way else (losing_cell.id, Cause.OUTBACKED)
