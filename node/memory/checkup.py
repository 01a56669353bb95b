"""What the checkup finds with no model: stale cells, decisions without a reason, islands and crowded subjects."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Literal

from msgspec.structs import asdict

from sayso.detect import crowds
from sayso.node.memory import ids, sweeping, views
from sayso.node.memory.reading import Reader
from sayso.store import catalog
from sayso.store.content import Content
from sayso.store.diff import CellHeader
from sayso.trust import disputes, freshness, gate, keeping, links, mentions, standing

KINDS = ("stale", "unreasoned", "island", "crowded")
SHOWN_OF_A_CROWD = 5

_TRIAGE = ("contradicted", "reconfirm", "isolated")
_GIVES_A_REASON = re.compile(
    r"\b(because|since|therefore|so (that|we|it|they|the)|due to|owing to|in order to|as (it|they|we)|given that|"
    r"reason|rationale|why|to (avoid|prevent|keep|reduce|save|allow|ensure|cut|make|let|get|support|meet|stop))\b",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Found:
    """A finding that names its cells by id. Only those within the limit have their cells read."""

    kind: str
    id: bytes
    why: str
    cells: list[bytes]
    triage: Literal["reconfirm", "contradicted", "isolated"] | None = None
    terms: list[str] = field(default_factory=list)


def report(reader: Reader, namespace: str | None, stale_days: float | None, limit: int) -> views.Checkup:
    found: dict[str, list[Found]] = {kind: [] for kind in KINDS}
    cells = _current_cells(reader, namespace)
    spoken_of = mentions.subjects(reader.txn)  # Most cells are not, and need no further look-up.
    for cell, content in reversed(cells):
        for each in _of_a_cell(reader, cell, content, stale_days, cell.id in spoken_of):
            found[each.kind].append(each)
    found["stale"].sort(key=lambda each: _TRIAGE.index(each.triage or "isolated"))
    found["island"] = _islands(reader, cells[::-1], spoken_of)
    found["crowded"] = _crowded(cells)

    def is_kept(each: Found) -> bool:
        return each.id in spoken_of and bool(keeping.marks(reader.txn, reader.rules, each.id, each.kind))

    before = sum(map(len, found.values()))
    for kind in KINDS[1:]:  # Keeping a stale cell renews its age instead.
        found[kind] = [each for each in found[kind] if not is_kept(each)]
    kept, last_sweep = before - sum(map(len, found.values())), sweeping.progress(reader.txn).last
    return views.Checkup(**asdict(show(reader, found, limit)), kept=kept, sweep=last_sweep)


def subject_of(reader: Reader, finding: str, prefix: str) -> bytes:
    """The id of the cell, or of the crowded subject, that a finding is about."""
    if finding != "crowded":
        return reader.find(prefix).id
    return ids.one_of(_crowded(_current_cells(reader, None)), "crowded subject", prefix).id


def show(reader: Reader, found: dict[str, list[Found]], limit: int) -> views.Findings:
    return views.Findings(
        totals={kind: len(some) for kind, some in found.items()},
        findings=[
            views.Finding(
                kind=each.kind,
                id=each.id.hex(),
                why=each.why,
                cells=[reader.side(cell_id) for cell_id in each.cells],
                triage=each.triage,
                terms=each.terms,
            )
            for some in found.values()
            for each in some[:limit]
        ],
    )


def _current_cells(reader: Reader, namespace: str | None) -> list[tuple[CellHeader, Content]]:
    """Newest first."""
    return [(cell, reader.content(cell)) for cell in filter(reader.is_current, catalog.headers(reader.txn, namespace))]


def _crowded(cells: list[tuple[CellHeader, Content]]) -> list[Found]:
    texts: defaultdict[str, dict[str, bytes]] = defaultdict(dict)
    for cell, content in cells:
        texts[cell.payload.namespace].setdefault(content.text, cell.id)
    found = [(namespace, crowd) for namespace in sorted(texts) for crowd in crowds.find(list(texts[namespace]))]
    return [
        Found(
            "crowded",
            sha256(f"crowded\0{namespace}\0{crowd.key}".encode()).digest(),
            f"{len(crowd.texts):,} cells in {namespace} share this subject",
            [texts[namespace][text] for text in crowd.texts[:SHOWN_OF_A_CROWD]],
            terms=crowd.terms,
        )
        for namespace, crowd in sorted(found, key=lambda each: -len(each[1].texts))
    ]


def _islands(reader: Reader, cells: list[tuple[CellHeader, Content]], spoken_of: set[bytes]) -> list[Found]:
    """Notes that have nothing to do with the rest of their namespace, where the rest have to do with each other."""
    by_namespace: defaultdict[str, list[tuple[CellHeader, Content]]] = defaultdict(list)
    for each in cells:
        by_namespace[each[0].payload.namespace].append(each)
    found = []
    for namespace, its in by_namespace.items():
        apart = [its[number] for number in crowds.apart([content.text for _, content in its])]
        for cell, content in apart if 2 * len(apart) < len(its) else ():
            tied = cell.id in spoken_of and (
                links.of(reader.txn, reader.rules, cell.id) or standing.load(reader.txn, cell.id).backers
            )
            if not (tied or content.tags):
                why = f"it shares no subject with the rest of {namespace}, and has no link, tag or backer"
                found.append(Found("island", cell.id, why, [cell.id]))
    return found


def _of_a_cell(
    reader: Reader, cell: CellHeader, content: Content, stale_days: float | None, spoken_of: bool
) -> Iterator[Found]:
    txn, now = reader.txn, standing.load(reader.txn, cell.id) if spoken_of else standing.UNTOUCHED
    linked = links.of(txn, reader.rules, cell.id) if spoken_of else []
    age = freshness.age_days(cell, now, reader.now_us)
    fresh = freshness.fresh_days(cell) if stale_days is None else stale_days
    if age > fresh and not gate.is_answered(reader.moment, cell):
        opponents = [each.other_than(cell.id) for each in disputes.unsettled_over(txn, cell.id, reader.now_us)]
        why = f"nobody has vouched for this {cell.payload.type} in {age:,.0f} days"
        if opponents:
            yield Found("stale", cell.id, f"{why}, and it is in dispute", [cell.id, *opponents[:3]], "contradicted")
        elif linked or now.backers:
            yield Found("stale", cell.id, f"{why}, and others back it or link to it", [cell.id], "reconfirm")
        else:
            yield Found("stale", cell.id, f"{why}, and nothing backs it or links to it", [cell.id], "isolated")
    reasoned = any(
        (link.payload.source, link.payload.verb) in ((cell.id, "because"), (cell.id, "answers")) for link in linked
    )
    if cell.payload.type == "decision" and not (reasoned or _GIVES_A_REASON.search(content.text)):
        yield Found("unreasoned", cell.id, "a decision that gives no reason, and has no `because` link", [cell.id])
