"""What holds of a cell at the moment of reading: now, or as the memory stood at an earlier one."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from sayso.store import log
from sayso.store.diff import CellHeader, Content, time_at
from sayso.store.tables import Txn
from sayso.trust import disputes, inheritance, keyed, rulings, standing, updates
from sayso.trust.disputes import Dispute
from sayso.trust.rules import Rules
from sayso.trust.rulings import Sides
from sayso.trust.standing import Status

_NEVER_TRUE = (Status.FORGOTTEN, Status.DISTRUSTED, Status.WRONG)


@dataclass(frozen=True)
class Moment:
    txn: Txn
    rules: Rules
    time_us: int
    is_now: bool = True
    _holders: dict[tuple[str, str], CellHeader | None] = field(default_factory=dict)

    def has_come(self, cell: CellHeader) -> bool:
        return self.is_now or rulings.said_us(cell) <= self.time_us

    def status(self, cell: CellHeader) -> Status:
        """A cell that was replaced held until its successor was true, which may be long before that was written."""
        now = standing.load(self.txn, cell.id)
        if self.is_now or now.withdrawn_at is None or now.status in _NEVER_TRUE:
            return now.status
        later = (log.cell(self.txn, each) for each in inheritance.successors(self.txn, self.rules, cell))
        ended = time_at(now.withdrawn_at) <= self.time_us or any(map(self.has_come, later))
        return now.status if ended else Status.LIVE

    def is_live(self, cell: CellHeader) -> bool:
        return self.has_come(cell) and self.status(cell) is Status.LIVE and not standing.is_expired(cell, self.time_us)

    def has_lost_its_key(self, cell: CellHeader, content: Content | None = None) -> bool:
        if not keyed.has_lost_its_key(self.txn, cell, content):
            return False
        holder = None if self.is_now else self._holder(cell)
        return self.is_now or bool(holder and rulings.in_time(holder) > rulings.in_time(cell))

    def is_replaced(self, cell: CellHeader, content: Content | None = None) -> bool:
        """Whether losing its key hides the cell. It does not if the cell is protected against updates."""
        if not self.has_lost_its_key(cell, content):
            return False
        txn, rules, holder = self.txn, self.rules, self._holder(cell)
        if holder is None or holder.author == cell.author or rules.policy.updates != "replace":
            return True
        if not self.is_live(holder):
            return not updates.is_established(txn, rules, cell)
        backdated = holder.payload.said_us is not None and holder.payload.said_us < rulings.said_us(cell)
        return not (backdated or updates.is_protected(txn, rules, Sides(cell, holder)))

    def outdated_by(self, cell: CellHeader) -> list[tuple[CellHeader, Dispute]]:
        """The later cells that put this one out of date, latest first."""
        if not updates.may_be_outdated(self.txn, cell):
            return []
        found = disputes.updates_to(self.txn, cell)
        return list(self._live_latest_first((self._as_of_then(each.first_new, each.new), each) for each in found))

    def outdates(self, cell: CellHeader) -> list[tuple[CellHeader, Dispute]]:
        """The earlier cells that this one puts out of date, latest first."""
        found = disputes.updates_over(self.txn, cell, updates.LATER)
        return list(self._live_latest_first((self._as_of_then(each.first_prior, each.prior), each) for each in found))

    def _holder(self, cell: CellHeader) -> CellHeader | None:
        key = (log.content_of(self.txn, cell) or Content("")).key
        place = cell.payload.namespace, cell.id.hex() if key is None else key
        if self.is_now:
            return keyed.holder(self.txn, *place)
        if place not in self._holders:
            then = filter(self.has_come, keyed.versions(self.txn, *place))
            standing_then = (each for each in then if self.status(each) not in keyed.OVERRULED)
            self._holders[place] = max(standing_then, key=rulings.in_time, default=None)
        return self._holders[place]

    def _as_of_then(self, first: bytes, last: bytes) -> bytes:
        """Of an original and the restatement that stands for it now, the one that did at this moment."""
        return last if self.has_come(log.cell(self.txn, last)) else first

    def _live_latest_first(self, found: Iterator[tuple[bytes, Dispute]]) -> Iterator[tuple[CellHeader, Dispute]]:
        others = [(log.cell(self.txn, other_id), dispute) for other_id, dispute in found]
        for other, dispute in sorted(others, key=lambda each: rulings.in_time(each[0]), reverse=True):
            if self.is_live(other) and disputes.is_in_order(self.txn, dispute):
                yield other, dispute
