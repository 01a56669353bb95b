"""The tools that change nothing. Each docstring is what the model is told."""

from msgspec.structs import asdict

from sayso.node.doors.mcp import arguments, replies
from sayso.node.doors.mcp.caller import AgentCaller
from sayso.node.doors.mcp.replies import Reply
from sayso.node.memory import views
from sayso.store.errors import Invalid

MAX_RECEIPTS = 10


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
    return replies.quoting({"found": len(cells), "cells": [replies.cell(each) for each in cells]}, cells)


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
        "cells": [replies.cell(each, with_disputes=not pairs) for each in answer.cells],
        **replies.some("earlier", [replies.dated(each) for each in answer.earlier]),
        "near": [replies.dated(each) | {"disputed": bool(replies.contested(each))} for each in near],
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
    cells = [{"stance": each.stance} | replies.cell(each) for each in checked.cells]
    reply = {"verdict": checked.verdict, **replies.some("cells", cells, MAX_RECEIPTS), "warnings": checked.warnings}
    return replies.quoting(reply, cells)


async def conflicts(call: AgentCaller, given: arguments.Conflicts) -> Reply:
    """List the open disputes, newest first: pairs of cells that contradict each other. To help settle one, check the
    facts, then `confirm` the right cell, or `revise` or `retract` your own.
    """
    disputes: list[views.Dispute] = await call("conflicts", namespace=given.namespace)
    newest = [replies.dispute(each) for each in disputes[::-1][: given.limit]]
    return replies.quoting({"open": len(disputes), "disputes": newest}, disputes)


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
