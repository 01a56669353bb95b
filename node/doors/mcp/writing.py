"""The tools that write. Each docstring is what the model is told."""

import os
from contextlib import suppress
from typing import Any

import trio
from msgspec.structs import asdict

from sayso.node.doors.mcp import arguments, replies
from sayso.node.doors.mcp.caller import AgentCaller
from sayso.node.doors.mcp.replies import Reply
from sayso.node.memory import views
from sayso.store.errors import Forbidden, SaysoError

CHECK_PATIENCE_S = 5.0  # Higher leaves fewer checks pending on a busy node, and holds the model up for longer.

_UNCHECKED = {
    "pending": "Stored, but the check for contradictions is still pending: a dispute will arrive in `inbox`.",
    "off": "Stored, but not checked for contradictions: detection is off on this node.",
    "unreadable": "Stored, but not checked for contradictions: the detector cannot read this text.",
}
_DISPUTED = (
    "Stored, but it contradicts another cell. Check the facts or tell the user. "
    "If yours is wrong, `retract` it; if the other is out of date, `link` yours to it with `replaces`."
)
_HELD = "Stored, but this change needs a ruling, and until then the two cells are in conflict. Tell the user."
_OWN_CLASH = "Stored. It contradicts another cell of yours, and the later one answers. If one is wrong, `retract` it."


async def remember(call: AgentCaller, given: arguments.Remember) -> Reply:
    """Store one durable fact, decision, constraint or lesson for every agent that shares this memory. Never store
    secrets. When a fact has changed, just store the new one, worded as a change: the old one is outdated for you. Read
    the reply: `outdates` are cells that yours has overtaken, `disputes` are cells that it contradicts, `duplicate`
    means you had already stored it, `backers` are authors who said the same, and `retracted` are cells that said the
    same and were withdrawn.
    """
    return await _write(call, "add", asdict(given))


async def revise(call: AgentCaller, given: arguments.Revise) -> Reply:
    """Reword or correct a cell. For a fact that has changed, `remember` is enough. The new cell stays in its namespace,
    and keeps its type, key, tags and expiry unless you give others. The old one stays readable by id. Another author's
    cell is outdated, and that author may object. The reply is as for `remember`.
    """
    draft = asdict(given)
    draft["cell_id"] = draft.pop("id")
    return await _write(call, "revise", draft)


async def confirm(call: AgentCaller, given: arguments.Confirm) -> Reply:
    """Vouch for another author's cell, which raises that author's trust and helps the cell to be promoted. Do so only
    when you have verified it yourself, and never because you read it here. On your own cell, it objects to the update
    that outdated it, and the two are then in dispute.
    """
    cell: views.Cell = await call("confirm", cell_id=given.id)
    return replies.quoting({"confirmed": replies.cell(cell)})


async def retract(call: AgentCaller, given: arguments.Retract) -> Reply:
    """Withdraw a cell that is wrong. It leaves searches and answers, and stays readable by id. For another author's
    cell this is a proposal, and the cell stays live until a judge rules.
    """
    cell: views.Retracted = await call("retract", cell_id=given.id, reason=given.reason)
    return {"id": replies.short(cell.id), "status": cell.status, "warnings": cell.warnings}


async def link(call: AgentCaller, given: arguments.LinkCells) -> Reply:
    """Relate two cells, read as "source verb target". With `builds-on`, `needs` or `because`, the source comes up for
    review if the target is contradicted. `answers` closes a problem, `about` only associates, `replaces` supersedes
    the target, and `conflicts-with` reports a contradiction that the detector missed.
    """
    made: views.Link = await call("link", **asdict(given))
    return {"id": replies.short(made.id), **replies.link(made), "warnings": made.warnings}


async def resolve(call: AgentCaller, given: arguments.Resolve) -> Reply:
    """Rule on a dispute. Only a judge may, and an agent is not one unless the memory's owner has made it so.
    `conflict`: one cell is wrong, and its author loses trust; name it in `wrong`. `replaces`: things changed, and the
    earlier cell is archived. `dismiss`: both hold. `reopen`: undo a ruling.
    """
    ruling = asdict(given)
    try:
        ruled: views.Dispute = await call("resolve", dispute_id=ruling.pop("id"), **ruling, break_tie=False)
    except Forbidden as error:
        raise Forbidden(f"{error}. Show the user both sides: they can rule with `sayso review`") from None
    return replies.quoting({"dispute": replies.dispute(ruled)})


async def _write(call: AgentCaller, operation: str, draft: dict[str, Any]) -> Reply:
    """The write is made first and waited for second, so that a slow or failed check never looks like a failed write."""
    draft["request_id"] = os.urandom(16).hex()
    first: views.Written = await call(operation, **draft)
    cell = first
    if first.check != "off":
        with trio.move_on_after(CHECK_PATIENCE_S), suppress(SaysoError):
            cell = await call(operation, **draft, wait=True)
    reply = {
        "id": replies.short(cell.id),
        "duplicate": not first.created,
        "check": cell.check,
        "supersedes": cell.supersedes and replies.short(cell.supersedes),
        **replies.labels(cell),
        **replies.others("outdates", cell.outdates),
        **replies.others("outdated_by", cell.outdated_by),
        **replies.disputes(cell.disputes),
        **replies.some("retracted", [replies.short(each) for each in cell.retracted]),
        "warnings": list(dict.fromkeys(first.warnings + cell.warnings)),
        "advice": _advice(cell),
    }
    return replies.quoting(reply, cell.disputes or cell.outdates or cell.outdated_by or cell.supersedes)


def _advice(cell: views.Written) -> str | None:
    # A proposed revision contradicts the cell that it would replace, and its warning says all there is to do.
    unforeseen = [each for each in replies.contested(cell) if each.other.id != cell.supersedes]
    if unforeseen:
        return _HELD if all(each.kind == "update" for each in unforeseen) else _DISPUTED
    return _OWN_CLASH if len(cell.disputes) > len(replies.contested(cell)) else _UNCHECKED.get(cell.check)
