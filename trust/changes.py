"""Whether a cell reports a change. It takes bodies to tell, so a node decides, and says so in what it signs.

A contradiction may be an update whatever its wording. And words that an author repeats may restate its earlier cell, or
be news: the usual drink is tea, then coffee, then tea. The third note may come before anyone has compared the first
two, and so pass for a repeat. It is noted, and is written after all once coffee turns out to have outdated tea.
"""

from itertools import chain, islice

from msgspec.structs import replace

from sayso.store import catalog, kinds, log
from sayso.store.codec import Signer
from sayso.store.diff import CellHeader, Content, id_at, position_of, time_at
from sayso.store.kinds import Span
from sayso.store.tables import Table, Txn
from sayso.trust import disputes, mentions, nominations, restatements, rulings, standing
from sayso.trust.disputes import Dispute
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


def note_repeat(txn: Txn, cell: CellHeader, time_us: int) -> None:
    txn.put(Table.REPEATED, restatements.original(txn, cell).id, position_of(time_us, cell.id))


def take_news(txn: Txn, dispute: Dispute, now_us: int) -> tuple[str, kinds.Cell, Content] | None:
    """The agent, header and body of a repeat that this dispute shows to have been news."""
    said = txn.get(Table.REPEATED, dispute.first_prior) if dispute.outdates else None
    if said and time_at(said) > rulings.said_us(log.cell(txn, dispute.first_new)):
        cell = log.cell(txn, id_at(said))
        content = log.content_of(txn, cell)
        if content and standing.is_live(txn, cell, now_us) and disputes.is_outdated(txn, cell, now_us):
            txn.delete(Table.REPEATED, dispute.first_prior)
            return cell.agent, replace(cell.payload, supersedes=None, restates=None, said_us=time_at(said)), content
    return None


def original_of(txn: Txn, now_us: int, signer: Signer, agent: str, facts: kinds.Cell, content: Content) -> bytes | None:
    """The cell that a new one restates. Another value or key makes another claim, unless the text is in dispute."""
    author, bare = f"{agent}@{signer.node}", catalog.bare_text(content.text)
    alike = islice(catalog.alike(txn, facts.namespace, content.text, by=author), catalog.MAX_TWINS)
    for cell_id in chain(filter(None, [facts.supersedes]), alike) if facts.consent else ():
        cell, held = log.cell(txn, cell_id), log.content(txn, cell_id)
        own = (cell.signer, cell.author, cell.payload.consent) == (signer.key.public, author, True)
        if not (own and held and (held.text == content.text or catalog.bare_text(held.text) == bare)):
            continue
        if cell_id != facts.supersedes and _is_said_anew(txn, now_us, facts, cell):
            continue
        first = restatements.original(txn, cell)
        one_subject = cell_id == facts.supersedes or None in (held.key, content.key) or held.key == content.key
        one_claim = (one_subject and held.value == content.value) or _is_reported(txn, first)
        if one_claim and _still_matters(txn, now_us, first):
            return first.id
    return None


def _was_outdated(txn: Txn, sides: Sides, span: Span | None) -> bool:
    """Whoever then states the new fact, however flatly, has no quarrel with the author of the old."""
    for dispute in disputes.updates_to(txn, sides.prior):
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


def _is_said_anew(txn: Txn, now_us: int, facts: kinds.Cell, cell: CellHeader) -> bool:
    """The usual drink was tea, then coffee, and is tea again. A restatement would share the first one's time."""
    if facts.said_us is not None and facts.said_us == cell.payload.said_us:
        return False
    at_issue = rulings.against(txn, cell.id) or any(not each.outdates for each in disputes.over(txn, cell.id))
    return (facts.said_us is not None and not at_issue) or disputes.is_outdated(txn, cell, now_us)


def _is_reported(txn: Txn, first: CellHeader) -> bool:
    return any(mentions.of(txn, pair.dispute_id, kinds.Contradiction) for pair in mentions.pairs_of(txn, first.id))


def _still_matters(txn: Txn, now_us: int, first: CellHeader) -> bool:
    """If not, the words are a new claim: what was once out of date, or wrong beside a cell now gone, may be true."""

    def opposes(cell_id: bytes) -> bool:
        other = standing.current(txn, log.cell(txn, cell_id))
        return other.author != first.author and standing.is_live(txn, other, now_us)

    if lost := rulings.against(txn, first.id):
        return any(each.payload.verdict == "conflict" and opposes(rulings.winner(each)) for each in lost)
    last = standing.current(txn, first)
    return standing.is_live(txn, last, now_us) or any(
        opposes(each.other_than(last.id)) for each in disputes.over(txn, last.id) if each.report or each.ruling
    )
