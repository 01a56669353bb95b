"""Updates: when a later cell may put an earlier one out of date, and the index of the pairs in which one tries to.

Cells are in one total order, and only a later one outdates an earlier. So chains end, and there are no cycles.
"""

import re
from collections.abc import Iterator

from sayso.store import kinds, log
from sayso.store.diff import CellHeader, Content
from sayso.store.tables import Table, Txn, name_digest
from sayso.trust import ledger, links, mentions, restatements, rulings, standing, support
from sayso.trust.mentions import Pair
from sayso.trust.rules import Rules
from sayso.trust.rulings import Sides
from sayso.trust.standing import Standing
from sayso.trust.state import State

EARLIER, LATER = b"0", b"1"
# The source that an import gives a note of a Markdown or text file.
_LINE_OF_PROSE = re.compile(r"(.*(?:\.(?:md|mdc|mdx|markdown|txt|text)|rules|<stdin>)):\d+", re.IGNORECASE)


def outdates(txn: Txn, rules: Rules, sides: Sides, *, update: bool) -> bool:
    """For two cells that disagree, by an update or by a clash, and that nobody has objected to or ruled on."""
    # A restatement is outdated with its original, so the originals must be in this order too, or there is a cycle.
    earlier, later = (rulings.in_time(restatements.original(txn, cell)) for cell in sides)
    if rules.policy.updates != "replace" or earlier >= later:
        return False
    prior, new = sides
    if prior.author == new.author:
        return update or prior.payload.said_us is None or prior.payload.said_us != new.payload.said_us
    return update and not is_protected(txn, rules, sides)


def is_protected(txn: Txn, rules: Rules, sides: Sides) -> bool:
    """Whether the earlier cell stands against an update by the later, which is another author's."""
    prior, new = sides
    held = {standing.current(txn, prior), *[prior] * standing.is_live(txn, prior, 0)}
    return (
        any(is_established(txn, rules, cell) for cell in held)
        or ledger.score(txn, new.author) < rules.policy.min_trust
        or is_behind(txn, sides)
        or _has_withstood(txn, rules, prior, new.author)
    )


def is_established(txn: Txn, rules: Rules, cell: CellHeader) -> bool:
    return cell.payload.type == "constraint" or is_promoted(rules, standing.load(txn, cell.id))


def is_promoted(rules: Rules, now: Standing) -> bool:
    return now.promoted > 0 and now.backing >= rules.policy.layer1_confirmers


def _has_withstood(txn: Txn, rules: Rules, cell: CellHeader, author: str) -> bool:
    """Whether an objection or a ruling upheld the cell against this author, who must not undo that by rewording."""
    for pair in mentions.pairs_of(txn, cell.id):
        other = log.header(txn, pair.low if pair.high == cell.id else pair.high, kinds.Cell)
        if other and other.author == author and is_spoken_to(txn, pair):
            if ruling := rulings.in_force(txn, rules, pair):
                withstood = (ruling.payload.verdict, ruling.payload.against) == ("conflict", other.id)
            else:
                withstood = is_objected_to(txn, rules, cell, pair)
            if withstood:
                return True
    return False


def is_spoken_to(txn: Txn, pair: Pair) -> bool:
    """Whether a link or a ruling names the pair."""
    return any(txn.first(Table.MENTIONS, pair.dispute_id + bytes([each.kind])) for each in (kinds.Link, kinds.Ruling))


def is_objected_to(txn: Txn, rules: Rules, prior: CellHeader, pair: Pair) -> bool:
    """Whether the earlier cell's author, or a judge, has linked the two as being in conflict."""
    made = links.of(txn, rules, pair.dispute_id)
    return any(link.payload.verb == "conflicts-with" and rules.may_withdraw(prior, link) for link in made)


def are_of_one_file(txn: Txn, *cells: CellHeader) -> bool:
    """A file's lines have no order in time. Sources are in bodies, so this is for reading, and for no derived row."""
    sources = ((log.content_of(txn, cell) or Content("")).source or "" for cell in cells)
    files = {found and found[1] for found in map(_LINE_OF_PROSE.fullmatch, sources)}
    return len(files) == 1 and None not in files


def is_behind(txn: Txn, sides: Sides) -> bool:
    """Whether the earlier cell has more backers. An author who reports a change no longer backs what it ended."""
    return leads(txn, *sides)


def leads(txn: Txn, cell: CellHeader, other: CellHeader) -> bool:
    """Whether the cell has more backers than the other, even without the other's author."""
    lead = standing.load(txn, cell.id).backing - standing.load(txn, other.id).backing
    return lead > 1 or (lead == 1 and not support.backs(txn, other.author, cell.id))


def is_outbacked(txn: Txn, sides: Sides) -> bool:
    """Backing from before the change was right at the time, so someone must have backed the earlier cell since."""
    return is_behind(txn, sides) and standing.load(txn, sides.prior.id).confirmed_us > sides.new.time_us


def index(state: State, dispute_id: bytes, prior_id: bytes, new_id: bytes, *, held: bool) -> None:
    prior, new = (log.cell(state.txn, each) for each in (prior_id, new_id))
    for subject in (
        prior.id + EARLIER,
        new.id + LATER,
        *([name_digest(new.author)] if prior.author != new.author else []),
    ):
        state.write(Table.UPDATES, subject + dispute_id, held or None)


def may_be_outdated(txn: Txn, cell: CellHeader) -> bool:
    """False for most cells, at the cost of one look-up."""
    return bool(cell.payload.restates or txn.first(Table.UPDATES, cell.id + EARLIER))


def of_cell(txn: Txn, cell: CellHeader, side: bytes = b"") -> Iterator[bytes]:
    """The ids of the disputes that name it, on that side or on either."""
    return (key[-32:] for key, _ in txn.scan(Table.UPDATES, cell.id + side))


def by_author(txn: Txn, author: str) -> Iterator[bytes]:
    """The ids of the disputes in which the author updates another author's cell."""
    return (key[-32:] for key, _ in txn.scan(Table.UPDATES, name_digest(author)))
