"""Ending a cell's life or a dispute: retractions, forgets and rulings. Each function is part of one transaction."""

from sayso.node import ids
from sayso.node.replica import Change
from sayso.store import kinds, limits, log
from sayso.store.content import Content
from sayso.store.diff import Header
from sayso.store.errors import Forbidden, Invalid
from sayso.trust import disputes, rules, rulings, standing
from sayso.trust.disputes import Dispute
from sayso.trust.mentions import Pair
from sayso.trust.standing import Status


def retract(change: Change, cell_id: str, agent: str, reason: str | None) -> Header[kinds.Cell]:
    cell = ids.cell(change.txn, cell_id)
    _require_author_or_judge(change, cell, agent, "retract")
    if standing.load(change.txn, cell.id).status not in (Status.RETRACTED, Status.FORGOTTEN):
        change.sign(agent, kinds.Tombstone(cell.id), Content(reason) if reason else None)
    return cell


def forget(change: Change, cell_id: str, agent: str) -> Header[kinds.Cell]:
    cell, replica = ids.cell(change.txn, cell_id), change.replica
    _require_author_or_judge(change, cell, agent, "forget")
    if log.content(change.txn, cell.id) is None:
        return cell
    tombstone = kinds.Tombstone(cell.id, forget=True)
    if cell.signer == replica.signer.key.public:
        change.sign(agent, tombstone)
    elif replica.admin_signer:
        change.sign_as_admin(tombstone)
    else:
        raise Forbidden(f"only the node {cell.node}, which wrote this cell, or the founding node can forget it")
    return cell


def resolve(
    change: Change, dispute_id: str, verdict: str, wrong: str | None, agent: str, reason: str | None
) -> Dispute:
    txn, in_force = change.txn, rules.load(change.txn)
    limits.check_agent_name(agent)
    if verdict not in rulings.VERDICTS:
        raise Invalid(f"{verdict!r} is not a verdict: give {', '.join(rulings.VERDICTS)}")
    dispute = ids.dispute(txn, dispute_id)
    if not in_force.policy.is_judge(agent, change.replica.signer.node):
        raise Forbidden(f"only a judge can rule on a dispute, and the judges are {', '.join(in_force.policy.judges)}")
    pair = Pair.of(dispute.new, dispute.prior)
    overrides = tuple(ruling.id for ruling in rulings.not_overridden(txn, in_force, pair))
    ruling = kinds.Ruling(dispute.new, dispute.prior, verdict, _against(change, dispute, verdict, wrong), overrides)
    change.sign(agent, ruling, Content(reason) if reason else None)
    return disputes.load(txn, dispute.id) or dispute


def _against(change: Change, dispute: Dispute, verdict: str, wrong: str | None) -> bytes | None:
    """A ruling names its cell outright, so that backing which arrives later cannot change what the judge decided."""
    if verdict not in rulings.AGAINST_A_CELL:
        if wrong is not None:
            raise Invalid(f"a ruling of {verdict} goes against neither cell, so it names none as wrong")
        return None
    if wrong is not None:
        named = ids.cell(change.txn, wrong).id
        if named not in (dispute.new, dispute.prior):
            raise Invalid(f"{wrong} is not in this dispute: give {dispute.prior.hex()[:8]} or {dispute.new.hex()[:8]}")
        return named
    sides = rulings.Sides(log.cell(change.txn, dispute.prior), log.cell(change.txn, dispute.new))
    paying = dispute.penalty or disputes.who_pays(change.txn, sides)
    return paying[0] if paying and verdict == "conflict" else dispute.prior


def _require_author_or_judge(change: Change, cell: Header[kinds.Cell], agent: str, act: str) -> None:
    limits.check_agent_name(agent)
    node = change.replica.signer.node
    if cell.author != f"{agent}@{node}" and not rules.load(change.txn).policy.is_judge(agent, node):
        raise Forbidden(f"only {cell.author}, who wrote this cell, or a judge can {act} it")
