"""The audit: live cells whose labels disagree with the evidence. A gate is only as good as its labels."""

from collections.abc import Iterator

from sayso.node.memory import views
from sayso.node.memory.checkup import Found, show
from sayso.node.memory.reading import Reader
from sayso.store import catalog, log
from sayso.store.diff import CellHeader
from sayso.trust import disputes, freshness, gate, inheritance, ledger, mentions, standing

KINDS = ("weakly_verified", "outbacked", "withdrawn_elsewhere", "unfounded", "consent_differs", "from_the_future")
MOST_EVIDENCE = 3


def report(reader: Reader, namespace: str | None, limit: int) -> views.Findings:
    found: dict[str, list[Found]] = {kind: [] for kind in KINDS}
    txn = reader.txn
    # A cell that nothing speaks of, and that nobody has repeated, has no evidence to disagree with but its date.
    future = catalog.written_since(txn, reader.now_us + freshness.DAY_US)
    spoken_of = mentions.subjects(txn).union(catalog.repeated(txn), future)
    cells = (log.cell(txn, each) for each in catalog.newest_first(txn, None, namespace) if each in spoken_of)
    for cell in filter(reader.is_offered, cells):
        for kind, why, evidence in _doubts(reader, cell):
            found[kind].append(Found(kind, cell.id, why, [cell.id, *evidence[:MOST_EVIDENCE]]))
    return show(reader, found, limit)


def _doubts(reader: Reader, cell: CellHeader) -> Iterator[tuple[str, str, list[bytes]]]:
    txn, rules, now_us = reader.txn, reader.rules, reader.now_us
    now = standing.load(txn, cell.id)

    def gone(other: CellHeader) -> bool:
        return reader.access.may_find(other) and not standing.is_live(txn, other, now_us)

    if now.backers and all(ledger.score(txn, backer) < rules.policy.min_trust for backer in now.backers):
        yield "weakly_verified", f"verified, but only by authors of low trust: {', '.join(now.backers[:5])}", []
    elif not now.backers and (struck := standing.distrusted_confirmers(txn, rules, cell.id)):
        yield "weakly_verified", f"confirmed only by distrusted authors: {', '.join(struck[:5])}", []

    later = (each.new for each in disputes.unsettled_over(txn, cell.id, now_us) if each.prior == cell.id)
    if stronger := [each for each in later if len(standing.load(txn, each).backers) > len(now.backers)]:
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

    if max(cell.time_us, now.confirmed_us, now.kept_us) > now_us + freshness.DAY_US:
        yield "from_the_future", "written or confirmed at a time that is still to come, so it does not age", []
