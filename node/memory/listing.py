"""Listing cells, and the filters that a list and a search share."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import Any

from sayso.node.memory import views
from sayso.node.memory.reading import Reader
from sayso.node.memory.views import datetime_of
from sayso.store import catalog, labels, log
from sayso.store.diff import CellHeader
from sayso.store.errors import Invalid, NotFound
from sayso.trust import keyed, promotion


@dataclass(frozen=True)
class Filter:
    namespace: str | None = None
    author: str | None = None
    type: str | None = None
    tags: Sequence[str] = ()
    since: datetime | None = None
    until: datetime | None = None
    min_layer: int = 0
    min_trust: float = 0.0
    metadata: dict[str, Any] | None = None
    latest: bool = False

    def __post_init__(self) -> None:
        for time in filter(None, (self.since, self.until)):
            views.microseconds(time)  # It refuses a time without a timezone.
        if not 0 <= self.min_trust <= 1:
            raise Invalid(f"the minimum trust must be from 0 to 1, not {self.min_trust}")
        if isinstance(self.tags, str):
            raise Invalid("tags must be a list of strings")

    @property
    def labels(self) -> list[str]:
        return labels.of_filter(self.author, self.type, self.tags, self.metadata or {})

    def passes(self, reader: Reader, cell: CellHeader) -> bool:
        """The namespace is left to the indexes."""
        txn = reader.txn
        if (
            self.author not in (None, cell.author, cell.agent)
            or self.type not in (None, cell.payload.type)
            or (self.since and datetime_of(cell.time_us) < self.since)
            or (self.until and datetime_of(cell.time_us) >= self.until)
            or (self.min_trust and reader.trust(cell.author) < self.min_trust)
            or (self.min_layer and promotion.layer(txn, reader.policy, cell, reader.now_us) < self.min_layer)
        ):
            return False
        if not (self.tags or self.metadata or self.latest):
            return True
        content = reader.content(cell)
        held = json.loads(content.metadata or "{}") if self.metadata else {}
        return (
            set(self.tags) <= set(content.tags)
            and all(name in held and _same(held[name], value) for name, value in (self.metadata or {}).items())
            and (not self.latest or _holds(reader, cell, content.key))
        )


def cells(reader: Reader, wanted: Filter, withdrawn: bool, before: str | None, limit: int) -> list[views.Cell]:
    start = reader.find(before).position if before else None
    found = catalog.newest_first(reader.txn, start, wanted.namespace, wanted.labels)
    headers = (log.cell(reader.txn, cell_id) for cell_id in found)

    def shown(cell: CellHeader) -> bool:
        return reader.access.may_find(cell) and reader.moment.has_come(cell) if withdrawn else reader.is_listed(cell)

    page = islice((each for each in headers if wanted.passes(reader, each) and shown(each)), limit)
    return [reader.cell(cell) for cell in list(reader.within_a_page(page))]


def lookup(reader: Reader, namespace: str, key: str) -> views.Cell:
    cell = keyed.holder(reader.txn, namespace, key)
    if cell and reader.access.may_find(cell):
        log.require_sound(reader.txn, cell)
    if cell is None or not reader.is_offered(cell):
        raise NotFound(f"no live cell in {namespace!r} has the key {key[:80]!r}")
    return reader.cell(cell)


def namespaces(reader: Reader, root: str | None) -> list[views.Namespace]:
    counts = Counter(cell.payload.namespace for cell in catalog.headers(reader.txn, root) if reader.is_listed(cell))
    return [views.Namespace(name=name, cells=counts[name]) for name in sorted(counts)]


def _holds(reader: Reader, cell: CellHeader, key: str | None) -> bool:
    if key is None or not reader.moment.is_now:
        return not reader.moment.has_lost_its_key(cell)
    found = keyed.holder(reader.txn, cell.payload.namespace, key)
    return found is not None and found.id == cell.id


def _same(one: object, other: object) -> bool:
    """In JSON, true is not 1."""
    return one == other and isinstance(one, bool) == isinstance(other, bool)
