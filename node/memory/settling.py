"""Ending a cell's life or a finding, and who may. Each function is part of one transaction."""

from sayso.node.memory import backing, writing
from sayso.node.memory.replica import Change
from sayso.store import kinds, limits, log
from sayso.store.content import Content
from sayso.store.diff import AnyHeader, Header
from sayso.store.errors import Forbidden, Refused
from sayso.trust import keeping, rules, standing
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
