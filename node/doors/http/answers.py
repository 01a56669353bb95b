"""Results, errors and streams of events as HTTP responses."""

import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from sayso.node.doors.http import openapi
from sayso.node.doors.wire import RETRY_AFTER_S, Busy, Stopping
from sayso.store.errors import NotFound, SaysoError, TooFewCopies

logger = logging.getLogger("sayso")

HEARTBEAT_S = 15.0  # On a quiet stream, so that a proxy does not close it.
HEARTBEAT = b":\n\n"

_HEADERS = {"X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"}
_STREAM = [(b"content-type", b"text/event-stream"), (b"cache-control", b"no-store"), (b"x-accel-buffering", b"no")]


class EventStream(Response):
    """Sends `first`, and then whatever `more` returns, until it is cancelled or `more` refuses."""

    def __init__(self, first: bytes, more: Callable[[], Awaitable[bytes]]) -> None:
        self._unsent = [first]  # Taken out to be sent, so that a stream holds no events while it waits.
        self._more = more

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": 200, "headers": _STREAM})
        with suppress(SaysoError):
            while scope["method"] != "HEAD":
                await send({"type": "http.response.body", "body": self._unsent.pop(), "more_body": True})
                self._unsent.append(await self._more())
        await send({"type": "http.response.body", "body": b""})


def as_json(value: object, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode(value), status, _HEADERS | (headers or {}), media_type="application/json")


async def of_error(request: Request, error: Exception) -> Response:
    if isinstance(error, SaysoError):
        return refusal(error)
    if isinstance(error, HTTPException):
        no_route = NotFound(f"there is no route for {request.method} at this path")
        return _failure(no_route, error.status_code, dict(error.headers or {}))
    return _failure(SaysoError("the node hit a bug: its log has the details"), 500, {})


def refusal(error: SaysoError) -> Response:
    status = next((status for kind, status in openapi.STATUS.items() if isinstance(error, kind)), 503)
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else {}
    if isinstance(error, Busy | Stopping):
        headers["Retry-After"] = str(RETRY_AFTER_S)
    return _failure(error, status, headers)


def _failure(error: SaysoError, status: int, headers: dict[str, str]) -> Response:
    logger.debug("answered a request with %d (%s)", status, error.code)
    body = {"code": error.code, "message": str(error), "reason": getattr(error, "reason", None)}
    if isinstance(error, TooFewCopies):
        body |= {"cells": error.cells, "copies": error.copies}
    return as_json({"error": body}, status, headers)
