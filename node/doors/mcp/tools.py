"""The tools. Each docstring is what the model is told."""

import os
from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import Any

import trio
from msgspec.structs import asdict

from sayso.node.doors.mcp import arguments, replies
from sayso.node.doors.mcp.caller import AgentCaller
from sayso.node.doors.mcp.replies import Reply
from sayso.node.memory import secrets, views
from sayso.store.diff import within
from sayso.store.errors import Forbidden, Invalid, SaysoError
from sayso.store.limits import REPOSITORIES

MAX_RECEIPTS = 10
INBOX_PAGE = 10
CHECK_PATIENCE_S = 5.0  # Higher leaves fewer checks pending on a busy node, and holds the model up for longer.

_UNCHECKED = {
    "pending": "Stored, but the check for contradictions is still pending: a dispute will arrive in `inbox`.",
    "off": "Stored, but not checked for contradictions: this node has no classifier, and no linked peer can check it.",
    "unreadable": "Stored, but not checked for contradictions: the detector cannot read this text.",
}
_DISPUTED = (
    "Stored, but it contradicts another cell. Check the facts or tell the user. "
    "If yours is wrong, `retract` it; if the other is out of date, `link` yours to it with `replaces`."
)
_HELD = "Stored, but this change needs a ruling, and until then the two cells are in conflict. Tell the user."
_CLASHES = "Stored for this repository, but it clashes with what the team has recorded. Tell the user."
_OWN_CLASH = "Stored. It contradicts another cell of yours, and the later one answers. If one is wrong, `retract` it."


async def recall(call: AgentCaller, given: arguments.Recall) -> Reply:
    """Search the shared memory by meaning and keyword. Use it before starting on a topic. The nearest cells come back
    even when none is relevant, so for a direct question prefer `ask`. An `outdated` cell has been overtaken: go by
    its `outdated_by`. A cell with `disputes` is contested: rely on neither side. With `id`, read one cell in full, with
    its links. With neither, list the newest cells.
    """
    if given.id and given.query:
        raise Invalid("give a query or an id, and not both")
    if given.id and given.as_of:
        raise Invalid("as_of is for a search or a list: leave it out, or the id")
    if given.id:
        return await _one(call, given.id)
    cells: list[views.Cell] = await call("search" if given.query else "cells", **asdict(given))
    return replies.quoting(
        {"found": len(cells), "cells": [replies.cell(each, given.query or "") for each in cells]}, cells
    )


async def ask(call: AgentCaller, given: arguments.Ask) -> Reply:
    """Put a question to the shared memory. The outcome is `answer`, with the `cells` that hold now, and under
    `earlier` what used to; `conflict`, with both sides, in which case report the disagreement or check the facts, and
    do not just pick one; or `unknown`, in which case the memory does not say, and `near` has only the nearest cells.
    """
    answer: views.Answer = await call("ask", **asdict(given))
    pairs = [
        {
            "cells": [replies.short(each.one), replies.short(each.other)],
            "dispute": (each.dispute or "")[:8],
            "kind": each.kind,
        }
        for each in answer.disagreements
    ]
    earlier = {each.id for each in answer.earlier}
    failed = {each.id: each.reason for each in answer.dropped if each.reason != "irrelevant" and each.id not in earlier}
    dropped = [{"id": replies.short(cell_id), "reason": reason} for cell_id, reason in failed.items()]
    # The text of a cell that failed the gate stays out, or the model would answer from it all the same. One whose
    # author has low trust comes with a warning that says so.
    near = [each for each in answer.near if failed.get(each.id) in (None, "low_trust")]
    reply = {
        "outcome": answer.outcome,
        "cells": [replies.cell(each, given.question, with_disputes=not pairs) for each in answer.cells],
        **replies.some("earlier", [replies.dated(each, given.question) for each in answer.earlier]),
        "near": [replies.dated(each, given.question) | {"disputed": bool(replies.contested(each))} for each in near],
        **replies.some("disagreements", pairs, MAX_RECEIPTS),
        **replies.some("dropped", dropped),
        "warnings": answer.warnings,
    }
    return replies.quoting(reply, answer.cells or earlier or near)


async def check_claim(call: AgentCaller, given: arguments.CheckClaim) -> Reply:
    """Test a statement against the shared memory before you act on it or assert it. It stores nothing. The verdict is
    `supports`, `contradicts`, `retracted` (once said, since withdrawn) or `silent`, with the cells as evidence.
    """
    checked: views.ClaimCheck = await call("check", **asdict(given))
    cells = [{"stance": each.stance} | replies.cell(each, given.claim) for each in checked.cells]
    reply = {"verdict": checked.verdict, **replies.some("cells", cells, MAX_RECEIPTS), "warnings": checked.warnings}
    return replies.quoting(reply, cells)


async def conflicts(call: AgentCaller, given: arguments.Conflicts) -> Reply:
    """List the open disputes, newest first: pairs of cells that contradict each other. To help settle one, check the
    facts, then `confirm` the right cell, or `revise` or `retract` your own.
    """
    disputes: list[views.Dispute] = await call("conflicts", namespace=given.namespace)
    newest = [replies.dispute(each) for each in disputes[::-1][: given.limit]]
    return replies.quoting({"open": len(disputes), "disputes": newest}, disputes)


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
    _refuse_credentials(given.reason)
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
    _refuse_credentials(given.reason)
    ruling = asdict(given)
    try:
        ruled: views.Dispute = await call("resolve", dispute_id=ruling.pop("id"), **ruling, break_tie=False)
    except Forbidden as error:
        raise Forbidden(f"{error}. Show the user both sides: they can rule with `sayso review`") from None
    return replies.quoting({"dispute": replies.dispute(ruled)})


