"""MCP on standard input and output: a proxy that holds no state, and loads no model."""

from contextlib import suppress
from typing import Any

import trio
from mcp.server.stdio import stdio_server

from sayso.node.doors.client.endpoint import Endpoint
from sayso.node.doors.client.remote import Remote
from sayso.node.doors.mcp import server
from sayso.node.doors.mcp.caller import AgentCaller
from sayso.node.runtime import autostart
from sayso.node.runtime.directory import Directory
from sayso.store.errors import Unavailable

ANSWER_PATIENCE_S = 50.0  # Clients commonly give up on a call after 60 s, and then the model learns no cause.
RETRY_S = 2.0


def run(where: Directory | Endpoint, agent: str, namespace: str | None, patience_s: float) -> None:
    """Serve until standard input closes. The node, if this starts one, goes on running."""
    if isinstance(where, Directory):
        with suppress(Unavailable):  # The first call tries again, and can tell the model why.
            autostart.start(where)
    trio.run(_serve, AgentCaller(_AutostartedRemote(where, agent, patience_s).send_async, namespace))


async def _serve(caller: AgentCaller) -> None:
    built = server.build(caller)
    async with stdio_server() as (incoming, outgoing):
        await built.run(incoming, outgoing, built.create_initialization_options())


class _AutostartedRemote(Remote):
    """Starts a directory's node whenever it finds none."""

    def __init__(self, where: Directory | Endpoint, agent: str, patience_s: float) -> None:
        super().__init__(where, agent=agent, timeout_s=ANSWER_PATIENCE_S, retry_unreachable_s=RETRY_S)
        self._start_patience_s = patience_s

    async def send_async(self, name: str, arguments: dict[str, Any]) -> Any:
        # A limiter of its own, since the SDK reads and writes the pipes on the shared threads.
        limiter = trio.CapacityLimiter(1)
        return await trio.to_thread.run_sync(self.send, name, arguments, abandon_on_cancel=True, limiter=limiter)

    def locate(self) -> Endpoint:
        if isinstance(self.where, Directory):
            trio.from_thread.run(autostart.until_ready, self.where, self._start_patience_s)
        trio.from_thread.check_cancelled()  # A call that the editor has given up is not sent late.
        return super().locate()
