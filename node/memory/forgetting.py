"""`forget`: which cells go with the one that is named, and erasing them, in one transaction."""

from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field

from sayso.node.memory import views
from sayso.node.memory.reading import Reader
from sayso.node.memory.replica import NODE_AGENT, Change
from sayso.store import authority, catalog, forgotten, kinds, log
from sayso.store.diff import AnyHeader, CellHeader
from sayso.store.errors import Forbidden, Refused
from sayso.trust import inheritance, keyed, mentions, restatements, standing
from sayso.trust.standing import Status

MOST_WARNINGS = 20

_STAYS = {
    "later": "{id} by {author} is a later version with the same words, so it stays: forget it too",
    "not_yours": "{id} stays: only {author} or a judge can forget it",
    "other_node": "{id} by {author} stays: forget it on that node, or on one with the admin key",
}


@dataclass
class Plan:
    cell: CellHeader
    erased: dict[CellHeader, str] = field(default_factory=dict)  # This and the next give the reason for each cell.
    spared: dict[CellHeader, str] = field(default_factory=dict)
    reasons: set[AnyHeader] = field(default_factory=set)
    shortfalls: list[str] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)


def forget(change: Change, cell_id: str, agent: str, *, only: bool = False, dry_run: bool = False) -> Plan:
    txn, cell = change.txn, change.cell(cell_id)
    change.require_may_withdraw(cell, agent, "forget")
    if log.is_sealed(txn, cell):
        raise Refused("the cell is private, so this node cannot see its key or its versions: use a holder", "private")
    if _has_words(change, cell) and not change.can_erase(cell):
        raise Forbidden(f"only the node {cell.node}, which wrote this cell, or one with the admin key can forget it")
    plan = _plan(change, cell, agent, only)
    if dry_run:
        return plan
    keys = {(each.payload.namespace, key) for each in plan.erased if (key := _key_of(change, each)) is not None}
    behind = {each for namespace, key in keys for each in _behind_the_holder(change, namespace, key)}
    # Every node erases a forgotten cell's reasons unasked, but for a node of release 1, which needs their own forgets.
    targets = [*plan.erased, *(each for each in plan.reasons if change.can_erase(each))]
    own = None if authority.bar_on(txn, change.replica.key.public) else change.replica.key.public
    change.sign_all([(agent, kinds.Tombstone(each.id, True), None) for each in targets if each.signer == own])
    for each in (each for each in targets if each.signer != own):
        change.sign_as_admin(kinds.Tombstone(each.id, True))
    # A key is erased with its cell, which then no longer shows that it took the key from others.
    exposed = [each for namespace, key in sorted(keys) for each in keyed.contenders(txn, namespace, key)]
    exposed += [each for each in behind if _key_of(change, each) is None and not keyed.has_lost_its_key(txn, each)]
    for each in (each for each in exposed if each in behind and each not in plan.erased):
        change.sign(NODE_AGENT, kinds.Vacated(each.id))
    return plan


def show(reader: Reader, plan: Plan) -> views.Forgotten:
    def listed(cells: dict[CellHeader, str]) -> list[views.Affected]:
        return [
            views.Affected(id=cell.id.hex(), author=cell.author, text=reader.opening(cell.id), why=why)
            for cell, why in cells.items()
        ]

    return views.Forgotten(
        **reader.fields(plan.cell),
        erased=listed(plan.erased),
        spared=listed(plan.spared),
        reasons=len(plan.reasons),
        complete=not plan.shortfalls,
        warnings=[*plan.shortfalls, *plan.cautions][:MOST_WARNINGS],
    )


def _plan(change: Change, cell: CellHeader, agent: str, only: bool) -> Plan:
    """A cell that the caller may not see is left out, or a forget of one's own guess would reveal it."""
    txn, plan = change.txn, Plan(cell)
    after = (log.cell(txn, each) for each in inheritance.line_after(txn, change.rules, cell.id))
    later = dict.fromkeys(each for each in after if each.id != cell.id and _has_words(change, each))
    copies = dict.fromkeys(_copies(change, [cell]))
    wanted = {cell: "named"} if only else _the_whole_note(change, cell, copies, set(later))
    for each, why in wanted.items():
        if not _has_words(change, each):
            continue
        if not change.may_withdraw(each, agent):
            plan.spared[each] = "not_yours"
        elif change.can_erase(each):
            plan.erased[each] = why
        else:
            plan.spared[each] = "other_node"
    staying = plan.spared | {each: "later" for each in copies if each in later and not only}
    for each, why in staying.items():
        # A value that the cell displaced is in no search or answer, and was never the caller's to erase.
        displaced = each not in copies and wanted.get(each) == "earlier" and standing.is_live(txn, each, change.now_us)
        told = _STAYS[why].format(id=each.id.hex()[:8], author=each.author)
        (plan.cautions if displaced else plan.shortfalls).append(told)
    plan.spared = staying | {each: "later" for each in later if standing.is_live(txn, each, change.now_us)}
    plan.cautions += [f"{each.id.hex()[:8]} by {each.author} has the same words, and stays" for each in copies if only]
    proposed = None if only else _named_as_replaced(change, cell)
    if proposed and proposed not in wanted and proposed not in later and _has_words(change, proposed):
        plan.cautions.append(f"{proposed.id.hex()[:8]} by {proposed.author}, which it only proposed to replace, stays")
    about = {each for gone in plan.erased for each in (gone.id, restatements.original(txn, gone).id)}
    plan.reasons = {reason for each in about for reason in mentions.with_reasons(txn, each)}
    return plan


