"""Disputes: one row for a pair of cells, however many nodes report it, with who pays for it."""

from collections.abc import Iterator, Mapping
from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from sayso.store import kinds, log
from sayso.store.diff import Header
from sayso.store.tables import Table, Txn
from sayso.trust import mentions, nominations, restatements, rulings, standing
from sayso.trust.ledger import Cause
from sayso.trust.mentions import Pair
from sayso.trust.nominations import Hint
from sayso.trust.rules import Rules
from sayso.trust.rulings import Sides
from sayso.trust.state import read


class Stage(StrEnum):
    NOMINATED = "nominated"  # Queued for a judge, though nobody holds that the two contradict.
    SUSPECT = "suspect"  # A finding that moves nothing: in review mode, from a sweep or a link, or on a tied vote.
    REJECTED = "rejected"  # More nodes doubt it than back it.
    OPEN = "open"
    CLOSED = "closed"  # One of the cells is no longer live.
    CONFLICT = "conflict"
    REPLACES = "replaces"
    DISMISS = "dismiss"


UNSETTLED = (Stage.SUSPECT, Stage.OPEN)


class Dispute(Struct, frozen=True, array_like=True):
    first_new: bytes  # This and the next are the cells that its diffs name.
    first_prior: bytes
    new: bytes  # This and the next are those, or the restatements that stand for them now.
    prior: bytes
    stage: Stage = Stage.NOMINATED
    edge: bool = False  # Whether `new` counts as contradicting `prior`.
    report: bytes | None = None  # The earliest Contradiction diff that counts, and that its node has not replaced.
    ruling: bytes | None = None
    penalty: tuple[bytes, Cause] | None = None  # The original whose author pays, and why.
    unwitnessed: bool = False  # The penalty rests on the word of too few nodes, none of them the payer's.
    hint: Hint | None = None
    raised_by: bytes | None = None  # The diff that gave the hint.
    doubted: bytes | None = None  # The cell that would give way, where the hint says which.

    @property
    def pair(self) -> Pair:
        return Pair.of(self.first_new, self.first_prior)

    @property
    def id(self) -> bytes:
        return self.pair.dispute_id

    def side_of(self, cell_id: bytes) -> bytes:
        return self.new if cell_id in (self.new, self.first_new) else self.prior

    def other_than(self, cell_id: bytes) -> bytes:
        return self.prior if cell_id in (self.new, self.first_new) else self.new


class Votes(NamedTuple):
    """By node name, so that a node has one voice however many agents and keys it has."""

    backing: set[str]
    doubting: set[str]

    @property
    def lead(self) -> int:
        return len(self.backing) - len(self.doubting)


def load(txn: Txn, dispute_id: bytes) -> Dispute | None:
    return read(txn, Table.DISPUTES, dispute_id, Dispute)


def between(txn: Txn, one: bytes, other: bytes) -> Dispute | None:
    return load(txn, restatements.pair_of(txn, one, other).dispute_id) or load(txn, Pair.of(one, other).dispute_id)


def nominated(txn: Txn, sides: Sides, hint: Hint | None, raised_by: bytes | None, doubted: bytes | None) -> Dispute:
    prior, new = (standing.current(txn, cell).id for cell in sides)
    if restatements.original_id(txn, prior) == restatements.original_id(txn, new):
        prior, new = sides.prior.id, sides.new.id
    found = Dispute(sides.new.id, sides.prior.id, new, prior, hint=hint, raised_by=raised_by)
    return replace(found, doubted=doubted and found.side_of(doubted))


def awaits_a_judge(txn: Txn, dispute: Dispute, now_us: int) -> bool:
    """Expiry ends a disagreement and not its penalty, so a judge must still be able to refund that."""
    return dispute.stage in (*UNSETTLED, Stage.NOMINATED) and bool(
        dispute.penalty or not has_lapsed(txn, dispute, now_us)
    )


def is_unsettled(txn: Txn, dispute: Dispute, now_us: int) -> bool:
    return dispute.stage in UNSETTLED and not has_lapsed(txn, dispute, now_us)


def has_lapsed(txn: Txn, dispute: Dispute, now_us: int) -> bool:
    return any(standing.is_expired(log.cell(txn, cell_id), now_us) for cell_id in (dispute.new, dispute.prior))


def over(txn: Txn, cell_id: bytes) -> Iterator[Dispute]:
    """Each with this cell as one side. A live cell also has those in which another way of saying it stands for it."""
    first = restatements.original_id(txn, cell_id)
    for named in dict.fromkeys((first, cell_id)):
        for dispute in filter(None, (load(txn, pair.dispute_id) for pair in mentions.pairs_of(txn, named))):
            if cell_id in (dispute.new, dispute.prior):
                if named == cell_id or cell_id not in dispute.pair:
                    yield dispute
            elif not standing.load(txn, cell_id).withdrawn_at:
                yield replace(dispute, **{"new" if named == dispute.first_new else "prior": cell_id})


def unsettled_over(txn: Txn, cell_id: bytes, now_us: int) -> Iterator[Dispute]:
    return (dispute for dispute in over(txn, cell_id) if is_unsettled(txn, dispute, now_us))