async def inbox(call: AgentCaller, given: arguments.ReadInbox) -> Reply:
    """Read what has happened for you: updates, disputes, rulings and proposals about your cells, and other authors'
    new cells that match your beacons. A beacon is a standing interest, which you add, remove and list here. Call it
    with no arguments as you start work. Notices repeat until you pass the reply's `cursor` as `acknowledge`, which also
    gives the next page.
    """
    on_beacons = given.list_beacons or given.add_beacon or given.remove_beacon
    # A token may allow fewer namespaces than the scope.
    places = (await call("whoami")).namespaces if call.scope and on_beacons else [None]
    if given.remove_beacon:
        removed: views.Beacon = await call("remove_beacon", beacon_id=given.remove_beacon)
        for each in await call("beacons") if call.scope else ():
            if each.interest == removed.interest and each.namespace in places:
                await call("remove_beacon", beacon_id=each.id)
    for namespace in places if given.add_beacon else ():
        with suppress(Forbidden) if len(places) > 1 else nullcontext():  # One may be private to other nodes.
            await call("add_beacon", interest=given.add_beacon, namespace=namespace)
    if given.acknowledge:
        await call("acknowledge", cursor=given.acknowledge)
    page: views.Inbox = await call("inbox", limit=INBOX_PAGE)
    reply: Reply = {
        "new": len(page.notices),
        "notices": [replies.notice(each) for each in page.notices],
        "cursor": page.cursor or None,
        "more": page.more,
    }
    if on_beacons:
        here = (each for each in await call("beacons") if not call.scope or each.namespace in (None, *places))
        reply["beacons"] = list(map(replies.beacon, here)) or "none"
    return replies.quoting(reply, page.notices)


async def _one(call: AgentCaller, cell_id: str) -> Reply:
    cell: views.Cell = await call("get", cell_id=cell_id)
    links: list[views.Link] = await call("links", cell_id=cell.id)
    later = await _successor(call, cell)
    shown = replies.whole(cell) | {"replaced_by": later and replies.short(later.id)}
    return replies.quoting(
        {"cell": shown | replies.some("links", [replies.link(each) for each in links], replies.MANY)}
    )


async def _successor(call: AgentCaller, cell: views.Cell) -> views.Cell | None:
    """The live version of a cell that has been superseded."""
    if cell.status != "superseded":
        return None
    history: views.History = await call("history", cell_id=cell.id)
    return next((each for each in reversed(history.versions) if each.status == "live"), None)


async def _write(call: AgentCaller, operation: str, draft: dict[str, Any]) -> Reply:
    """The write is made first and waited for second, so that a slow or failed check never looks like a failed write."""
    _refuse_credentials(draft["text"], draft["key"], draft["source"], *(draft["tags"] or ()))
    draft["request_id"] = os.urandom(16).hex()
    first: views.Written = await call(operation, **draft)
    cell, clashes = first, []
    draft.pop("copies", None)
    if first.check != "off":
        with trio.move_on_after(CHECK_PATIENCE_S), suppress(SaysoError):
            cell = await call(operation, **draft, wait=True)
            clashes = await _shared_against(call, cell)
    reply = {
        "id": replies.short(cell.id),
        "duplicate": not first.created,
        "check": cell.check,
        "supersedes": cell.supersedes and replies.short(cell.supersedes),
        **replies.labels(cell),
        **replies.others("outdates", cell.outdates),
        **replies.others("outdated_by", cell.outdated_by),
        **replies.disputes(cell.disputes),
        **replies.some("clashes", [replies.dated(each, cell.text) | {"namespace": each.namespace} for each in clashes]),
        **replies.some("retracted", [replies.short(each) for each in cell.retracted]),
        "warnings": list(dict.fromkeys(first.warnings + cell.warnings)),
        "advice": _advice(cell) or (clashes and _CLASHES),
    }
    return replies.quoting(reply, cell.disputes or cell.outdates or cell.outdated_by or cell.supersedes or clashes)


def _refuse_credentials(*texts: str | None) -> None:
    if kind := secrets.kind_in(texts):
        raise Invalid(
            f"nothing was stored: this seems to hold {kind}, which would be copied to every machine. "
            "Leave it out, and say where it is kept, such as the name of an environment variable"
        )


async def _shared_against(call: AgentCaller, cell: views.Written) -> list[views.Receipt]:
    """No dispute is opened: a repository may be an exception, and the shared cell must still hold for the others."""
    shared = tuple(each for each in call.scope if not within(each, REPOSITORIES))
    if not (shared and within(cell.namespace, REPOSITORIES)):
        return []
    checked: views.ClaimCheck = await replace(call, scope=shared)("check", claim=cell.text)
    return [each for each in checked.cells if each.stance == "contradicts" and not within(each.namespace, REPOSITORIES)]


def _advice(cell: views.Written) -> str | None:
    # A proposed revision contradicts the cell that it would replace, and its warning says all there is to do.
    unforeseen = [each for each in replies.contested(cell) if each.other.id != cell.supersedes]
    if unforeseen:
        return _HELD if all(each.kind == "update" for each in unforeseen) else _DISPUTED
    return _OWN_CLASH if len(cell.disputes) > len(replies.contested(cell)) else _UNCHECKED.get(cell.check)
