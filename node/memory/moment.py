"""What holds of a cell at the moment of reading: now, or as the memory stood at an earlier one."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from sayso.node.memory import keyed
from sayso.store import kinds, log
from sayso.store.content import Content
from sayso.store.diff import Header, time_at
from sayso.store.tables import Table, Txn
from sayso.trust import disputes, inheritance, restatements, rulings, standing
from sayso.trust.disputes import Dispute
from sayso.trust.rules import Rules
from sayso.trust.standing import Status

_NEVER_TRUE = (Status.FORGOTTEN, Status.DISTRUSTED, Status.WRONG)
# The source that an import gives a note of a Markdown or text file.
_LINE_OF_PROSE = re.compile(r"(.*(?:\.(?:md|mdc|mdx|markdown|txt|text)|rules|<stdin>)):\d+", re.IGNORECASE)


@dataclass(frozen=True)
class Moment:
    txn: Txn
    rules: Rules
    time_us: int
    is_now: bool = True

    def has_come(self, cell: Header[kinds.Cell]) -> bool:
        return self.is_now or rulings.said_us(cell) <= self.time_us

    def status(self, cell: Header[kinds.Cell]) -> Status:
        """A cell that was replaced held until its successor was true, which may be long before that was written."""
        now = standing.load(self.txn, cell.id)
        if self.is_now or now.withdrawn_at is None or now.status in _NEVER_TRUE:
            return now.status
        later = (log.cell(self.txn, each) for each in inheritance.successors(self.txn, self.rules, cell))
        ended = time_at(now.withdrawn_at) <= self.time_us or any(map(self.has_come, later))
        return now.status if ended else Status.LIVE

    def is_live(self, cell: Header[kinds.Cell]) -> bool:
        return self.has_come(cell) and self.status(cell) is Status.LIVE and not standing.is_expired(cell, self.time_us)

    def has_lost_its_key(self, cell: Header[kinds.Cell], content: Content | None = None) -> bool:
        if not keyed.is_outdated(self.txn, cell, content):
            return False
        if self.is_now:
            return True
        key = (content or log.content_of(self.txn, cell) or Content("")).key
        versions = keyed.versions(self.txn, cell.payload.namespace, cell.id.hex() if key is None else key)
        then = (each for each in versions if self.has_come(each) and self.status(each) not in keyed.OVERRULED)
        return max([cell, *then], key=rulings.in_time).id != cell.id

    def outdating(self, cell: Header[kinds.Cell]) -> list[tuple[Header[kinds.Cell], Dispute]]:
        """The later cells that put this one out of date, latest first."""
        if not (cell.payload.restates or self.txn.first(Table.UPDATES, cell.id)):  # As for most cells.
            return []
        own = (cell.id, restatements.original_id(self.txn, cell.id))
        found = (each for each in disputes.outdating(self.txn, cell) if each.first_prior in own)
        return list(self._standing(cell, ((self._then(each.first_new, each.new), each) for each in found)))

    def outdated(self, cell: Header[kinds.Cell]) -> list[tuple[Header[kinds.Cell], Dispute]]:
        """The earlier cells that this one puts out of date, latest first."""
        own = (cell.id, restatements.original_id(self.txn, cell.id))
        found = (each for each in disputes.outdating(self.txn, cell) if each.first_new in own)
        return list(self._standing(cell, ((self._then(each.first_prior, each.prior), each) for each in found)))

    def are_of_one_file(self, *cells: Header[kinds.Cell]) -> bool:
        """A file's lines have no order in time. Sources are in bodies, so derived state cannot know this."""
        sources = ((log.content_of(self.txn, cell) or Content("")).source or "" for cell in cells)
        files = {found and found[1] for found in map(_LINE_OF_PROSE.fullmatch, sources)}
        return len(files) == 1 and None not in files

    def _then(self, first: bytes, last: bytes) -> bytes:
        """Of an original and the restatement that stands for it now, the one that did at this moment."""
        return last if self.has_come(log.cell(self.txn, last)) else first

    def _standing(
        self, cell: Header[kinds.Cell], found: Iterator[tuple[bytes, Dispute]]
    ) -> Iterator[tuple[Header[kinds.Cell], Dispute]]:
        others = [(log.cell(self.txn, other_id), dispute) for other_id, dispute in found]
        for other, dispute in sorted(others, key=lambda each: rulings.in_time(each[0]), reverse=True):
            if self.is_live(other) and (dispute.update or not self.are_of_one_file(cell, other)):
                yield other, dispute
