"""Where a cell stands: whether it is still asserted, who backs it, how fresh it is, and who would have it retracted."""

from collections.abc import Iterator
from enum import StrEnum
from itertools import islice

from msgspec import Struct, structs

from sayso.store import kinds, log
from sayso.store.diff import AnyHeader, CellHeader, Header
from sayso.store.tables import Table, Txn
from sayso.trust import links, mentions, restatements, rulings
from sayso.trust.rules import Rules
from sayso.trust.state import State, decode, read

STALE, RETRACTION = "stale", "retraction"

DAY_US = 86_400 * 10**6
FRESH_DAYS = {
    "task": 14,
    "context": 30,
    "problem": 30,
    "risk": 90,
    "fact": 180,
    "decision": 365,
    "constraint": 365,
    "pattern": 365,
    "preference": 365,
    "resolution": 365,
    "lesson": 730,
}


class Status(StrEnum):
    """Where several apply, the first in this order is the cell's."""

    FORGOTTEN = "forgotten"
    DISTRUSTED = "distrusted"
    WRONG = "wrong"
    RETRACTED = "retracted"
    SUPERSEDED = "superseded"
    ARCHIVED = "archived"
    LIVE = "live"


class Standing(Struct, frozen=True, array_like=True):
    status: Status = Status.LIVE
    withdrawn_at: bytes | None = None  # The position of the first diff that ended the cell's life.
    backers: tuple[str, ...] = ()
    rewards: tuple[tuple[bytes, str], ...] = ()  # For each author who earned the cell one: its position, and who.
    promoted: int = 0  # The highest layer that a Promoted diff names.
    contradictions: int = 0  # Edges that point at this cell.
    confirmed_us: int = 0  # When a backer last confirmed it.
    kept_us: int = 0  # When it was last kept as still true.


UNTOUCHED = Standing()


def load(txn: Txn, cell_id: bytes) -> Standing:
    return read(txn, Table.STANDINGS, cell_id, Standing) or UNTOUCHED


def every(txn: Txn) -> Iterator[tuple[bytes, Standing]]:
    """By cell id, those that are not the default."""
    return ((cell_id, decode(row, Standing)) for cell_id, row in txn.scan(Table.STANDINGS))


def is_spoken_of(txn: Txn, cell: CellHeader) -> bool:
    """Most cells are not, and then there is nothing more to look up."""
    return bool(cell.payload.restates or txn.get(Table.STANDINGS, cell.id) or mentions.exist(txn, cell.id))


def save(state: State, cell_id: bytes, standing: Standing) -> bool:
    return state.write(Table.STANDINGS, cell_id, None if standing == UNTOUCHED else standing)


def is_expired(cell: CellHeader, now_us: int) -> bool:
    return cell.payload.expires_us is not None and cell.payload.expires_us <= now_us


def is_forgotten(txn: Txn, cell_id: bytes) -> bool:
    return load(txn, cell_id).status is Status.FORGOTTEN


def is_live(txn: Txn, cell: CellHeader, now_us: int) -> bool:
    return load(txn, cell.id).status is Status.LIVE and not is_expired(cell, now_us)


def current(txn: Txn, cell: CellHeader) -> CellHeader:
    """Of an original and its restatements, the live one that lasts longest, or else the last to be withdrawn."""
    if txn.first(Table.RESTATED, cell.id) is None:
        return cell
    live = [*islice(restatements.of(txn, cell.id, live=True), 1), *[cell] * (load(txn, cell.id).status is Status.LIVE)]
    if live:
        return max(live, key=restatements.lasting)
    every = [cell, *restatements.of(txn, cell.id)]
    return max(every, key=lambda each: (load(txn, each.id).withdrawn_at, each.position))


def with_restatements(txn: Txn, cell: CellHeader) -> Standing:
    """An original's standing, where it counts as withdrawn only once its restatements are."""
    own = load(txn, cell.id)
    last = current(txn, cell) if own.withdrawn_at else cell
    return own if last is cell else structs.replace(own, withdrawn_at=load(txn, last.id).withdrawn_at)


def replacements(txn: Txn, rules: Rules, cell: CellHeader) -> list[tuple[bytes, AnyHeader]]:
    """The id of each cell that supersedes this one, with the diff that says so."""
    said: list[tuple[bytes, AnyHeader]] = [(later.id, later) for later in mentions.of(txn, cell.id, kinds.Cell)]
    said += [(link.payload.source, link) for link in links.to(txn, rules, cell.id, "replaces")]
    return [(cell_id, diff) for cell_id, diff in said if rules.may_withdraw(cell, diff)]


def find_status(txn: Txn, rules: Rules, admin_key: bytes, cell: CellHeader) -> tuple[Status, bytes | None]:
    """The cell's status, and the position at which it was withdrawn."""
    ends: list[tuple[Status, bytes]] = []
    if not rules.counts(cell):
        ends.append((Status.DISTRUSTED, cell.position))
    for tombstone in mentions.of(txn, cell.id, kinds.Tombstone):
        if tombstone.payload.forget and tombstone.signer in cell.erasers(admin_key):
            ends.append((Status.FORGOTTEN, tombstone.position))
        elif rules.may_withdraw(cell, tombstone):
            ends.append((Status.RETRACTED, tombstone.position))
    ends += [(Status.SUPERSEDED, diff.position) for _, diff in replacements(txn, rules, cell)]
    for ruling in rulings.against(txn, cell.id):
        ends.append((Status.WRONG if ruling.payload.verdict == "conflict" else Status.ARCHIVED, ruling.position))
    if not ends:
        return Status.LIVE, None
    return min((status for status, _ in ends), key=list(Status).index), min(position for _, position in ends)


