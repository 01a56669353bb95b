"""Words said again while they still seemed current. If they were not, the repeat was news, and is written after all.

The usual drink is tea, then coffee, then tea: the third note may come before anyone has compared the first two.
"""

from typing import TYPE_CHECKING

from msgspec.structs import replace

from sayso.store import kinds, log
from sayso.store.diff import Header, id_at, position_of, time_at
from sayso.store.tables import Table
from sayso.trust import disputes, restatements, rulings, standing
from sayso.trust.disputes import Dispute

if TYPE_CHECKING:
    from sayso.node.memory.replica import Change


def note(change: "Change", cell: Header[kinds.Cell]) -> None:
    said = position_of(change.replica.clock.tick(change.now_us), cell.id)
    change.txn.put(Table.REPEATED, restatements.original(change.txn, cell).id, said)


def on_dispute(change: "Change", dispute: Dispute) -> None:
    txn = change.txn
    said = txn.get(Table.REPEATED, dispute.first_prior) if dispute.outdates else None
    if said and time_at(said) > rulings.said_us(log.cell(txn, dispute.first_new)):
        cell = log.cell(txn, id_at(said))
        content = log.content_of(txn, cell)
        if content and standing.is_live(txn, cell, change.now_us) and disputes.is_outdated(txn, cell, change.now_us):
            txn.delete(Table.REPEATED, dispute.first_prior)
            anew = replace(cell.payload, supersedes=None, restates=None, said_us=time_at(said))
            change.sign(cell.agent, anew, content)
