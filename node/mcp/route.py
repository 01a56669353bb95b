"""The node's route for MCP. It lets a caller in, and only then imports the SDK."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import trio
from starlette.requests import Request
from starlette.types import Message, Receive, Scope, Send

from sayso.node.access import Access
from sayso.node.api import dispatch
from sayso.node.api.bodies import Bodies
from sayso.node.mcp import caller
from sayso.node.mcp.caller import Caller
from sayso.node.operations import Everything
from sayso.store.errors import Invalid

UNNAMED_AGENT = "mcp"


class McpRoute:
    def __init__(
        self, node: Everything, node_name: str, authenticate: Callable[[Request], Access], bodies: Bodies
    ) -> None:
        self._bodies = bodies
        self._node = node
        self._node_name = node_name
        self._authenticate = authenticate

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        access = self._authenticate(request)
        if access.author is None:  # The owner is a judge, which a model must not become by accident.
            access = replace(access, author=f"{UNNAMED_AGENT}@{self._node_name}")
        if request.query_params.keys() - {"ns"}:
            raise Invalid("the only parameter that this URL takes is ns, for the default namespace")
        namespace = request.query_params.get("ns")
        caller.check(access.agent or "", namespace)
        async with self._bodies.read(request) as body:
            unread: list[Message] = [{"type": "http.request", "body": bytes(body)}]

            async def again() -> Message:
                return unread.pop() if unread else await receive()

            # The first import takes a second, for which the node must not stand still.
            answer = await trio.to_thread.run_sync(_load, abandon_on_cancel=True)
            await answer(Caller(partial(self._send, access), namespace), scope, again, send)

    async def _send(self, access: Access, operation: str, arguments: dict[str, Any]) -> Any:
        return await dispatch.call(self._node, operation, arguments, access)


@cache
def _load() -> Callable[[Caller, Scope, Receive, Send], Awaitable[None]]:
    with caller.importing_the_sdk():
        from sayso.node.mcp.streamable import answer
    return answer
