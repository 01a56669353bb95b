"""Authors' trust as it is shown: now, entry by entry, and over time."""

from collections import deque

from sayso.node import views
from sayso.node.memory.reading import Reader, moment
from sayso.store.diff import time_at
from sayso.store.errors import NotFound
from sayso.trust import disputes, ledger
from sayso.trust.ledger import Entry

MOST_POINTS = 200


def every(reader: Reader) -> list[views.Trust]:
    accounts = sorted(ledger.accounts(reader.txn), key=lambda account: account.author)
    return [views.Trust(author=account.author, score=account.score / 1000) for account in accounts]


def ledger_of(reader: Reader, name: str, limit: int | None = None) -> views.Ledger:
    author, score, total = _author(reader, name), ledger.INITIAL_SCORE, 0
    latest: deque[tuple[bytes, Entry, int]] = deque(maxlen=limit)
    for position, entry in ledger.entries(reader.txn, author):
        score, total = score + entry.change, total + 1
        latest.append((position, entry, score))
    return views.Ledger(
        author=author, score=score / 1000, total=total, entries=[_entry(reader, *each) for each in latest]
    )


def trends(reader: Reader) -> list[views.Trend]:
    found = []
    for account in every(reader):
        score, changes = ledger.INITIAL_SCORE, []
        for position, entry in ledger.entries(reader.txn, account.author):
            if entry.change:
                score += entry.change
                changes.append((time_at(position), score))
        kept = changes[:: -max(1, -(-len(changes) // MOST_POINTS))][::-1]
        points = [(moment(time_us), score / 1000) for time_us, score in kept]
        found.append(views.Trend(author=account.author, score=account.score, points=points))
    return found


def _entry(reader: Reader, position: bytes, entry: Entry, score: int) -> views.LedgerEntry:
    shown = reader.may_name(entry.cell.hex())
    dispute = disputes.load(reader.txn, entry.dispute) if entry.dispute and shown else None
    other = dispute.other_than(entry.cell).hex() if dispute else None
    return views.LedgerEntry(
        at=moment(time_at(position)),
        cause=entry.cause.value,
        cell=entry.cell.hex() if shown else None,
        by=entry.by,
        dispute=entry.dispute.hex() if entry.dispute else None,
        other=other if other and reader.may_name(other) else None,
        text=reader.opening(entry.cell),
        change=entry.change / 1000,
        limited_by=entry.limited_by.value if entry.limited_by else None,
        score=score / 1000,
    )


def _author(reader: Reader, name: str) -> str:
    """An agent's name will do for its author's, where only one node has such an agent."""
    authors = [account.author for account in ledger.accounts(reader.txn)]
    matches = sorted(author for author in authors if name in (author, author.partition("@")[0]))
    if len(matches) != 1:
        hint = f": it could be {' or '.join(matches)}" if matches else "; `sayso trust` lists them"
        raise NotFound(f"there is no author named {name!r}{hint}")
    return matches[0]
