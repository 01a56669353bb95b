"""Updates: when a later cell may put an earlier one out of date, and the index of the pairs in which one tries to.

Cells are in one total order, and only a later one outdates an earlier. So chains end, and there are no cycles.
"""

from collections.abc import Iterator
from hashlib import sha256

from sayso.store import kinds, log
from sayso.store.diff import Header
from sayso.store.tables import Table, Txn
from sayso.trust import ledger, restatements, rulings, standing
from sayso.trust.rules import Rules
from sayso.trust.rulings import Sides
from sayso.trust.state import State


def outdates(txn: Txn, rules: Rules, sides: Sides, *, update: bool) -> bool:
    """For two cells that disagree, by an update or by a clash, and that nobody has objected to or ruled on."""
    # A restatement is outdated with its original, so the originals must be in this order too, or there is a cycle.
    earlier, later = (rulings.in_time(restatements.original(txn, cell)) for cell in sides)
    if rules.policy.updates != "replace" or earlier >= later:
        return False
    prior, new = sides
    if prior.author == new.author:
        return update or prior.payload.said_us is None or prior.payload.said_us != new.payload.said_us
    held = {standing.current(txn, prior), *[prior] * standing.is_live(txn, prior, 0)}
    protected = any(_is_protected(txn, rules, cell) for cell in held)
    trusted = ledger.score(txn, new.author) >= rules.policy.min_trust
    return update and trusted and not (protected or is_behind(txn, sides))


def _is_protected(txn: Txn, rules: Rules, cell: Header[kinds.Cell]) -> bool:
    now = standing.load(txn, cell.id)
    return cell.payload.type == "constraint" or (
        now.promoted > 0 and len(now.backers) >= rules.policy.layer1_confirmers
    )


def is_behind(txn: Txn, sides: Sides) -> bool:
    """Whether the earlier cell has more backers. An author who reports a change no longer backs what it ended."""
    prior, new = (standing.load(txn, cell.id).backers for cell in sides)
    return len(set(prior) - {sides.new.author}) > len(new)


def is_outbacked(txn: Txn, sides: Sides) -> bool:
    """Backing from before the change was right at the time, so someone must have backed the earlier cell since."""
    return is_behind(txn, sides) and standing.load(txn, sides.prior.id).confirmed_us > sides.new.time_us


def index(state: State, dispute_id: bytes, prior_id: bytes, new_id: bytes, *, held: bool) -> None:
    prior, new = (log.cell(state.txn, each) for each in (prior_id, new_id))
    for subject in (prior.id, new.id, *([_digest(new.author)] if prior.author != new.author else [])):
        state.write(Table.UPDATES, subject + dispute_id, held or None)


def of_cell(txn: Txn, cell: Header[kinds.Cell]) -> Iterator[bytes]:
    """The ids of the disputes that name it, on either side."""
    return (key[32:] for key, _ in txn.scan(Table.UPDATES, cell.id))


def by_author(txn: Txn, author: str) -> Iterator[bytes]:
    """The ids of the disputes in which it updates another author's cell."""
    return (key[32:] for key, _ in txn.scan(Table.UPDATES, _digest(author)))


def _digest(author: str) -> bytes:
    return sha256(b"author" + author.encode()).digest()