def with_backing(txn: Txn, rules: Rules, cell: CellHeader, old: Standing) -> Standing:
    """An agreeing cell backs this one only while it is live; a reward, once earned, stays."""
    backers: set[str] = set()
    earned: list[tuple[bytes, str]] = []
    times = [0]
    subjects = {cell, restatements.original(txn, cell) if old.status is Status.LIVE else cell}
    given = ((subject, each) for subject in subjects for each in mentions.of(txn, subject.id, kinds.Confirmation))
    for subject, confirmation in given if rules.counts(cell) else ():
        source = _source_of(txn, rules, subject, confirmation)
        if source is None or source.author == cell.author:
            continue
        if source is confirmation or not with_restatements(txn, log.cell(txn, source.id)).withdrawn_at:
            backers.add(source.author)
            times.append(source.time_us)
        if subject is cell and (source is confirmation or source.position > cell.position):
            earned.append((source.position, source.author))
    first_by_author = {author: position for position, author in sorted(earned, reverse=True)}
    kept_us = max((mark.time_us for mark in kept_marks(txn, rules, cell.id, STALE)), default=0)
    rewards = tuple(sorted((position, author) for author, position in first_by_author.items()))
    return structs.replace(
        old, backers=tuple(sorted(backers)), rewards=rewards, confirmed_us=max(times), kept_us=kept_us
    )


def agreeing(txn: Txn, cell_id: bytes) -> set[bytes]:
    """The cells that any report, counted or not, says agree with this one."""
    reports = (confirmation.payload for confirmation in mentions.of(txn, cell_id, kinds.Confirmation))
    return {other for report in reports if report.by for other in (report.cell, report.by)} - {cell_id}


def backing_cells(txn: Txn, rules: Rules, cell: CellHeader) -> set[bytes]:
    """The cells whose agreement with this one counts, or would if they were live."""
    first = restatements.original(txn, cell)
    sources = (_source_of(txn, rules, first, each) for each in mentions.of(txn, first.id, kinds.Confirmation))
    return {current(txn, log.cell(txn, each.id)).id for each in sources if each and each.kind == kinds.Cell.kind}


def distrusted_confirmers(txn: Txn, rules: Rules, cell_id: bytes) -> list[str]:
    found = set()
    for given in mentions.of(txn, cell_id, kinds.Confirmation) if rules.distrusted else ():
        by = given.payload.by
        source = log.any_header(txn, by if by != cell_id else given.payload.cell) if by else given
        if source and not rules.counts(source):
            found.add(source.author)
    return sorted(found)


def agree(txn: Txn, rules: Rules, one: bytes, other: bytes) -> bool:
    """Whether a report that the two cells agree is already held."""
    one, other = restatements.pair_of(txn, one, other)
    return any(
        rules.counts(report) and {report.payload.cell, report.payload.by} == {one, other}
        for report in mentions.of(txn, one, kinds.Confirmation)
    )


def kept_marks(txn: Txn, rules: Rules, about: bytes, finding: str) -> list[Header[kinds.Kept]]:
    """The marks that keep something in spite of a finding. Only a judge's count, and those of the cell's author."""
    found = [mark for mark in mentions.of(txn, about, kinds.Kept) if mark.payload.finding == finding]
    cell = log.header(txn, about, kinds.Cell) if found else None
    return [
        mark
        for mark in found
        if links.stands(txn, rules, mark) and (rules.may_withdraw(cell, mark) if cell else rules.is_by_judge(mark))
    ]


def proposed_retractions(txn: Txn, rules: Rules, cell: CellHeader) -> list[Header[kinds.Tombstone]]:
    """Those that nobody has yet answered."""
    declined = {proposal for mark in kept_marks(txn, rules, cell.id, RETRACTION) for proposal in mark.payload.proposals}
    return [
        tombstone
        for tombstone in mentions.of(txn, cell.id, kinds.Tombstone)
        if rules.counts(tombstone)
        and not (tombstone.payload.forget or rules.may_withdraw(cell, tombstone) or tombstone.id in declined)
    ]


def proposed_for_retraction(txn: Txn, cell_id: bytes = b"") -> list[bytes]:
    """The ids of the live cells with such a proposal; or just `cell_id`, if it is one."""
    return [each for each, _ in txn.scan(Table.PROPOSED, cell_id)]


def age_days(cell: CellHeader, now: Standing, now_us: int, *, or_kept: bool = True) -> float:
    """Since it was last vouched for. An author can keep its own cell, so the answer gate does not count that."""
    return max(0, now_us - max(cell.time_us, now.confirmed_us, now.kept_us * or_kept)) / DAY_US


def fresh_days(cell: CellHeader) -> int:
    return FRESH_DAYS.get(cell.payload.type, FRESH_DAYS["fact"])


def _source_of(txn: Txn, rules: Rules, cell: CellHeader, confirmation: Header[kinds.Confirmation]) -> AnyHeader | None:
    """The diff whose author gives the backing: the confirmation itself, or the agreeing cell that it reports."""
    report = confirmation.payload
    if not rules.counts(confirmation) or (report.detector is not None and rules.policy.mode == "review"):
        return None
    if report.by is None:
        return confirmation
    other = log.header(txn, report.by if report.cell == cell.id else report.cell, kinds.Cell)
    if other is None or not rules.counts(other) or other.payload.namespace != cell.payload.namespace:
        return None
    if not (other.payload.consent and cell.payload.consent):
        return None
    later = other if other.position > cell.position else cell
    return other if report.detector is not None or confirmation.signer == later.signer else None
