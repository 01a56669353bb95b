"""Ending a request that was answered before its body was read.

hypercorn queues a body for the application, and waits for room in that queue before it closes the connection. If nobody
reads, the caller hangs and the descriptor is never freed.
"""

import trio
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sayso.node.api.routes import MAX_REQUEST_BYTES

# Many clients read no answer until they have sent everything, so this much is taken and thrown away before closing.
LINGER_BYTES = 2 * MAX_REQUEST_BYTES
LINGER_S = 5.0


def lingering(app: ASGIApp) -> ASGIApp:
    async def wrapped(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            exchange = _Exchange(receive, send, unread=_may_have_a_body(scope))
            receive, send = exchange.receive, exchange.send
        await app(scope, receive, send)

    return wrapped


def _may_have_a_body(scope: Scope) -> bool:
    announced = any(name in (b"content-length", b"transfer-encoding") for name, _ in scope["headers"])
    return announced or scope["http_version"] == "2"


class _Exchange:
    def __init__(self, receive: Receive, send: Send, *, unread: bool) -> None:
        self._receive = receive
        self._send = send
        self._unread = unread

    async def receive(self) -> Message:
        message = await self._receive()
        self._unread = self._unread and bool(message.get("more_body"))
        return message

    async def send(self, message: Message) -> None:
        if not self._unread or message["type"] != "http.response.body" or message.get("more_body"):
            await self._send(message)
            return
        await self._send({**message, "more_body": True})
        left = LINGER_BYTES
        with trio.move_on_after(LINGER_S):
            while self._unread and left > 0:
                left -= len((await self.receive()).get("body", b""))
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._discard)
            await self._send({"type": "http.response.body"})
            nursery.cancel_scope.cancel()

    async def _discard(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass
