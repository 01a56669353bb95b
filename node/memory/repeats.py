"""Words said again while they still seemed current. If they were not, the repeat was news, and is written after all.

The usual drink is tea, then coffee, then tea: the third note may come before anyone has compared the first two.
"""

from msgspec.structs import replace

from sayso.store import kinds, log
from sayso.store.content import Content
from sayso.store.diff import Header, id_at, position_of, time_at
from sayso.store.tables import Table, Txn
from sayso.trust import disputes, restatements, rulings, standing
from sayso.trust.disputes import Dispute


def note(txn: Txn, cell: Header[kinds.Cell], time_us: int) -> None:
    txn.put(Table.REPEATED, restatements.original(txn, cell).id, position_of(time_us, cell.id))


def take_news(txn: Txn, dispute: Dispute, now_us: int) -> tuple[str, kinds.Cell, Content] | None:
    """The agent, header and body of a repeat that this dispute shows to have been news."""
    said = txn.get(Table.REPEATED, dispute.first_prior) if dispute.outdates else None
    if said and time_at(said) > rulings.said_us(log.cell(txn, dispute.first_new)):
        cell = log.cell(txn, id_at(said))
        content = log.content_of(txn, cell)
        if content and standing.is_live(txn, cell, now_us) and disputes.is_outdated(txn, cell, now_us):
            txn.delete(Table.REPEATED, dispute.first_prior)
            return cell.agent, replace(cell.payload, supersedes=None, restates=None, said_us=time_at(said)), content
    return None