def _the_whole_note(
    change: Change, cell: CellHeader, copies: Iterable[CellHeader], later: set[CellHeader]
) -> dict[CellHeader, str]:
    """The cell, its copies and its earlier versions. A copy under another key goes, but not that key's history."""
    key = _key_of(change, cell)

    def is_on_the_subject(each: CellHeader) -> bool:
        return key is None or _key_of(change, each) in (None, key)

    same = [each for each in copies if each not in later]
    before = earlier(change, [cell, *filter(is_on_the_subject, same)], later)
    still_said = later.union(_copies(change, later))
    own = earlier(change, [cell], later) if same else before
    same += [each for each in _copies(change, own) if each not in still_said and is_on_the_subject(each)]
    whys = dict.fromkeys(same, "copy") | dict.fromkeys(before, "earlier")
    return {cell: "named"} | {each: why for each, why in whys.items() if each != cell}


def earlier(change: Change, cells: list[CellHeader], later: Container[CellHeader] = ()) -> list[CellHeader]:
    """Every cell that these replaced, through forgotten ones too. One that lost a dispute is no earlier version."""
    txn, in_force = change.txn, change.rules
    found: dict[CellHeader, None] = {}
    for cell in (cells := list(cells)):
        for each in (*inheritance.predecessors(txn, in_force, cell), *_displaced_by(change, cell)):
            opposed = standing.load(txn, each.id).status is Status.WRONG and cell.payload.supersedes != each.id
            if not (each in found or each in later or opposed) and change.access.may_touch(each):
                found[each] = None
                cells.append(each)
    return list(found)


def _displaced_by(change: Change, cell: CellHeader) -> list[CellHeader]:
    """Another author's value of its key. That is an earlier version, though the cell could not withdraw it."""
    replaced, key = _named_as_replaced(change, cell), _key_of(change, cell)
    same = replaced and key is not None and _key_of(change, replaced) == key
    return [replaced] if replaced and same and keyed.has_lost_its_key(change.txn, replaced) else []


def _named_as_replaced(change: Change, cell: CellHeader) -> CellHeader | None:
    return log.header(change.txn, cell.payload.supersedes, kinds.Cell) if cell.payload.supersedes else None


def _copies(change: Change, cells: Iterable[CellHeader]) -> list[CellHeader]:
    """The other cells with their words, in their namespaces."""
    txn, found = change.txn, dict[CellHeader, None]()
    for cell in cells:
        if cell in found or (content := log.content(txn, cell.id)) is None:
            continue
        for other_id in catalog.alike(txn, cell.payload.namespace, content.text):
            other, held = log.cell(txn, other_id), log.content(txn, other_id) or content
            records = forgotten.is_a_record(content) and forgotten.is_a_record(held)
            apart = records and held.key != content.key and held.value != content.value
            if other_id != cell.id and not apart and change.access.may_touch(other):
                found[other] = None
    return sorted(found, key=lambda cell: cell.position)


def _behind_the_holder(change: Change, namespace: str, key: str) -> Iterator[CellHeader]:
    txn = change.txn
    holder = keyed.holder(txn, namespace, key)
    for cell in keyed.versions(txn, namespace, key):
        if cell != holder and (standing.load(txn, cell.id).withdrawn_at or keyed.has_lost_its_key(txn, cell)):
            yield cell
        if (replaced := cell.payload.supersedes) and replaced.hex() == key:
            yield from filter(None, [log.header(txn, replaced, kinds.Cell)])


def _key_of(change: Change, cell: CellHeader) -> str | None:
    content = log.content(change.txn, cell.id)
    return content.key if content else None


def _has_words(change: Change, cell: CellHeader) -> bool:
    return change.access.may_touch(cell) and not standing.is_forgotten(change.txn, cell.id)
