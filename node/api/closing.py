"""Turning away the requests that begin once the node is stopping.

hypercorn closes its idle connections then, and may still hand on a request that had just arrived on one. Carried out,
it would be committed and never answered.
"""

import trio
from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from sayso.node.api import answers
from sayso.node.api.endpoint import Stopping


def closing_on(stopping: trio.Event, app: ASGIApp) -> ASGIApp:
    async def wrapped(scope: Scope, receive: Receive, send: Send) -> None:
        refused = scope["type"] == "http" and stopping.is_set()
        handler = await answers.of_error(Request(scope), Stopping("the node is stopping")) if refused else app
        await handler(scope, receive, send)

    return wrapped
