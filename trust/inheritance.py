"""A contradiction travels along links: a cell that depends on one that gave way is queued against what replaced it.

It goes one link at a time, and on from there only when a judge rules against the dependent cell. It moves nothing, so
it is worked out when the queue is read.
"""

from collections.abc import Iterator
from itertools import groupby, product
from math import inf

from sayso.store import kinds, log
from sayso.store.diff import CellHeader, Header
from sayso.store.tables import Table, Txn
from sayso.trust import disputes, links, mentions, rulings, standing
from sayso.trust.disputes import Dispute
from sayso.trust.mentions import Pair
from sayso.trust.nominations import Hint
from sayso.trust.rules import Rules
from sayso.trust.standing import Status


def every(txn: Txn, rules: Rules, now_us: int) -> Iterator[Dispute]:
    """Also those that have been ruled on. A pair comes once for each link that leads to it."""
    for target, _ in groupby(key[:32] for key, _ in txn.scan(Table.LINKS)):
        now = standing.load(txn, target)
        if now.contradictions or now.status is not Status.LIVE:
            to_it = [link for link in _carrying(txn, rules, target) if link.payload.target == target]
            yield from _along(txn, rules, target, to_it, now_us)


def is_under_review(txn: Txn, rules: Rules, target: bytes, now_us: int) -> bool:
    """Whether there is a live cell against which those that depend on this one are queued."""
    return any(standing.is_live(txn, log.cell(txn, each), now_us) for each in _against(txn, rules, target))


def depends_on(txn: Txn, rules: Rules, cell_id: bytes, new: bytes) -> bool:
    """Whether a cell depends on one that `new` contradicts or stands in place of."""
    return any(new in _against(txn, rules, target) for target in foundations(txn, rules, cell_id))


def foundations(txn: Txn, rules: Rules, cell_id: bytes) -> list[bytes]:
    return [link.payload.target for link in _carrying(txn, rules, cell_id) if link.payload.source == cell_id]


def dependents(txn: Txn, rules: Rules, cell_id: bytes) -> list[bytes]:
    return [link.payload.source for link in _carrying(txn, rules, cell_id) if link.payload.target == cell_id]


def successors(txn: Txn, rules: Rules, cell: CellHeader, *, inherited: bool = False) -> list[bytes]:
    """The cells that took this one's place. One against which it fell by inheritance is on another subject."""
    ruled = (each for each in rulings.against(txn, cell.id) if inherited or each.payload.hint != Hint.INHERITED)
    replacing = [cell_id for cell_id, _ in standing.replacements(txn, rules, cell)]
    return replacing + [rulings.winner(each) for each in ruled]


def predecessors(txn: Txn, rules: Rules, cell: CellHeader) -> list[CellHeader]:
    others = (log.header(txn, other_id, kinds.Cell) for other_id in mentions.paired_with(txn, cell.id))
    return [other for other in others if other and cell.id in successors(txn, rules, other)]


def line_after(txn: Txn, rules: Rules, cell_id: bytes, *, inherited: bool = False, most: float = inf) -> list[bytes]:
    """A cell's successors, and theirs."""
    line, seen = [cell_id], {cell_id}
    for each in line:
        for later in successors(txn, rules, log.cell(txn, each), inherited=inherited):
            if later not in seen and len(line) <= most:
                seen.add(later)
                line.append(later)
    return line[1:]


def _carrying(txn: Txn, rules: Rules, cell_id: bytes) -> list[Header[kinds.Link]]:
    return [link for link in links.of(txn, rules, cell_id) if link.payload.verb in (rules.policy.carried_by or ())]


def _along(txn: Txn, rules: Rules, target: bytes, to_it: list[Header[kinds.Link]], now_us: int) -> Iterator[Dispute]:
    for new, link in product(_against(txn, rules, target) if to_it else (), to_it):
        dependent = link.payload.source
        sides = rulings.sides(txn, rules, Pair.of(dependent, new))
        if sides and dependent != new and all(standing.is_live(txn, cell, now_us) for cell in sides):
            yield disputes.nominated(txn, sides, Hint.INHERITED, link.id, dependent)


def _against(txn: Txn, rules: Rules, target: bytes) -> list[bytes]:
    """The cells that contradict the target, and all that have since stood in its place."""
    found = [each.new for each in disputes.over(txn, target) if each.edge and not each.ruling and each.prior == target]
    return list(dict.fromkeys(found + line_after(txn, rules, target, inherited=True)))
