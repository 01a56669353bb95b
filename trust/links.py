"""Links between cells. One holds until its author or a judge takes it back with a tombstone."""

from typing import get_args

from sayso.store import kinds, log
from sayso.store.diff import AnyHeader, Header
from sayso.store.kinds import Verb
from sayso.store.tables import Txn
from sayso.trust import mentions
from sayso.trust.rules import Rules

VERBS: tuple[str, ...] = get_args(Verb)


def of(txn: Txn, rules: Rules, subject_id: bytes) -> list[Header[kinds.Link]]:
    """Those that hold, from or to a cell, or between a pair."""
    return [link for link in mentions.of(txn, subject_id, kinds.Link) if holds(txn, rules, link)]


def to(txn: Txn, rules: Rules, cell_id: bytes, verb: Verb) -> list[Header[kinds.Link]]:
    return [link for link in of(txn, rules, cell_id) if (link.payload.verb, link.payload.target) == (verb, cell_id)]


def holds(txn: Txn, rules: Rules, link: Header[kinds.Link]) -> bool:
    ends = {link.payload.source, link.payload.target}
    return (
        link.payload.verb in VERBS
        and stands(txn, rules, link)
        and sum(log.header(txn, end, kinds.Cell) is not None for end in ends) == 2
    )


def stands(txn: Txn, rules: Rules, diff: AnyHeader) -> bool:
    return rules.counts(diff) and not undone_by(txn, rules, diff)


def undone_by(txn: Txn, rules: Rules, diff: AnyHeader) -> list[Header[kinds.Tombstone]]:
    """For the kinds that a tombstone simply undoes: Link and Kept."""
    return [each for each in mentions.of(txn, diff.id, kinds.Tombstone) if rules.may_withdraw(diff, each)]
