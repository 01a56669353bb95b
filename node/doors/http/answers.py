"""Results and errors as HTTP responses."""

import logging

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from sayso.node.doors.client.endpoint import RETRY_AFTER_S, Busy, Stopping
from sayso.node.doors.http import openapi
from sayso.store.errors import NotFound, SaysoError

logger = logging.getLogger("sayso")

_HEADERS = {"X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"}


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
    return as_json({"error": body}, status, headers)