def find(txn: Txn, rules: Rules, pair: Pair) -> Dispute | None:
    sides = rulings.sides(txn, rules, pair)
    if sides is None:
        return None
    # Only a judge speaks of cells in two namespaces, as when one inherits a contradiction along a link.
    comparable = sides.prior.payload.namespace == sides.new.payload.namespace
    reports = mentions.of(txn, pair.dispute_id, kinds.Contradiction) if comparable else []
    latest = {report.node: report for report in reports if rules.counts(report)}
    report = min(latest.values(), key=lambda report: report.position).id if latest else None
    raised = nominations.find(txn, rules, sides) if comparable else []
    if report:  # The nodes vote on a report, and what a sweep made of the pair adds nothing.
        raised = [each for each in raised if each.hint not in nominations.OF_A_SWEEP]
    # A contradiction goes first, so that declining a proposal on the same pair does not dismiss it unseen.
    cast = votes(txn, rules, pair) if report else None
    if cast and report and (cast.lead >= 0 or not raised):
        raised.insert(0, nominations.Raised(Hint.CONTRADICTS, report))
    hint, raised_by = (raised[0].hint, raised[0].by) if raised else (None, None)
    doubted = next((each.doubted for each in raised if each.doubted), None)
    found = replace(nominated(txn, sides, hint, raised_by, doubted), report=report)
    if ruling := rulings.in_force(txn, rules, pair):
        return _as_ruled(txn, found, ruling)
    if hint is None:
        return None
    closed = any(standing.load(txn, cell_id).withdrawn_at for cell_id in (found.new, found.prior))
    if cast and cast.lead > 0 and rules.policy.mode == "auto":
        penalty = who_pays(txn, sides)
        witnessed = (
            not penalty or len(cast.backing) >= rules.policy.witnesses or log.cell(txn, penalty[0]).node in cast.backing
        )
        stage = Stage.CLOSED if closed else Stage.OPEN
        return replace(found, stage=stage, edge=True, penalty=penalty, unwitnessed=not witnessed)
    if cast and cast.lead < 0 and raised_by == report:
        return replace(found, stage=Stage.REJECTED)
    if closed or (hint is Hint.ANSWERS and nominations.is_answered(txn, rules, pair)):
        return replace(found, stage=Stage.CLOSED)
    return replace(found, stage=Stage.SUSPECT) if hint in (Hint.CONTRADICTS, Hint.CONFLICTS_WITH) else found


def close_in_backing(txn: Txn, had: Mapping[bytes, int]) -> set[Pair]:
    """The pairs in which the lead may have moved, given how many backers each cell had whose backers have changed.

    `find` asks only which side has more, so a side that was ahead and still is leaves the row as it stands.
    """
    close = set()
    for cell_id, before in had.items():
        own = standing.load(txn, cell_id)
        fewest, most = sorted((before, len(own.backers)))
        for other_id in mentions.paired_with(txn, cell_id):
            other = standing.load(txn, other_id)
            conceded = 1 if own.withdrawn_at or other.withdrawn_at else 0  # `who_pays` may leave one backer out.
            if other_id in had or fewest - conceded <= len(other.backers) <= most + conceded:
                close.add(Pair.of(cell_id, other_id))
    return close


def turns_on_backing(txn: Txn, pair: Pair) -> bool:
    """Whether `find` may give another row, where nothing but the cells' backers has changed. It is far quicker."""
    dispute = load(txn, pair.dispute_id)
    if dispute and dispute.edge and not (dispute.ruling or dispute.doubted):
        return who_pays(txn, first_sides(txn, dispute)) != dispute.penalty
    return bool(dispute and dispute.doubted)


def _as_ruled(txn: Txn, dispute: Dispute, ruling: Header[kinds.Ruling]) -> Dispute:
    stage, wrong = Stage(ruling.payload.verdict), ruling.payload.against
    penalty = (restatements.original_id(txn, wrong), Cause.RULED_WRONG) if stage is Stage.CONFLICT and wrong else None
    hint = dispute.hint or (Hint.INHERITED if ruling.payload.hint == Hint.INHERITED else None)
    return replace(dispute, stage=stage, edge=stage is Stage.CONFLICT, ruling=ruling.id, penalty=penalty, hint=hint)


def votes(txn: Txn, rules: Rules, pair: Pair) -> Votes:
    """A node's latest word on the pair is its vote."""
    reports = filter(rules.counts, mentions.of(txn, pair.dispute_id, kinds.Contradiction))
    opinions = filter(rules.counts, mentions.of(txn, pair.dispute_id, kinds.Opinion))
    said = [(each.position, each.node, True) for each in reports]
    said += [(each.position, each.node, each.payload.contradicts) for each in opinions]
    latest = {node: contradicts for _, node, contradicts in sorted(said)}
    backing = {node for node, contradicts in latest.items() if contradicts}
    return Votes(backing, latest.keys() - backing)


def first_sides(txn: Txn, dispute: Dispute) -> Sides:
    return Sides(log.cell(txn, dispute.first_prior), log.cell(txn, dispute.first_new))


def who_pays(txn: Txn, sides: Sides) -> tuple[bytes, Cause] | None:
    """The penalty for a dispute that nobody has ruled on. A restatement's is settled by its original's."""
    if sides.prior.author == sides.new.author or any(restatements.original(txn, cell) is not cell for cell in sides):
        return None
    prior, new = (standing.with_restatements(txn, cell) for cell in sides)
    # An author who withdraws a cell and backs the other has conceded, and must not be the vote that makes them pay.
    lead = len(set(prior.backers) - ({sides.new.author} if new.withdrawn_at else set()))
    lead -= len(set(new.backers) - ({sides.prior.author} if prior.withdrawn_at else set()))
    if lead == 0:
        return None if prior.withdrawn_at or new.withdrawn_at else (sides.prior.id, Cause.CONTRADICTED)
    winner, loser, losing_cell = (prior, new, sides.new) if lead > 0 else (new, prior, sides.prior)
    winner_gave_way = winner.withdrawn_at and (not loser.withdrawn_at or winner.withdrawn_at < loser.withdrawn_at)
    return None if winner_gave_way else (losing_cell.id, Cause.OUTBACKED)
