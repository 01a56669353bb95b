"""The node's route for MCP. It lets a caller in, and only then imports the SDK."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import cache, partial

import trio
from starlette.requests import Request
from starlette.types import Message, Receive, Scope, Send

from sayso.node.doors.http.admission import Admission
from sayso.node.doors.http.answers import HEARTBEAT, HEARTBEAT_S, EventStream
from sayso.node.doors.http.authentication import Authenticator
from sayso.node.doors.http.bodies import Bodies
from sayso.node.doors.mcp import caller
from sayso.node.doors.mcp.caller import AgentCaller
from sayso.store.errors import Invalid

UNNAMED_AGENT = "mcp"


@dataclass
class McpRoute:
    admission: Admission
    authenticator: Authenticator
    bodies: Bodies
    node_name: str

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        access = self.authenticator.access(request)
        if access.author is None:  # The owner is a judge, which a model must not become by accident.
            access = replace(access, author=f"{UNNAMED_AGENT}@{self.node_name}")
        if request.query_params.keys() - {"ns"}:
            raise Invalid("the only parameter that this URL takes is ns, for the default namespace")
        namespace = request.query_params.get("ns")
        caller.check(access.agent or "", namespace)
        if request.method in ("GET", "HEAD"):
            await EventStream(HEARTBEAT, partial(self._heartbeat, request))(scope, receive, send)
            return
        async with self.bodies.read(request) as body:
            unread: list[Message] = [{"type": "http.request", "body": bytes(body)}]

            async def again() -> Message:
                return unread.pop() if unread else await receive()

            # The first import takes a second, for which the node must not stand still.
            answer = await trio.to_thread.run_sync(_load, abandon_on_cancel=True)
            await answer(AgentCaller(partial(self.admission.call, request, access), namespace), scope, again, send)

    async def _heartbeat(self, request: Request) -> bytes:
        """Without sessions the server has nothing to say unasked, so the stream that clients open needs no SDK."""
        await trio.sleep(HEARTBEAT_S)
        self.authenticator.recheck(request)
        return HEARTBEAT


@cache
def _load() -> Callable[[AgentCaller, Scope, Receive, Send], Awaitable[None]]:
    with caller.importing_the_sdk():
        from sayso.node.doors.mcp.streamable import answer
    return answer
