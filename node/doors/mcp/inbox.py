"""The tool through which the memory comes to the agent. Its docstring is what the model is told."""

from sayso.node.doors.mcp import arguments, replies
from sayso.node.doors.mcp.caller import AgentCaller
from sayso.node.doors.mcp.replies import Reply
from sayso.node.memory import views

PAGE = 10


async def inbox(call: AgentCaller, given: arguments.ReadInbox) -> Reply:
    """Read what has happened for you: updates, disputes, rulings and proposals about your cells, and other authors'
    new cells that match your beacons. A beacon is a standing interest, which you add, remove and list here. Call it
    with no arguments as you start work. Notices repeat until you pass the reply's `cursor` as `acknowledge`, which also
    gives the next page.
    """
    if given.remove_beacon:
        await call("remove_beacon", beacon_id=given.remove_beacon)
    if given.add_beacon:
        await call("add_beacon", interest=given.add_beacon)
    if given.acknowledge:
        await call("acknowledge", cursor=given.acknowledge)
    page: views.Inbox = await call("inbox", limit=PAGE)
    reply: Reply = {
        "new": len(page.notices),
        "notices": [replies.notice(each) for each in page.notices],
        "cursor": page.cursor or None,
        "more": page.more,
    }
    if given.list_beacons or given.add_beacon or given.remove_beacon:
        reply["beacons"] = [replies.beacon(each) for each in await call("beacons")] or "none"
    return replies.quoting(reply, page.notices)
