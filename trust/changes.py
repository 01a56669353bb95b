"""When a contradiction is an update whatever its wording. It takes bodies to tell, so a node says it in its report."""

from itertools import islice

from sayso.store import catalog, kinds, log
from sayso.store.kinds import Span
from sayso.store.tables import Txn
from sayso.trust import disputes, nominations, restatements, rulings, standing
from sayso.trust.rulings import Sides
from sayso.trust.standing import Status

MAX_REPEATS = 4


def is_an_update(txn: Txn, sides: Sides, span: Span | None = None) -> bool:
    """`span` is the sentence of the earlier cell that is contradicted."""
    prior, new = sides
    before, after = log.content_of(txn, prior), log.content_of(txn, new)
    return bool(
        (before and after and before.key is not None and before.key == after.key)
        or (new.payload.supersedes and restatements.original_id(txn, new.payload.supersedes) == prior.id)
        or follows_from(prior.payload, new.payload)
        or _was_outdated(txn, sides, span)
        or (after and _goes_back(txn, sides, after.text))
    )


def follows_from(prior: kinds.Cell, new: kinds.Cell) -> bool:
    """A problem and then what was done about it, or a resolution and then the problem's return."""
    return nominations.may_solve(prior, new) and prior.type != "decision"


def _was_outdated(txn: Txn, sides: Sides, span: Span | None) -> bool:
    """Whoever then states the new fact, however flatly, has no quarrel with the author of the old."""
    for dispute in disputes.updates_over(txn, sides.prior):
        report = disputes.report_of(txn, dispute)
        elsewhere = span and report and report.payload.prior_span not in (None, span)
        before = rulings.in_time(log.cell(txn, dispute.first_new)) < rulings.in_time(sides.new)
        # An update that was itself replaced has not been taken back.
        stands = standing.load(txn, dispute.new).status in (Status.LIVE, Status.SUPERSEDED, Status.ARCHIVED)
        holds = dispute.first_prior == sides.prior.id and stands and disputes.is_in_order(txn, dispute)
        if holds and before and not elsewhere:
            return True
    return False


def _goes_back(txn: Txn, sides: Sides, text: str) -> bool:
    """Main was red, then green, and is red again: the earlier cell had updated these very words of this author."""
    prior, new = sides
    said = islice(catalog.alike(txn, new.payload.namespace, text, by=new.author), MAX_REPEATS)
    found = (disputes.between(txn, each, prior.id) for each in said if each != new.id)
    return any(each and each.outdates and each.update and each.first_new == prior.id for each in found)
