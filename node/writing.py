"""What agents write: cells, confirmations and promotions. Each function is part of one transaction."""

from typing import NamedTuple

import msgspec

from sayso.gossip import energy
from sayso.node import drafts, ids
from sayso.node.replica import Change
from sayso.node.views import Draft
from sayso.store import catalog, codec, kinds, limits, log
from sayso.store.content import Content
from sayso.store.diff import Header
from sayso.store.errors import Invalid, Refused
from sayso.store.tables import Txn
from sayso.trust import mentions, promotion, rules, standing
from sayso.trust.standing import Status

DISOWNED = (Status.RETRACTED, Status.WRONG)
RECONFIRM_US = 86_400 * 10**6  # Confirming again earns nothing. After this long it at least renews the cell's age.


class Added(NamedTuple):
    cell: Header[kinds.Cell]
    created: bool
    warnings: list[str]


def add(change: Change, draft: Draft) -> Added:
    txn = change.txn
    facts, content = drafts.prepare(draft)
    replaced = ids.cell(txn, draft.supersedes) if draft.supersedes is not None else None
    if replaced:
        if replaced.payload.namespace != facts.namespace:
            raise Invalid(
                f"the cell to supersede is in the namespace {replaced.payload.namespace!r}, "
                f"and the new one would be in {facts.namespace!r}: give the same namespace"
            )
        facts = msgspec.structs.replace(facts, supersedes=replaced.id)
    if repeated := _repeat_of(change, draft.agent, facts, content):
        return Added(repeated, False, [])
    cell = change.sign(draft.agent, facts, content)
    warnings = []
    if replaced and not rules.load(txn).may_withdraw(replaced, cell):
        warnings.append(only_proposed(replaced, "supersede"))
    if standing.is_expired(cell, change.now_us):
        warnings.append("the cell has already expired")
    if not rules.load(txn).counts(cell):
        warnings.append(f"{cell.author} is distrusted, so the cell does not count")
    if rules.removed(txn, cell.signer):
        warnings.append("this node has been removed from the cluster, so its peers will not take the cell from it")
    return Added(cell, True, warnings)


def only_proposed(cell: Header[kinds.Cell], act: str) -> str:
    return (
        f"{cell.id.hex()[:8]} stays live: only {cell.author} or a judge may {act} it, "
        "so this is a proposal, and waits in `sayso review`"
    )


def retracted_before(txn: Txn, cell: Header[kinds.Cell], text: str) -> list[Header[kinds.Cell]]:
    """The cells with the same words that were taken back, or ruled wrong."""
    same = (log.cell(txn, cell_id) for cell_id in catalog.with_words(txn, cell.payload.namespace, text))
    return [each for each in same if each.payload.consent and standing.load(txn, each.id).status in DISOWNED]


def confirm(change: Change, cell_id: str, agent: str) -> Header[kinds.Cell]:
    txn = change.txn
    limits.check_agent_name(agent)
    cell, author = ids.cell(txn, cell_id), change.author(agent)
    if cell.author == author:
        raise Refused(f"{author} wrote this cell, and only another author can confirm it", "own_cell")
    if not standing.is_live(txn, cell, change.now_us):
        raise Refused("the cell is no longer live, so it cannot be confirmed", "not_live")
    given = (each for each in mentions.of(txn, cell.id, kinds.Confirmation) if not each.payload.by)
    if not any(each.author == author and each.time_us > change.now_us - RECONFIRM_US for each in given):
        change.sign(agent, kinds.Confirmation(cell.id))
    return cell


def promote(change: Change, cell: Header[kinds.Cell], agent: str) -> promotion.Shut | None:
    """Raise the cell to the layer that it has earned, unless the gate is shut."""
    policy, now = rules.load(change.txn).policy, standing.load(change.txn, cell.id)
    if shut := promotion.gate(change.txn, policy, cell, change.now_us):
        return shut
    if (earned := promotion.earned_layer(policy, cell, now)) > now.promoted:
        change.sign(agent, kinds.Promoted(cell.id, earned, energy.of_cell(cell.payload)))
    return None


def _repeat_of(change: Change, agent: str, facts: kinds.Cell, content: Content) -> Header[kinds.Cell] | None:
    """The author's cell with these words, expiry and consent, unless the draft sets something that would be lost."""
    txn = change.txn
    asked = codec.fields_of(facts) | codec.fields_of(content)
    del asked["text"]
    for cell_id in catalog.said_by(txn, change.author(agent), facts.namespace, content.text):
        cell, held = log.cell(txn, cell_id), log.content(txn, cell_id)
        if (
            held
            and standing.load(txn, cell_id).status is Status.LIVE
            and (cell.payload.expires_us, cell.payload.consent) == (facts.expires_us, facts.consent)
            and asked.items() <= (codec.fields_of(cell.payload) | codec.fields_of(held)).items()
        ):
            return cell
    return None
