"""Ending a cell's life, a dispute or a finding. Each function is part of one transaction."""

from contextlib import suppress

from msgspec.structs import replace

from sayso.node.memory import backing, ids, writing
from sayso.node.memory.replica import Change
from sayso.store import catalog, kinds, limits, log
from sayso.store.content import Content
from sayso.store.diff import AnyHeader, Header
from sayso.store.errors import Forbidden, Invalid, NotFound, Refused
from sayso.store.tables import Table, Txn
from sayso.trust import disputes, inheritance, keeping, rules, rulings, standing
from sayso.trust.disputes import Dispute, Stage
from sayso.trust.mentions import Pair
from sayso.trust.nominations import Hint
from sayso.trust.standing import Status

PROPOSALS_A_DIFF = 100  # Their ids must fit in one header.


def retract(change: Change, cell_id: str, agent: str, reason: str | None) -> tuple[Header[kinds.Cell], list[str]]:
    """The cell, and a warning if its retraction could only be proposed."""
    txn, cell = change.txn, change.cell(cell_id)
    status, content = standing.load(txn, cell.id).status, Content(reason) if reason else None
    if is_author_or_judge(change, cell, agent):
        if status not in (Status.RETRACTED, Status.FORGOTTEN):
            change.sign(agent, kinds.Tombstone(cell.id), content)
        return cell, []
    if not standing.is_live(txn, cell, change.now_us):
        return cell, []
    waiting = keeping.proposed_retractions(txn, rules.load(txn), cell)
    if all(proposal.author != change.author(agent) for proposal in waiting):
        change.sign(agent, kinds.Tombstone(cell.id), content)
    return cell, [writing.only_proposed(cell, "retract")]


def forget(change: Change, cell_id: str, agent: str) -> Header[kinds.Cell]:
    cell, replica = change.cell(cell_id), change.replica
    require_author_or_judge(change, cell, agent, "forget")
    if log.content(change.txn, cell.id) is None and not log.is_damaged(change.txn, cell):
        return cell
    tombstone = kinds.Tombstone(cell.id, forget=True)
    if cell.signer == replica.signer.key.public:
        change.sign(agent, tombstone)
    elif replica.admin_signer:
        change.sign_as_admin(tombstone)
    else:
        raise Forbidden(f"only the node {cell.node}, which wrote this cell, or one with the admin key can forget it")
    return cell


def resolve(
    change: Change,
    dispute_id: str,
    verdict: str,
    wrong: str | None,
    agent: str,
    reason: str | None,
    overriding: str | None = None,
) -> Dispute:
    """A ruling is on words, so it also settles the same dispute between other authors' copies of them."""
    txn = change.txn
    if verdict not in rulings.VERDICTS:
        raise Invalid(f"{verdict!r} is not a verdict: give {', '.join(rulings.VERDICTS)}")
    dispute = _to_rule_on(change, dispute_id)
    require_judge(change, agent, "rule on a dispute")
    if overriding not in (None, (dispute.ruling or b"").hex()):
        raise Refused("another ruling has been made on that pair in the meantime, and it stands", "ruled_since")
    against = _against(change, dispute, verdict, wrong)
    hint = Hint.INHERITED.value if dispute.hint is Hint.INHERITED else None
    for each, copy_of in [(dispute, {}), *_between_copies(txn, dispute)]:
        overrides = rulings.not_overridden(txn, rules.load(txn), Pair.of(each.new, each.prior))
        loser = against and copy_of.get(against, against)
        ruling = kinds.Ruling(each.new, each.prior, verdict, loser, tuple(earlier.id for earlier in overrides), hint)
        change.sign(agent, ruling, Content(reason) if reason else None)
    return disputes.load(txn, dispute.id) or replace(
        dispute, stage=Stage.NOMINATED, edge=False, penalty=None, ruling=None
    )


def keep(change: Change, finding: str, about: bytes, agent: str, undo: bool) -> None:
    txn, in_force = change.txn, rules.load(change.txn)
    if cell := log.header(txn, about, kinds.Cell):
        require_author_or_judge(change, cell, agent, "keep")
    else:
        require_judge(change, agent, "keep a crowded subject")
    marks = keeping.marks(txn, in_force, about, finding)
    if cell and finding == "unreasoned" and cell.payload.type != "decision":
        raise Refused(f"{about.hex()[:8]} is no decision, so it is never listed as unreasoned", "not_listed")
    if undo and not marks:
        raise Refused(f"{about.hex()[:8]} is not marked as kept for {finding}", "not_kept")
    if undo:
        for mark in marks:
            require_author_or_judge(change, mark, agent, "undo")
            change.sign(agent, kinds.Tombstone(mark.id))
    elif cell and finding == keeping.RETRACTION:
        waiting = [proposal.id for proposal in keeping.proposed_retractions(txn, in_force, cell)]
        if not (waiting or marks):
            raise Refused(f"nobody has proposed to retract {about.hex()[:8]}", "not_proposed")
        for start in range(0, len(waiting), PROPOSALS_A_DIFF):
            change.sign(agent, kinds.Kept(about, finding, tuple(waiting[start : start + PROPOSALS_A_DIFF])))
    elif not marks or (finding == keeping.STALE and marks[-1].time_us <= change.now_us - backing.RECONFIRM_US):
        change.sign(agent, kinds.Kept(about, finding))


