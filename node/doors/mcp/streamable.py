"""MCP over streamable HTTP, without sessions.

Each request gets a server of its own, bound to the token that came with it. So a revoked token stops working at once, a
client outlasts a restart of the node, and nothing is left to shut down.
"""

from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecuritySettings
from starlette.types import Receive, Scope, Send

from sayso.node.doors.mcp import server
from sayso.node.doors.mcp.caller import AgentCaller
from sayso.node.doors.wire import MAX_REQUEST_BYTES

# The API has checked Host and Origin by now, against the node's own settings.
_CHECKED = TransportSecuritySettings(enable_dns_rebinding_protection=False)


async def answer(caller: AgentCaller, scope: Scope, receive: Receive, send: Send) -> None:
    manager = StreamableHTTPSessionManager(
        server.build(caller),
        stateless=True,
        json_response=True,
        security_settings=_CHECKED,
        max_request_body_size=MAX_REQUEST_BYTES,
    )
    async with manager.run():
        await manager.handle_request(scope, receive, send)
