"""What lands in agents' inboxes. A notice is stored in the transaction that causes it, so a crash loses none."""

from collections.abc import Iterable
from hashlib import blake2b

import msgspec
from msgspec import Struct

from sayso.store import kinds, log
from sayso.store.diff import AnyHeader
from sayso.store.tables import Table, Txn, add_number, get_number
from sayso.trust import rules
from sayso.trust.disputes import Dispute, Stage
from sayso.trust.nominations import Hint

CURSOR_COUNTER = b"notices"  # In META.

_KINDS = {
    Stage.OPEN: "dispute",
    Stage.SUSPECT: "dispute",
    Stage.CONFLICT: "ruling",
    Stage.REPLACES: "ruling",
    Stage.DISMISS: "ruling",
}


class Notice(Struct, frozen=True):
    """It holds no words, so `forget` has nothing to erase here."""

    kind: str
    time_us: int
    cell: bytes
    dispute: bytes | None = None
    beacon: bytes | None = None


def box_of(agent: str) -> bytes:
    return blake2b(agent.encode(), digest_size=16).digest()


def post(txn: Txn, agent: str, notice: Notice) -> None:
    cursor = add_number(txn, Table.META, CURSOR_COUNTER, 1)
    txn.put(Table.INBOX, box_of(agent) + cursor.to_bytes(8), msgspec.msgpack.encode(notice))


def pass_every_cursor(txn: Txn, now_ms: int) -> None:
    """For a restored store, whose agents may hold cursors from after its backup. Notices come slower than the clock."""
    add_number(txn, Table.META, b"notices", max(0, now_ms - get_number(txn, Table.META, b"notices")))


def on_cells(txn: Txn, cell_ids: Iterable[bytes]) -> None:
    for cell_id in cell_ids if txn.count(Table.BEACONS) else ():
        txn.put(Table.UNMATCHED, add_number(txn, Table.META, b"unmatched", 1).to_bytes(8), cell_id)


def on_dispute(txn: Txn, node: str, dispute: Dispute, now_us: int) -> None:
    proposed = dispute.stage is Stage.NOMINATED and dispute.hint is Hint.SUPERSEDE
    kind = "proposal" if proposed else _KINDS.get(dispute.stage)
    cells = [log.cell(txn, each) for each in (dispute.new, dispute.prior) if not proposed or each == dispute.doubted]
    if dispute.update and dispute.outdates and dispute.stage is not Stage.CLOSED:
        kind, cells = "outdated", [cell for cell in cells[1:] if cell.author != cells[0].author]
    own = {cell.agent: cell.id for cell in cells if cell.node == node}
    said = (kind == "ruling" and dispute.ruling) or (kind or "").encode()
    if own and said != (txn.get(Table.NOTIFIED, dispute.id) or b""):
        txn.put(Table.NOTIFIED, dispute.id, said)
        for agent, cell_id in own.items() if kind else ():
            post(txn, agent, Notice(kind or "", now_us, cell_id, dispute.id))


def on_tombstone(txn: Txn, node: str, tombstone: AnyHeader, now_us: int) -> None:
    payload, in_force = tombstone.payload, rules.load(txn)
    cell = (
        log.header(txn, payload.target, kinds.Cell)
        if isinstance(payload, kinds.Tombstone) and not payload.forget
        else None
    )
    if cell and cell.node == node and cell.author != tombstone.author and in_force.counts(tombstone):
        post(txn, cell.agent, Notice("retracted" if in_force.is_by_judge(tombstone) else "proposal", now_us, cell.id))
