"""Whether a new cell only says again what its author has said. trust/restatements.py has what follows from that."""

from itertools import chain, islice

from sayso.node.memory.replica import Change
from sayso.store import catalog, kinds, log
from sayso.store.content import Content
from sayso.store.diff import Header
from sayso.store.tables import Txn
from sayso.trust import disputes, mentions, restatements, rulings, standing


def original_of(change: Change, agent: str, facts: kinds.Cell, content: Content) -> bytes | None:
    """Another value or key makes another claim, unless the text by itself is in dispute."""
    txn, author, bare = change.txn, change.author(agent), catalog.bare_text(content.text)
    alike = islice(catalog.alike(txn, facts.namespace, content.text, by=author), catalog.MAX_TWINS)
    for cell_id in chain(filter(None, [facts.supersedes]), alike) if facts.consent else ():
        cell, held = log.cell(txn, cell_id), log.content(txn, cell_id)
        own = (cell.signer, cell.author, cell.payload.consent) == (change.replica.signer.key.public, author, True)
        if not (own and held and (held.text == content.text or catalog.bare_text(held.text) == bare)):
            continue
        if cell_id != facts.supersedes and _is_said_anew(change, facts, cell):
            continue
        first = restatements.original(txn, cell)
        one_subject = cell_id == facts.supersedes or None in (held.key, content.key) or held.key == content.key
        if ((one_subject and held.value == content.value) or _is_reported(txn, first)) and _still_matters(
            change, first
        ):
            return first.id
    return None


def _is_said_anew(change: Change, facts: kinds.Cell, cell: Header[kinds.Cell]) -> bool:
    """The usual drink was tea, then coffee, and is tea again. A restatement would share the first one's time."""
    if facts.said_us is not None and facts.said_us == cell.payload.said_us:
        return False
    txn = change.txn
    at_issue = rulings.against(txn, cell.id) or any(not each.outdates for each in disputes.over(txn, cell.id))
    return (facts.said_us is not None and not at_issue) or disputes.is_outdated(txn, cell, change.now_us)


def _is_reported(txn: Txn, first: Header[kinds.Cell]) -> bool:
    return any(mentions.of(txn, pair.dispute_id, kinds.Contradiction) for pair in mentions.pairs_of(txn, first.id))


def _still_matters(change: Change, first: Header[kinds.Cell]) -> bool:
    """If not, the words are a new claim: what was once out of date, or wrong beside a cell now gone, may be true."""
    txn = change.txn

    def opposes(cell_id: bytes) -> bool:
        other = standing.current(txn, log.cell(txn, cell_id))
        return other.author != first.author and standing.is_live(txn, other, change.now_us)

    if lost := rulings.against(txn, first.id):
        return any(each.payload.verdict == "conflict" and opposes(rulings.winner(each)) for each in lost)
    last = standing.current(txn, first)
    return standing.is_live(txn, last, change.now_us) or any(
        opposes(each.other_than(last.id)) for each in disputes.over(txn, last.id) if each.report or each.ruling
    )
