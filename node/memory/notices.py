"""What lands in agents' inboxes. A notice is stored in the transaction that causes it, so a crash loses none."""

from sayso.store import catalog, inbox, kinds, log
from sayso.store.diff import AnyHeader, CellHeader
from sayso.store.inbox import Notice
from sayso.store.tables import Txn
from sayso.trust import disputes, rules, rulings, twins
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
    news = (kind == "ruling" and dispute.ruling) or (kind or "").encode()
    shared = any(twins.is_repeated(txn, log.cell(txn, each)) for each in (dispute.new, dispute.prior))
    own = {cell.agent: cell for cell in cells if cell.node == node}
    if not ((own or shared) and inbox.note_news(txn, dispute.id, news)):
        return
    for cell in own.values():
        if kind and (_is_news(txn, cell.id, dispute, cell.id, kind) or not shared):
            inbox.post(txn, cell.agent, Notice(kind, now_us, cell.id, dispute.id))
    if shared and len({cell.author for cell in cells}) == 2:
        for side in cells:
            _tell_the_twins(txn, node, dispute, side, kind or "", now_us)


def on_twin(txn: Txn, cell: CellHeader, now_us: int) -> None:
    """A cell that repeats disputed words is in that dispute from the start."""
    for dispute in () if cell.payload.restates else disputes.unsettled_over(txn, cell.id, now_us):
        if _is_news(txn, cell.id, dispute, cell.id, "dispute"):
            inbox.post(txn, cell.agent, Notice("dispute", now_us, cell.id, dispute.id))


def _tell_the_twins(txn: Txn, node: str, dispute: Dispute, side: CellHeader, kind: str, now_us: int) -> None:
    """What all of them were last told is noted under the first, so that the next such dispute reads none."""
    content, other = log.content_of(txn, side), log.cell(txn, dispute.other_than(side.id))
    first = content and next(catalog.twins(txn, side.payload.namespace, content), None)
    if first and _is_news(txn, b"*" + first, dispute, side.id, kind) and kind:
        for twin_id, author in twins.current(txn, twins.claim_of(txn, side)):
            agent, _, its_node = author.rpartition("@")
            if its_node == node and author != other.author and _is_news(txn, twin_id, dispute, side.id, kind):
                inbox.post(txn, agent, Notice(kind, now_us, twin_id, dispute.id))


def _is_news(txn: Txn, about: bytes, dispute: Dispute, side: bytes, kind: str) -> bool:
    """Notes what is told about a cell on that side. Of all the twins of an opponent, it is told once."""
    other = log.cell(txn, dispute.other_than(side))
    claim, known = twins.claim_of(txn, other), inbox.opponents_told_of(txn, about)
    alike = (each for each in known if twins.claim_of(txn, log.cell(txn, each)) == claim)
    opponent = next(alike, other.id) if twins.is_repeated(txn, other) else other.id
    lost = kind == "ruling" and any(each.id == dispute.ruling for each in rulings.against(txn, side))
    news = f"{dispute.stage} {lost}" if kind == "ruling" else kind
    return inbox.note_news(txn, about + opponent, news.encode())


def on_retraction(txn: Txn, node: str, tombstone: AnyHeader, target: bytes, now_us: int) -> None:
    cell, in_force = log.header(txn, target, kinds.Cell), rules.load(txn)
    if cell and cell.node == node and cell.author != tombstone.author and in_force.counts(tombstone):
        kind = "retracted" if in_force.may_withdraw(cell, tombstone) else "proposal"
        inbox.post(txn, cell.agent, Notice(kind, now_us, cell.id))
