"""A response of server-sent events."""

from collections.abc import Awaitable, Callable
from contextlib import suppress

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from sayso.store.errors import SaysoError

HEARTBEAT_S = 15.0  # On a quiet stream, so that a proxy does not close it.
HEARTBEAT = b":\n\n"

_HEADERS = [(b"content-type", b"text/event-stream"), (b"cache-control", b"no-store"), (b"x-accel-buffering", b"no")]


class EventStream(Response):
    """Sends `first`, and then whatever `more` returns, until it is cancelled or `more` refuses."""

    def __init__(self, first: bytes, more: Callable[[], Awaitable[bytes]]) -> None:
        self._unsent = [first]  # Taken out to be sent, so that a stream holds no events while it waits.
        self._more = more

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": 200, "headers": _HEADERS})
        with suppress(SaysoError):
            while scope["method"] != "HEAD":
                await send({"type": "http.response.body", "body": self._unsent.pop(), "more_body": True})
                self._unsent.append(await self._more())
        await send({"type": "http.response.body", "body": b""})
