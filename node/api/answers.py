"""Results and errors as HTTP responses."""

import logging

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from sayso.node.api import openapi
from sayso.store.errors import NotFound, SaysoError

logger = logging.getLogger("sayso")

_HEADERS = {"X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"}


def as_json(value: object, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode(value), status, _HEADERS | (headers or {}), media_type="application/json")


async def of_error(request: Request, error: Exception) -> Response:
    headers = {}
    if isinstance(error, SaysoError):
        status = next((status for kind, status in openapi.STATUS.items() if isinstance(error, kind)), 503)
        code, message = error.code, str(error)
        headers = {"WWW-Authenticate": "Bearer"} if status == 401 else {}
    elif isinstance(error, HTTPException):
        status, code, message = error.status_code, NotFound.code, f"there is no route for {request.method} at this path"
        headers = dict(error.headers or {})
    else:
        status, code, message = 500, SaysoError.code, "the node hit a bug: its log has the details"
    logger.debug("answered a request with %d (%s)", status, code)
    body = {"code": code, "message": message, "reason": getattr(error, "reason", None)}
    return as_json({"error": body}, status, headers)
