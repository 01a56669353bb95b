"""What lands in agents' inboxes. A notice is stored in the transaction that causes it, so a crash loses none."""

from sayso.store import inbox, kinds, log
from sayso.store.diff import AnyHeader
from sayso.store.inbox import Notice
from sayso.store.tables import Txn
from sayso.trust import rules
from sayso.trust.disputes import Dispute, Stage
from sayso.trust.nominations import Hint

_KINDS = {
    Stage.OPEN: "dispute",
    Stage.SUSPECT: "dispute",
    Stage.CONFLICT: "ruling",
    Stage.REPLACES: "ruling",
    Stage.DISMISS: "ruling",
}


def on_dispute(txn: Txn, node: str, dispute: Dispute, now_us: int) -> None:
    proposed = dispute.stage is Stage.NOMINATED and dispute.hint is Hint.SUPERSEDE
    kind = "proposal" if proposed else _KINDS.get(dispute.stage)
    cells = [log.cell(txn, each) for each in (dispute.new, dispute.prior) if not proposed or each == dispute.doubted]
    if dispute.update and dispute.outdates and dispute.stage is not Stage.CLOSED:
        kind, cells = "outdated", [cell for cell in cells[1:] if cell.author != cells[0].author]
    own = {cell.agent: cell.id for cell in cells if cell.node == node}
    news = (kind == "ruling" and dispute.ruling) or (kind or "").encode()
    if own and inbox.note_news(txn, dispute.id, news) and kind:
        for agent, cell_id in own.items():
            inbox.post(txn, agent, Notice(kind, now_us, cell_id, dispute.id))


def on_retraction(txn: Txn, node: str, tombstone: AnyHeader, target: bytes, now_us: int) -> None:
    cell, in_force = log.header(txn, target, kinds.Cell), rules.load(txn)
    if cell and cell.node == node and cell.author != tombstone.author and in_force.counts(tombstone):
        kind = "retracted" if in_force.may_withdraw(cell, tombstone) else "proposal"
        inbox.post(txn, cell.agent, Notice(kind, now_us, cell.id))
