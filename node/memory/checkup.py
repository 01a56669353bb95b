"""What is amiss in the memory, found with no model.

The checkup lists stale cells, decisions without a reason, islands and crowded subjects. The audit lists live cells
whose labels disagree with the evidence, since a gate is only as good as its labels.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Literal

from msgspec.structs import asdict

from sayso.detect import crowds
from sayso.node.memory import ids, keeping, sweeping, views
from sayso.node.memory.reading import Reader
from sayso.store import catalog, epochs, log, sealing
from sayso.store.diff import CellHeader, Content
from sayso.store.tables import Txn
from sayso.trust import disputes, gate, inheritance, ledger, links, mentions, standing, support

KINDS = ("stale", "unreasoned", "island", "crowded")
AUDIT_KINDS = ("weakly_verified", "outbacked", "withdrawn_elsewhere", "unfounded", "consent_differs", "from_the_future")
MOST_EVIDENCE = 3
SHOWN_OF_A_CROWD = 5

_TRIAGE = ("contradicted", "reconfirm", "isolated")
_GIVES_A_REASON = re.compile(
    r"\b(because|since|therefore|so (that|we|it|they|the)|due to|owing to|in order to|as (it|they|we)|given that|"
    r"reason|rationale|why|to (avoid|prevent|keep|reduce|save|allow|ensure|cut|make|let|get|support|meet|stop))\b",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class _Found:
    """A finding that names its cells by id. Only those within the limit have their cells read."""

    kind: str
    id: bytes
    why: str
    cells: list[bytes]
    triage: Literal["reconfirm", "contradicted", "isolated"] | None = None
    terms: list[str] = field(default_factory=list)


def report(reader: Reader, namespace: str | None, stale_days: float | None, limit: int) -> views.Checkup:
    cells = _current_cells(reader, namespace)
    spoken_of = mentions.subjects(reader.txn)  # Most cells are not, and need no further look-up.
    found: list[_Found] = []
    for cell, content in reversed(cells):
        found += _of_a_cell(reader, cell, content, stale_days, cell.id in spoken_of)
    found.sort(key=lambda each: _TRIAGE.index(each.triage or "isolated"))
    found += _islands(reader, cells[::-1], spoken_of) + _crowded(reader.txn, cells)

    def is_kept(each: _Found) -> bool:
        return each.id in spoken_of and bool(standing.kept_marks(reader.txn, reader.rules, each.id, each.kind))

    listed = [each for each in found if each.kind == "stale" or not is_kept(each)]  # Keeping those renews their age.
    shown = asdict(_show(reader, KINDS, listed, limit))
    return views.Checkup(**shown, kept=len(found) - len(listed), sweep=sweeping.progress(reader.txn).last)


def audit(reader: Reader, namespace: str | None, limit: int) -> views.Findings:
    txn, found = reader.txn, []
    # A cell that nothing speaks of, and that nobody has repeated, has no evidence to disagree with but its date.
    future = catalog.written_since(txn, reader.now_us + standing.DAY_US)
    spoken_of = mentions.subjects(txn).union(catalog.repeated(txn), future)
    cells = (log.cell(txn, each) for each in catalog.newest_first(txn, None, namespace) if each in spoken_of)
    for cell in filter(reader.is_offered, cells):
        for kind, why, evidence in _doubts(reader, cell):
            found.append(_Found(kind, cell.id, why, [cell.id, *evidence[:MOST_EVIDENCE]]))
    return _show(reader, AUDIT_KINDS, found, limit)


def subject_of(reader: Reader, finding: str, prefix: str) -> bytes:
    """The id of the cell, or of the crowded subject, that a finding is about."""
    if finding != "crowded":
        return reader.find(prefix).id
    return ids.one_of(_crowded(reader.txn, _current_cells(reader, None)), "crowded subject", prefix).id


def _show(reader: Reader, kinds: Sequence[str], found: list[_Found], limit: int) -> views.Findings:
    by_kind = {kind: [each for each in found if each.kind == kind] for kind in kinds}
    return views.Findings(
        totals={kind: len(some) for kind, some in by_kind.items()},
        findings=[
            views.Finding(
                kind=each.kind,
                id=each.id.hex(),
                why=each.why,
                cells=[reader.side(cell_id) for cell_id in each.cells],
                triage=each.triage,
                terms=each.terms,
            )
            for some in by_kind.values()
            for each in some[:limit]
        ],
    )


def _current_cells(reader: Reader, namespace: str | None) -> list[tuple[CellHeader, Content]]:
    """Newest first."""
    return [(cell, reader.content(cell)) for cell in filter(reader.is_current, catalog.headers(reader.txn, namespace))]


def _crowded(txn: Txn, cells: list[tuple[CellHeader, Content]]) -> list[_Found]:
    texts: defaultdict[str, dict[str, bytes]] = defaultdict(dict)
    for cell, content in cells:
        texts[cell.payload.namespace].setdefault(content.text, cell.id)
    found = [(namespace, crowd) for namespace in sorted(texts) for crowd in crowds.find(list(texts[namespace]))]
    return [
        _Found(
            "crowded",
            _subject_id(txn, namespace, crowd.key),
            f"{len(crowd.texts):,} cells in {namespace} share this subject",
            [texts[namespace][text] for text in crowd.texts[:SHOWN_OF_A_CROWD]],
            terms=crowd.terms,
        )
        for namespace, crowd in sorted(found, key=lambda each: -len(each[1].texts))
    ]


def _subject_id(txn: Txn, namespace: str, subject: str) -> bytes:
    """`keep` sends it to every node, so in a private namespace it must not confirm a guess."""
    if (privacy := epochs.over(txn, namespace)) and (secrets := keeping.secrets_by_root(txn).get(privacy.root)):
        subject = sealing.blind(secrets[0], privacy.root, f"{namespace}/\0{subject}")
    return sha256(f"crowded\0{namespace}\0{subject}".encode()).digest()


def _islands(reader: Reader, cells: list[tuple[CellHeader, Content]], spoken_of: set[bytes]) -> list[_Found]:
    """Notes that have nothing to do with the rest of their namespace, where the rest have to do with each other."""
    by_namespace: defaultdict[str, list[tuple[CellHeader, Content]]] = defaultdict(list)
    for each in cells:
        by_namespace[each[0].payload.namespace].append(each)
    found = []
    for namespace, notes in by_namespace.items():
        apart = [notes[number] for number in crowds.apart([content.text for _, content in notes])]
        for cell, content in apart if 2 * len(apart) < len(notes) else ():
            tied = cell.id in spoken_of and (
                links.of(reader.txn, reader.rules, cell.id) or standing.load(reader.txn, cell.id).backing
            )
            if not (tied or content.tags):
                why = f"it shares no subject with the rest of {namespace}, and has no link, tag or backer"
                found.append(_Found("island", cell.id, why, [cell.id]))
    return found


def _of_a_cell(
    reader: Reader, cell: CellHeader, content: Content, stale_days: float | None, spoken_of: bool
) -> Iterator[_Found]:
    txn, now = reader.txn, standing.load(reader.txn, cell.id) if spoken_of else standing.UNTOUCHED
    linked = links.of(txn, reader.rules, cell.id) if spoken_of else []
    age = standing.age_days(cell, now, reader.now_us)
    fresh = standing.fresh_days(cell) if stale_days is None else stale_days
    if age > fresh and not gate.is_answered(reader.moment, cell):
        opponents = [each.other_than(cell.id) for each in disputes.unsettled_over(txn, cell.id, reader.now_us)]
        why = f"nobody has vouched for this {cell.payload.type} in {age:,.0f} days"
        if opponents:
            yield _Found("stale", cell.id, f"{why}, and it is in dispute", [cell.id, *opponents[:3]], "contradicted")
        elif linked or now.backing:
            yield _Found("stale", cell.id, f"{why}, and others back it or link to it", [cell.id], "reconfirm")
        else:
            yield _Found("stale", cell.id, f"{why}, and nothing backs it or links to it", [cell.id], "isolated")
    reasoned = any(
        (link.payload.source, link.payload.verb) in ((cell.id, "because"), (cell.id, "answers")) for link in linked
    )
    if cell.payload.type == "decision" and not (reasoned or _GIVES_A_REASON.search(content.text)):
        yield _Found("unreasoned", cell.id, "a decision that gives no reason, and has no `because` link", [cell.id])


def _doubts(reader: Reader, cell: CellHeader) -> Iterator[tuple[str, str, list[bytes]]]:
    txn, rules, now_us = reader.txn, reader.rules, reader.now_us
    now, backers = standing.load(txn, cell.id), support.backers(txn, cell.id)

    def gone(other: CellHeader) -> bool:
        return reader.access.may_find(other) and not standing.is_live(txn, other, now_us)

    if backers and all(ledger.score(txn, backer) < rules.policy.min_trust for backer in backers):
        yield "weakly_verified", f"verified, but only by authors of low trust: {', '.join(backers[:5])}", []
    elif not backers and (struck := support.distrusted_confirmers(txn, rules, cell.id)):
        yield "weakly_verified", f"confirmed only by distrusted authors: {', '.join(struck[:5])}", []

    later = (each.new for each in disputes.unsettled_over(txn, cell.id, now_us) if each.prior == cell.id)
    if stronger := [each for each in later if standing.load(txn, each).backing > now.backing]:
        yield "outbacked", "current, but contradicted by a later cell with more backers", stronger

    copies = [copy for copy in gate.copies(txn, rules, cell) if copy.author != cell.author]
    if withdrawn := [copy.id for copy in copies if gone(copy)]:
        yield "withdrawn_elsewhere", "current, but another author's cell that said the same no longer is", withdrawn
    if withheld := [copy.id for copy in copies if not copy.payload.consent and reader.access.may_find(copy)]:
        yield "consent_differs", "consented, but another author wrote the same without consent", withheld

    bases = (log.cell(txn, each) for each in inheritance.foundations(txn, rules, cell.id))
    if fallen := [
        each.id for each in bases if gone(each) and not inheritance.is_under_review(txn, rules, each.id, now_us)
    ]:
        yield "unfounded", "current, but it depends on a cell that no longer is", fallen

    if max(cell.time_us, now.confirmed_us, now.kept_us) > now_us + standing.DAY_US:
        yield "from_the_future", "written or confirmed at a time that is still to come, so it does not age", []
