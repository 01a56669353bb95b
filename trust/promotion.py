"""Layers, and the gate that a cell must pass to rise.

A layer depends on other authors' scores and on expiry, so it is worked out when a cell is read.
"""

from collections.abc import Iterator
from enum import StrEnum
from functools import partial
from itertools import islice
from typing import NamedTuple

from sayso.store import log
from sayso.store.diff import CellHeader
from sayso.store.tables import Table, Txn, name_digest
from sayso.trust import disputes, ledger, standing
from sayso.trust.policy import Policy
from sayso.trust.standing import Standing, Status

TOP_LAYER = 2
_MAY_REACH_THE_TOP = ("decision", "constraint")


class Refusal(StrEnum):
    RULED_WRONG = "ruled_wrong"
    NOT_LIVE = "not_live"
    OUTDATED = "outdated"
    DISPUTED = "disputed"
    LOW_TRUST = "low_trust"
    UNCONFIRMED = "unconfirmed"


class Obstacle(NamedTuple):
    refusal: Refusal
    reason: str


def eligible(txn: Txn, node_key: bytes) -> Iterator[bytes]:
    """The ids of a node's cells that have the confirmers for a higher layer."""
    return (key[32:] for key, _ in txn.scan(Table.ELIGIBLE, node_key))


def has_eligible(txn: Txn, node_key: bytes) -> bool:
    return txn.first(Table.ELIGIBLE, node_key) is not None


def earned_layer(policy: Policy, cell: CellHeader, now: Standing) -> int:
    """The highest layer that the cell has the confirmers for."""
    if now.backing < policy.layer1_confirmers:
        return 0
    return 2 if cell.payload.type in _MAY_REACH_THE_TOP and now.backing >= policy.layer2_confirmers else 1


def layer(txn: Txn, policy: Policy, cell: CellHeader, now_us: int) -> int:
    now = standing.load(txn, cell.id)
    held = min(now.promoted, earned_layer(policy, cell, now))
    if held == 0 or now.status is Status.WRONG:
        return 0
    others = (author for author, _ in _trusted_opponents(txn, policy, cell, now_us) if author != cell.author)
    return 0 if len(list(islice(others, policy.demotion_threshold))) == policy.demotion_threshold else held


def gate(txn: Txn, policy: Policy, cell: CellHeader, now_us: int) -> Obstacle | None:
    """Why the cell may not rise to the layer that it has earned, or None if it may."""
    now = standing.load(txn, cell.id)
    floor = policy.min_trust / 1000
    if now.status is Status.WRONG:
        return Obstacle(Refusal.RULED_WRONG, "it was ruled wrong")
    if not standing.is_live(txn, cell, now_us):
        return Obstacle(Refusal.NOT_LIVE, f"it is {'expired' if now.status is Status.LIVE else now.status}")
    for author, dispute_id in _trusted_opponents(txn, policy, cell, now_us):
        return Obstacle(
            Refusal.DISPUTED,
            f"it is in an open dispute ({dispute_id.hex()[:8]}) with {author}, "
            f"whose trust of {ledger.score(txn, author) / 1000:g} is at least {floor:g}",
        )
    if disputes.is_outdated(txn, cell, now_us):
        return Obstacle(Refusal.OUTDATED, "a later cell has put it out of date")
    if (own := ledger.score(txn, cell.author)) < policy.min_trust:
        return Obstacle(Refusal.LOW_TRUST, f"its author, {cell.author}, has a trust of {own / 1000:g}, under {floor:g}")
    if earned_layer(policy, cell, now) == 0:
        return Obstacle(
            Refusal.UNCONFIRMED,
            f"it has {now.backing} of the {policy.layer1_confirmers} backers that layer 1 needs",
        )
    return None


def _trusted_opponents(txn: Txn, policy: Policy, cell: CellHeader, now_us: int) -> Iterator[tuple[str, bytes]]:
    """Each trusted author in an open dispute with the cell, and the id of one such dispute."""
    met: set[bytes] = set()
    for dispute in disputes.unsettled_over(txn, cell.id, now_us, partial(disputes.openly_opposed, but_by=met)):
        author = log.cell(txn, dispute.other_than(cell.id)).author
        met.add(name_digest(author))
        if ledger.score(txn, author) >= policy.min_trust:
            yield author, dispute.id