def doubted(txn: Txn, dispute: Dispute, verdict: str) -> bytes:
    """The cell that a verdict goes against, unless the judge names one."""
    if dispute.doubted and not (verdict == "conflict" and dispute.hint is Hint.CONTRADICTS):
        return dispute.doubted
    sides = rulings.Sides(log.cell(txn, dispute.prior), log.cell(txn, dispute.new))
    paying = dispute.penalty or disputes.who_pays(txn, sides)
    return paying[0] if paying and verdict == "conflict" else dispute.prior


def _between_copies(txn: Txn, dispute: Dispute) -> list[tuple[Dispute, dict[bytes, bytes]]]:
    """Those that stand as this one does, each with its cell for either of ours."""

    def copies(cell_id: bytes) -> set[bytes]:
        content = log.content(txn, cell_id)
        return {cell_id, *(catalog.twins(txn, log.cell(txn, cell_id).payload.namespace, content) if content else ())}

    news, priors, found = copies(dispute.new), copies(dispute.prior), []
    for new in sorted(news) if news.isdisjoint(priors) else ():
        for each in disputes.over(txn, new):
            alike = each.stage is dispute.stage or {each.stage, dispute.stage} == set(disputes.UNSETTLED)
            if alike and each.id != dispute.id and each.other_than(new) in priors:
                found.append((each, {dispute.new: new, dispute.prior: each.other_than(new)}))
    return found


def _to_rule_on(change: Change, dispute_id: str) -> Dispute:
    txn = change.txn
    try:
        dispute = ids.dispute(txn, dispute_id, change.now_us)
    except NotFound:
        with suppress(NotFound):
            raise Invalid(_it_is_a_cell(change, change.cell(dispute_id))) from None
        raise
    for cell_id in (dispute.new, dispute.prior):
        change.access.require(log.cell(txn, cell_id).payload.namespace)
    if dispute.hint is Hint.INHERITED and dispute.doubted is None:
        # Once it is ruled on, only the links tell which of the two is the dependent cell.
        in_force, pair = rules.load(txn), (dispute.new, dispute.prior)
        dependent = (each for each in pair if inheritance.depends_on(txn, in_force, each, dispute.other_than(each)))
        return replace(dispute, doubted=next(dependent, None))
    return dispute


def _it_is_a_cell(change: Change, cell: Header[kinds.Cell]) -> str:
    name = cell.id.hex()[:8]
    if change.txn.get(Table.PROPOSED, cell.id):
        return (
            f"{name} is a cell that someone proposes to retract: agree with `sayso retract {name}`, "
            f"or decline with `sayso keep retraction {name}`"
        )
    its = [each.id.hex()[:8] for each in disputes.unsettled_over(change.txn, cell.id, change.now_us)]
    return f"{name} is a cell, and not a dispute; " + (f"it is in {', '.join(its[:5])}" if its else "it is in none")


def _against(change: Change, dispute: Dispute, verdict: str, wrong: str | None) -> bytes | None:
    """A ruling names its cell outright, so that backing which arrives later cannot change what the judge decided."""
    if verdict not in rulings.AGAINST_A_CELL:
        if wrong is not None:
            raise Invalid(f"a ruling of {verdict} goes against neither cell, so it names none as wrong")
        return None
    if wrong is not None:
        named = change.cell(wrong).id
        if named not in (dispute.new, dispute.prior):
            raise Invalid(f"{wrong} is not in this dispute: give {dispute.prior.hex()[:8]} or {dispute.new.hex()[:8]}")
        return named
    return doubted(change.txn, dispute, verdict)


def is_author_or_judge(change: Change, diff: AnyHeader, agent: str) -> bool:
    limits.check_agent_name(agent)
    node = change.replica.signer.node
    return diff.author == change.author(agent) or rules.load(change.txn).policy.is_judge(agent, node)


def require_author_or_judge(change: Change, diff: AnyHeader, agent: str, act: str) -> None:
    if not is_author_or_judge(change, diff, agent):
        raise Forbidden(f"only {diff.author}, who wrote it, or a judge can {act} it")


def require_judge(change: Change, agent: str, act: str) -> None:
    limits.check_agent_name(agent)
    policy = rules.load(change.txn).policy
    if not policy.is_judge(agent, change.replica.signer.node):
        raise Forbidden(f"only a judge can {act}, and the judges are {', '.join(policy.judges)}")
