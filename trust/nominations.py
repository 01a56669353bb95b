"""Why a pair awaits a judge, other than for a classifier's report: a sweep found it, or an agent raised it."""

from enum import StrEnum
from typing import NamedTuple

from sayso.store import kinds, log
from sayso.store.diff import Header
from sayso.store.tables import Txn
from sayso.trust import links, mentions, standing
from sayso.trust.mentions import Pair
from sayso.trust.rules import Rules
from sayso.trust.rulings import Sides


class Hint(StrEnum):
    """In the order of the review queue."""

    CONTRADICTS = "contradicts"
    CONFLICTS_WITH = "conflicts-with"  # An agent linked them so.
    DOUBTFUL = "doubtful"  # A contradiction a little under the threshold.
    SUPERSEDE = "supersede"  # Proposed by an agent that may not do it.
    RETRACT = "retract"  # The same. It is about one cell, and so is never the hint of a pair.
    INHERITED = "inherited"
    ANSWERS = "answers"
    DUPLICATE = "duplicate"


SUSPICIONS = (Hint.CONTRADICTS, Hint.DOUBTFUL)
OF_A_SWEEP = (*SUSPICIONS, Hint.ANSWERS, Hint.DUPLICATE)
SOLVING_TYPES = ("decision", "resolution")


class Raised(NamedTuple):
    hint: Hint
    by: bytes  # The diff that raised it.
    doubted: bytes | None = None  # The cell that would give way, where the hint says which.


def find(txn: Txn, rules: Rules, sides: Sides) -> list[Raised]:
    """In the order of the hints."""
    pair_id = Pair.of(sides.prior.id, sides.new.id).dispute_id
    cells = {cell.id: cell for cell in sides}
    raised = [
        Raised(Hint.SUPERSEDE, cell.id, other.id)
        for cell, other in (sides, sides[::-1])
        if cell.payload.supersedes == other.id and not rules.may_withdraw(other, cell)
    ]
    for link in links.of(txn, rules, pair_id):
        verb, target = link.payload.verb, cells[link.payload.target]
        if verb == "replaces" and not rules.may_withdraw(target, link):
            raised.append(Raised(Hint.SUPERSEDE, link.id, target.id))
        elif verb == "answers" and target.payload.type == "problem" and not rules.may_withdraw(target, link):
            raised.append(Raised(Hint.ANSWERS, link.id, target.id))
        elif verb == "conflicts-with":
            raised.append(Raised(Hint.CONFLICTS_WITH, link.id))
    for nomination in mentions.of(txn, pair_id, kinds.Nomination):
        if (
            rules.counts(nomination)
            and nomination.payload.hint in OF_A_SWEEP
            and not _taken_back(txn, pair_id, nomination)
        ):
            hint = Hint(nomination.payload.hint)
            raised.append(Raised(hint, nomination.id, _doubted(txn, hint, sides)))
    return sorted(raised, key=lambda each: list(Hint).index(each.hint))


def is_answered(txn: Txn, rules: Rules, pair: Pair) -> bool:
    return any(
        link.payload.verb == "answers" and rules.may_withdraw(log.cell(txn, link.payload.target), link)
        for link in links.of(txn, rules, pair.dispute_id)
    )


def may_solve(one: kinds.Cell, other: kinds.Cell) -> bool:
    """A problem, and what was done about it. That the two disagree is the point, and no contradiction."""
    return any(
        first.type == "problem" and second.type in SOLVING_TYPES for first, second in ((one, other), (other, one))
    )


def _taken_back(txn: Txn, pair_id: bytes, nomination: Header[kinds.Nomination]) -> bool:
    return nomination.payload.hint in SUSPICIONS and any(
        opinion.signer == nomination.signer
        and opinion.position > nomination.position
        and not opinion.payload.contradicts
        for opinion in mentions.of(txn, pair_id, kinds.Opinion)
    )


def _doubted(txn: Txn, hint: Hint, sides: Sides) -> bytes | None:
    if hint is Hint.ANSWERS:
        return next((cell.id for cell in sides if cell.payload.type == "problem"), None)
    if hint is Hint.DUPLICATE:
        return min(sides, key=lambda cell: standing.load(txn, cell.id).backing).id
    return None
