"""Whether two cells can be in dispute at all, and which ruling on them stands."""

from typing import NamedTuple

from sayso.store import kinds, log
from sayso.store.diff import CellHeader, Header
from sayso.store.tables import Table, Txn
from sayso.trust import mentions, restatements
from sayso.trust.mentions import Pair
from sayso.trust.rules import Rules
from sayso.trust.state import State, decode

AGAINST_A_CELL = ("conflict", "replaces")
VERDICTS = (*AGAINST_A_CELL, "dismiss", "reopen")


class Sides(NamedTuple):
    prior: CellHeader
    new: CellHeader


def said_us(cell: CellHeader) -> int:
    """When the cell was true. It cannot say that this is later than its writing."""
    return cell.time_us if cell.payload.said_us is None else min(cell.payload.said_us, cell.time_us)


def in_time(cell: CellHeader) -> tuple[int, bytes]:
    """Sorts cells from the earlier to the later."""
    return said_us(cell), cell.position


def sides(txn: Txn, rules: Rules, pair: Pair) -> Sides | None:
    """The two cells, earlier first, if both are here with consent, and were current at one time."""
    one, other = (log.header(txn, cell_id, kinds.Cell) for cell_id in pair)
    if one is None or other is None or not all(rules.counts(cell) and cell.payload.consent for cell in (one, other)):
        return None
    prior, new = sorted((one, other), key=in_time)

    def outlasts(cell: CellHeader) -> bool:
        return cell.payload.expires_us is None or cell.payload.expires_us > said_us(new)

    return Sides(prior, new) if outlasts(prior) or any(map(outlasts, restatements.of(txn, prior.id))) else None


def not_overridden(txn: Txn, rules: Rules, pair: Pair) -> list[Header[kinds.Ruling]]:
    valid = [
        ruling
        for ruling in mentions.of(txn, pair.dispute_id, kinds.Ruling)
        if rules.counts(ruling)
        and rules.is_by_judge(ruling)
        and ruling.payload.verdict in VERDICTS
        and (ruling.payload.against in pair or ruling.payload.verdict not in AGAINST_A_CELL)
    ]
    overridden = {ruling_id for ruling in valid for ruling_id in ruling.payload.overrides}
    return [ruling for ruling in valid if ruling.id not in overridden]


def in_force(txn: Txn, rules: Rules, pair: Pair) -> Header[kinds.Ruling] | None:
    """Time decides only between rulings that were made without knowledge of each other."""
    standing = not_overridden(txn, rules, pair)
    return standing[-1] if standing and standing[-1].payload.verdict != "reopen" else None


def update(state: State, rules: Rules, pair: Pair) -> list[bytes]:
    """Note which cell the ruling goes against. Returns the cells for which that changed."""
    ruling = in_force(state.txn, rules, pair) if sides(state.txn, rules, pair) else None
    changed = []
    for cell_id in pair:
        lost = ruling and ruling.payload.verdict in AGAINST_A_CELL and ruling.payload.against == cell_id
        if state.write(Table.VERDICTS, cell_id + pair.dispute_id, ruling.id if ruling and lost else None):
            changed.append(cell_id)
    return changed


def against(txn: Txn, cell_id: bytes) -> list[Header[kinds.Ruling]]:
    """With those against its original, but for one that only chose between two ways of saying it."""
    first = restatements.original_id(txn, cell_id)
    inherited = _naming(txn, first) if first != cell_id else []
    return _naming(txn, cell_id) + [
        ruling for ruling in inherited if restatements.original_id(txn, winner(ruling)) != first
    ]


def winner(ruling: Header[kinds.Ruling]) -> bytes:
    told = ruling.payload
    return told.prior if told.against == told.new else told.new


def _naming(txn: Txn, cell_id: bytes) -> list[Header[kinds.Ruling]]:
    found = (log.header(txn, decode(row, bytes), kinds.Ruling) for _, row in txn.scan(Table.VERDICTS, cell_id))
    return [ruling for ruling in found if ruling]
