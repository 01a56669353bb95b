"""The answer gate: which cells may answer a question, and when those that may are in conflict.

Every label is derived from signed diffs. The gate never breaks a tie.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum

from sayso.store import catalog, log
from sayso.store.diff import CellHeader
from sayso.store.tables import Txn
from sayso.trust import ledger, links, standing, support
from sayso.trust.moment import Moment
from sayso.trust.rules import Rules
from sayso.trust.standing import Status

Cells = Sequence[CellHeader]


class Reason(StrEnum):
    """Beside these, a withdrawn cell is dropped under its status."""

    NO_CONSENT = "no_consent"
    EXPIRED = "expired"
    OUTDATED = "outdated"  # A later cell has changed what it says on the question, or has taken its key.
    ANSWERED = "answered"  # A problem that a live cell answers.
    UNVERIFIED = "unverified"
    TOO_OLD = "too_old"
    LOW_TRUST = "low_trust"
    LABELS_DIFFER = "labels_differ"
    ONE_SOURCE = "one_source"
    SET_ASIDE = "set_aside"
    IRRELEVANT = "irrelevant"


# A cell dropped for one of these cannot answer, and can still disagree. Else a stricter gate would break ties.
MAY_STILL_OPPOSE = (Reason.TOO_OLD, Reason.LOW_TRUST, Reason.ONE_SOURCE)


@dataclass(frozen=True)
class Demands:
    """Consent, and being current, are always demanded."""

    verified: bool = False
    max_age_days: float | None = None
    min_trust: int = 0
    cross_checked: bool = False
    vouched: bool = False  # Its author or one of its backers is trusted.


def objection(moment: Moment, demands: Demands, cell: CellHeader) -> str | None:
    txn, rules, now_us = moment.txn, moment.rules, moment.time_us
    now = standing.load(txn, cell.id)
    if not cell.payload.consent:
        return Reason.NO_CONSENT
    if (status := moment.status(cell)) is not Status.LIVE:
        return status
    if standing.is_expired(cell, now_us):
        return Reason.EXPIRED
    if is_answered(moment, cell):
        return Reason.ANSWERED
    if demands.verified and not now.backing:
        return Reason.UNVERIFIED
    if demands.cross_checked and (reason := _cross_check(txn, rules, cell, now_us)):
        return reason
    if demands.max_age_days is not None and standing.age_days(cell, now, now_us, or_kept=False) > demands.max_age_days:
        return Reason.TOO_OLD
    if ledger.score(txn, cell.author) < demands.min_trust or (demands.vouched and not is_vouched(txn, rules, cell)):
        return Reason.LOW_TRUST
    return None


def is_vouched(txn: Txn, rules: Rules, cell: CellHeader) -> bool:
    def is_trusted(author: str) -> bool:
        return ledger.score(txn, author) >= rules.policy.min_trust

    return is_trusted(cell.author) or any(map(is_trusted, support.backers(txn, cell.id)))


def is_answered(moment: Moment, cell: CellHeader) -> bool:
    """It takes the word of the problem's author or a judge, as any other withdrawal does."""
    return cell.payload.type == "problem" and any(
        moment.rules.may_withdraw(cell, link) and moment.is_live(log.cell(moment.txn, link.payload.source))
        for link in links.to(moment.txn, moment.rules, cell.id, "answers")
    )


def gives_way(txn: Txn, rules: Rules, side: Cells, other: Cells) -> bool:
    """Whether one side of a disagreement is set aside. A side is the cells, by any authors, with one text."""
    trusted = any(ledger.score(txn, cell.author) >= rules.policy.min_trust for cell in side)
    return not trusted and len(_behind(txn, side)) < len(_behind(txn, other))


def copies(txn: Txn, rules: Rules, cell: CellHeader) -> list[CellHeader]:
    """Each trusted author's latest cell that says what this one does, whatever has become of it."""
    content = log.content(txn, cell.id)
    same: set[bytes] = {cell.id, *(catalog.with_words(txn, cell.payload.namespace, content.text) if content else ())}
    same.update(support.backing_cells(txn, rules, cell))
    in_order = sorted((log.cell(txn, cell_id) for cell_id in same), key=lambda copy: copy.position)
    latest = {copy.author: copy for copy in in_order if rules.counts(copy)}
    return [copy for author, copy in latest.items() if ledger.score(txn, author) >= rules.policy.min_trust]


def _cross_check(txn: Txn, rules: Rules, cell: CellHeader, now_us: int) -> Reason | None:
    """One refusal of consent is enough, since using a note that nobody may is worse than not answering."""
    said = copies(txn, rules, cell)
    current = sum(standing.is_live(txn, copy, now_us) for copy in said)
    if len(said) < 2:
        return Reason.ONE_SOURCE
    return None if 2 * current > len(said) and all(copy.payload.consent for copy in said) else Reason.LABELS_DIFFER


def _behind(txn: Txn, side: Iterable[CellHeader]) -> Collection[str]:
    return {author for cell in side for author in (cell.author, *support.backers(txn, cell.id))}
