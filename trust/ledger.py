"""Each author's trust: a ledger of rewards and penalties, in thousandths, folded in (time, id) order.

The limits and the ends of the scale make the order matter, so an entry that arrives late, or goes away, has the entries
after it folded again. The score is then the same on every node, whatever order the diffs came in.
"""

from collections import defaultdict
from collections.abc import Iterator
from enum import StrEnum
from hashlib import blake2b

from msgspec import Struct, structs

from sayso.store.diff import POSITION_BYTES
from sayso.store.tables import Table, Txn
from sayso.trust.policy import Policy
from sayso.trust.state import State, decode, decoder, read

INITIAL_SCORE = 500
MAX_SCORE = 1000
_DIGEST_BYTES = 16


class Cause(StrEnum):
    CONFIRMED = "confirmed"
    CONTRADICTED = "contradicted"  # With equal backing, where the earlier author pays.
    OUTBACKED = "outbacked"
    RULED_WRONG = "ruled_wrong"


class Limit(StrEnum):
    ONCE_PER_CELL = "once_per_cell"
    TIE_LIMIT = "tie_limit"
    INFLUENCE_LIMIT = "influence_limit"
    UNWITNESSED = "unwitnessed"
    END_OF_SCALE = "end_of_scale"


class Entry(Struct, frozen=True, array_like=True, gc=False):
    cause: Cause
    cell: bytes  # The author's own cell.
    by: str  # Who confirmed it, or wrote the other side.
    dispute: bytes | None = None
    unwitnessed: bool = False
    change: int = 0
    limited_by: Limit | None = None


class Account(Struct, frozen=True, array_like=True):
    author: str
    score: int = INITIAL_SCORE
    ties: int = 0


def account(txn: Txn, author: str) -> Account | None:
    return read(txn, Table.ACCOUNTS, _digest(author), Account)


def score(txn: Txn, author: str) -> int:
    return (account(txn, author) or Account(author)).score


def accounts(txn: Txn) -> Iterator[Account]:
    return (decode(row, Account) for _, row in txn.scan(Table.ACCOUNTS))


def entries(txn: Txn, author: str) -> Iterator[tuple[bytes, Entry]]:
    """Each entry with its position, earliest first."""
    for key, row in txn.scan(Table.LEDGER, _digest(author)):
        yield key[_DIGEST_BYTES : _DIGEST_BYTES + POSITION_BYTES], decode(row, Entry)


class Ledgers:
    """Collects the changes that one batch of diffs makes, so that each author's tail is folded once."""

    def __init__(self, state: State, policy: Policy) -> None:
        self._state = state
        self._policy = policy
        self._opened: set[str] = set()
        self._edits: defaultdict[str, dict[bytes, Entry | None]] = defaultdict(dict)

    def open_account(self, author: str) -> None:
        if author not in self._opened and account(self._state.txn, author) is None:
            self._state.write(Table.ACCOUNTS, _digest(author), Account(author))
        self._opened.add(author)

    def enter(self, author: str, position: bytes, entry: Entry) -> None:
        self._edits[author][_key(author, position, entry)] = entry

    def strike(self, author: str, position: bytes, entry: Entry) -> None:
        self._edits[author][_key(author, position, entry)] = None

    def fold(self) -> None:
        for author, edits in self._edits.items():
            rows = self._state.txn.scan(Table.LEDGER, _digest(author), start=min(edits))
            decode_entry = decoder(Entry).decode
            tail = {key: decode_entry(row) for key, row in rows}
            fold = _Fold(self._state, self._policy, author)
            for entry in tail.values():
                if entry.change:
                    fold.count(entry, -1)
            wanted = tail | edits
            for key in sorted(wanted):
                entry = wanted[key]
                folded = entry and fold.add(entry)
                if folded is not entry or key in edits:
                    self._state.write(Table.LEDGER, key, folded)
            fold.save()


class _Fold:
    """An author's totals, which can be wound back over the tail and forward again."""

    def __init__(self, state: State, policy: Policy, author: str) -> None:
        self._state = state
        self._policy = policy
        self._author = author
        self._prefix = _digest(author)
        now = account(state.txn, author) or Account(author)
        self._score, self._ties = now.score, now.ties
        self._tallies: dict[bytes, int] = {}  # The net effect of each other author, and what each cell has paid.
        self._spent: dict[str, tuple[int, Limit | None]] = {}

    def add(self, entry: Entry) -> Entry:
        """Returns the same object if it stands as it is."""
        # Most entries of a long ledger are rewards past a limit, and fare as the last such one from their author did.
        reward = entry.cause is Cause.CONFIRMED
        change, limited_by = (reward and self._spent.get(entry.by)) or self._effect(entry, reward)
        if (change, limited_by) != (entry.change, entry.limited_by):
            entry = structs.replace(entry, change=change, limited_by=limited_by)
        if change:
            self.count(entry, 1)
            self._spent.clear()
        elif reward:
            self._spent[entry.by] = change, limited_by
        return entry

    def count(self, entry: Entry, times: int) -> None:
        change = entry.change * times
        self._score += change
        if entry.cause is Cause.CONTRADICTED:
            self._ties += times
        if entry.cause is not Cause.CONFIRMED:
            self._tallies[entry.cell] = self._tally(entry.cell) + change
        if entry.cause is not Cause.RULED_WRONG:
            self._tallies[_digest(entry.by)] = self._tally(_digest(entry.by)) + change

    def save(self) -> None:
        self._state.write(Table.ACCOUNTS, self._prefix, Account(self._author, self._score, self._ties))
        for key, total in self._tallies.items():
            self._state.write(Table.TALLIES, self._prefix + key, total or None)

    def _effect(self, entry: Entry, reward: bool) -> tuple[int, Limit | None]:
        amount = self._policy.confirmation_reward if reward else self._policy.contradiction_penalty
        limited_by = None
        for limit, room in self._room(entry, 1 if reward else -1):
            if room < amount:
                amount, limited_by = room, limit
        return amount if reward else -amount, limited_by

    def _room(self, entry: Entry, sign: int) -> Iterator[tuple[Limit, int]]:
        """How far each limit lets the score move."""
        policy = self._policy
        if entry.cause is not Cause.CONFIRMED:
            yield Limit.ONCE_PER_CELL, policy.contradiction_penalty + self._tally(entry.cell)
        if entry.cause is Cause.CONTRADICTED and policy.tie_limit is not None and self._ties >= policy.tie_limit:
            yield Limit.TIE_LIMIT, 0
        if entry.cause is not Cause.RULED_WRONG and policy.influence_limit is not None:
            yield Limit.INFLUENCE_LIMIT, policy.influence_limit - sign * self._tally(_digest(entry.by))
        if entry.unwitnessed and policy.influence_limit is not None:
            yield Limit.UNWITNESSED, max(0, self._score - policy.min_trust)
        yield Limit.END_OF_SCALE, MAX_SCORE - self._score if sign > 0 else self._score

    def _tally(self, key: bytes) -> int:
        if key not in self._tallies:
            self._tallies[key] = read(self._state.txn, Table.TALLIES, self._prefix + key, int) or 0
        return self._tallies[key]


def _key(author: str, position: bytes, entry: Entry) -> bytes:
    return _digest(author) + position + (entry.dispute or entry.cell)


def _digest(author: str) -> bytes:
    return blake2b(author.encode(), digest_size=_DIGEST_BYTES).digest()
