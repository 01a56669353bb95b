"""MCP on standard input and output: a proxy that holds no state, and loads no model."""

from contextlib import suppress
from functools import partial
from typing import Any

import trio
from mcp.server.stdio import stdio_server

from sayso.node.core.operations import OPERATIONS
from sayso.node.doors.client.endpoint import Endpoint, Unreachable
from sayso.node.doors.client.remote import Remote
from sayso.node.doors.mcp import server
from sayso.node.doors.mcp.caller import Caller
from sayso.node.runtime.directory import Directory
from sayso.node.runtime.process import autostart
from sayso.store.errors import Unavailable

ANSWER_PATIENCE_S = 50.0  # Clients commonly give up on a call after 60 s, and then the model learns no cause.
RETRY_PAUSES_S = (0.1, 0.5, 1.5)


def run(where: Directory | Endpoint, agent: str, namespace: str | None, patience_s: float) -> None:
    """Serve until standard input closes. The node, if this starts one, goes on running."""
    if isinstance(where, Directory):
        with suppress(Unavailable):  # The first call tries again, and can tell the model why.
            autostart.start(where)
    trio.run(_serve, Caller(_Proxy(where, agent, patience_s).send, namespace))


async def _serve(caller: Caller) -> None:
    built = server.build(caller)
    async with stdio_server() as (incoming, outgoing):
        await built.run(incoming, outgoing, built.create_initialization_options())


class _Proxy:
    def __init__(self, where: Directory | Endpoint, agent: str, patience_s: float) -> None:
        self._where = where
        self._remote = Remote(where, agent=agent, timeout_s=ANSWER_PATIENCE_S)
        self._patience_s = patience_s

    async def send(self, operation: str, arguments: dict[str, Any]) -> Any:
        """Trying again is safe: a new cell has a request id, and nothing else has a second effect."""
        for pause_s in RETRY_PAUSES_S:
            with suppress(Unreachable):
                return await self._attempt(operation, arguments)
            await trio.sleep(pause_s)
        return await self._attempt(operation, arguments)

    async def _attempt(self, operation: str, arguments: dict[str, Any]) -> Any:
        if isinstance(self._where, Directory):
            await autostart.until_ready(self._where, self._patience_s)
        send = partial(self._remote.send, operation, arguments, OPERATIONS[operation].result)
        # A limiter of its own, since the SDK reads and writes the pipes on the shared threads.
        return await trio.to_thread.run_sync(send, abandon_on_cancel=True, limiter=trio.CapacityLimiter(1))
