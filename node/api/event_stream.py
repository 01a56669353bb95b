"""A response of server-sent events."""

from collections.abc import Awaitable, Callable
from contextlib import suppress

import trio
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from sayso.store.errors import SaysoError


class EventStream(Response):
    """Sends `first`, and then whatever `more` returns, until the caller leaves, the node stops or `more` refuses."""

    def __init__(self, first: bytes, more: Callable[[], Awaitable[bytes]], stopping: trio.Event) -> None:
        self._first = first
        self._more = more
        self._stopping = stopping

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def end_after(event: Callable[[], Awaitable[object]]) -> None:
            await event()
            nursery.cancel_scope.cancel()

        async def disconnect() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass

        async def write() -> None:
            with suppress(SaysoError):
                events = self._first
                while scope["method"] != "HEAD":
                    await send({"type": "http.response.body", "body": events, "more_body": True})
                    events = await self._more()

        headers = [
            (b"content-type", b"text/event-stream"),
            (b"cache-control", b"no-store"),
            (b"x-accel-buffering", b"no"),
        ]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        async with trio.open_nursery() as nursery:
            for event in (disconnect, self._stopping.wait, write):
                nursery.start_soon(end_after, event)
        await send({"type": "http.response.body", "body": b""})
