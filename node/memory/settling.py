"""Retracting a cell, and keeping one in spite of a finding. Each function is part of one transaction."""

from sayso.node.memory import backing, ruling, writing
from sayso.node.memory.replica import Change
from sayso.store import kinds, log
from sayso.store.content import Content
from sayso.store.diff import CellHeader
from sayso.store.errors import Refused
from sayso.trust import keeping, standing
from sayso.trust.standing import Status

PROPOSALS_A_DIFF = 100  # Their ids must fit in one header.


def retract(
    change: Change, cell_id: str, agent: str, reason: str | None, seen: str | None = None
) -> tuple[CellHeader, list[str]]:
    """The cell, and a warning if its retraction could only be proposed."""
    txn, cell = change.txn, change.cell(cell_id)
    ruling.require_as_seen(change, cell.id, seen)
    status, content = standing.load(txn, cell.id).status, Content(reason) if reason else None
    if change.may_withdraw(cell, agent):
        if status not in (Status.RETRACTED, Status.FORGOTTEN):
            change.sign(agent, kinds.Tombstone(cell.id), content)
        return cell, []
    if not standing.is_live(txn, cell, change.now_us):
        return cell, []
    waiting = keeping.proposed_retractions(txn, change.rules, cell)
    if all(proposal.author != change.author(agent) for proposal in waiting):
        change.sign(agent, kinds.Tombstone(cell.id), content)
    return cell, [writing.only_proposed(cell, "retract")]


def keep(change: Change, finding: str, about: bytes, agent: str, undo: bool, seen: str | None) -> None:
    ruling.require_as_seen(change, about, seen)
    txn, in_force = change.txn, change.rules
    if cell := log.header(txn, about, kinds.Cell):
        change.require_may_withdraw(cell, agent, "keep")
    else:
        change.require_judge(agent, "keep a crowded subject")
    marks = keeping.marks(txn, in_force, about, finding)
    if cell and finding == "unreasoned" and cell.payload.type != "decision":
        raise Refused(f"{about.hex()[:8]} is no decision, so it is never listed as unreasoned", "not_listed")
    if undo and not marks:
        raise Refused(f"{about.hex()[:8]} is not marked as kept for {finding}", "not_kept")
    if undo:
        for mark in marks:
            change.require_may_withdraw(mark, agent, "undo")
            change.sign(agent, kinds.Tombstone(mark.id))
    elif cell and finding == keeping.RETRACTION:
        waiting = [proposal.id for proposal in keeping.proposed_retractions(txn, in_force, cell)]
        if not (waiting or marks):
            raise Refused(f"nobody has proposed to retract {about.hex()[:8]}", "not_proposed")
        for start in range(0, len(waiting), PROPOSALS_A_DIFF):
            change.sign(agent, kinds.Kept(about, finding, tuple(waiting[start : start + PROPOSALS_A_DIFF])))
    elif not marks or (finding == keeping.STALE and marks[-1].time_us <= change.now_us - backing.RECONFIRM_US):
        change.sign(agent, kinds.Kept(about, finding))
