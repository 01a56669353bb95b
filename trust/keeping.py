"""Findings that someone has marked as kept, and the proposals to retract a cell that nobody has yet answered."""

from sayso.store import kinds, log
from sayso.store.diff import CellHeader, Header
from sayso.store.tables import Table, Txn
from sayso.trust import links, mentions
from sayso.trust.rules import Rules

STALE, RETRACTION = "stale", "retraction"


def marks(txn: Txn, rules: Rules, about: bytes, finding: str) -> list[Header[kinds.Kept]]:
    """Those that count: a judge's, or one by the author of the cell."""
    found = [mark for mark in mentions.of(txn, about, kinds.Kept) if mark.payload.finding == finding]
    cell = log.header(txn, about, kinds.Cell) if found else None
    return [
        mark
        for mark in found
        if links.stands(txn, rules, mark) and (rules.may_withdraw(cell, mark) if cell else rules.is_by_judge(mark))
    ]


def proposed_retractions(txn: Txn, rules: Rules, cell: CellHeader) -> list[Header[kinds.Tombstone]]:
    declined = {proposal for mark in marks(txn, rules, cell.id, RETRACTION) for proposal in mark.payload.proposals}
    return [
        tombstone
        for tombstone in mentions.of(txn, cell.id, kinds.Tombstone)
        if rules.counts(tombstone)
        and not (tombstone.payload.forget or rules.may_withdraw(cell, tombstone) or tombstone.id in declined)
    ]


def proposed_for_retraction(txn: Txn, cell_id: bytes = b"") -> list[bytes]:
    """The ids of the live cells with such a proposal; or just `cell_id`, if it is one."""
    return [each for each, _ in txn.scan(Table.PROPOSED, cell_id)]
