"""What agents write: cells, confirmations and promotions. Each function is part of one transaction."""

import msgspec

from sayso.gossip import energy
from sayso.node import drafts, ids
from sayso.node.replica import Change
from sayso.node.views import Draft
from sayso.store import catalog, codec, kinds, limits, log
from sayso.store.content import Content
from sayso.store.diff import Header
from sayso.store.errors import Invalid, Refused
from sayso.trust import mentions, promotion, rules, standing
from sayso.trust.standing import Status


def add(change: Change, draft: Draft) -> tuple[Header[kinds.Cell], bool, list[str]]:
    """The cell, whether it is new, and what its author should know."""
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
        return repeated, False, []
    cell = change.sign(draft.agent, facts, content)
    warnings = []
    if replaced and not standing.may_withdraw(rules.load(txn), replaced, cell):
        warnings.append(f"{replaced.id.hex()[:8]} stays live: only {replaced.author} or a judge may supersede it")
    if standing.is_expired(cell, change.now_us):
        warnings.append("the cell has already expired")
    if not rules.load(txn).counts(cell):
        warnings.append(f"{cell.author} is distrusted, so the cell does not count")
    if rules.removed(txn, cell.signer):
        warnings.append("this node has been removed from the cluster, so its peers will not take the cell from it")
    return cell, True, warnings


def confirm(change: Change, cell_id: str, agent: str) -> Header[kinds.Cell]:
    txn = change.txn
    limits.check_agent_name(agent)
    cell, author = ids.cell(txn, cell_id), f"{agent}@{change.replica.signer.node}"
    if cell.author == author:
        raise Refused(f"{author} wrote this cell, and only another author can confirm it", "own_cell")
    if not standing.is_live(txn, cell, change.now_us):
        raise Refused("the cell is no longer live, so it cannot be confirmed", "not_live")
    if not any(
        given.author == author and not given.payload.by for given in mentions.of(txn, cell.id, kinds.Confirmation)
    ):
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
    """The author's cell with these words and this expiry, unless the draft sets something that would then be lost."""
    txn = change.txn
    asked = codec.fields_of(facts) | codec.fields_of(content)
    del asked["text"]
    for cell_id in catalog.said_by(txn, f"{agent}@{change.replica.signer.node}", facts.namespace, content.text):
        cell, held = log.cell(txn, cell_id), log.content(txn, cell_id)
        if (
            held
            and standing.load(txn, cell_id).status is Status.LIVE
            and cell.payload.expires_us == facts.expires_us
            and asked.items() <= (codec.fields_of(cell.payload) | codec.fields_of(held)).items()
        ):
            return cell
    return None
