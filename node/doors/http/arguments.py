"""An operation's arguments as a request gives them. `dispatch` checks them."""

from typing import Any

import msgspec
from starlette.requests import Request

from sayso.node.doors.http import openapi
from sayso.store.errors import Invalid, TooLarge
from sayso.store.limits import MAX_DEPTH


def in_query(request: Request, operation: str) -> dict[str, Any]:
    arguments: dict[str, Any] = {}
    for name in request.query_params:
        values, shape = request.query_params.getlist(name), openapi.query_shapes(operation).get(name)
        if shape != "array" and len(values) > 1:
            raise Invalid(f"{name[:80]} is given more than once")
        try:
            arguments[name] = values if shape == "array" else msgspec.json.decode(values[0]) if shape else values[0]
        except (ValueError, RecursionError):
            raise Invalid(f"{name} must be a JSON object") from None
    return arguments


def in_body(body: bytearray) -> dict[str, Any]:
    try:
        return msgspec.json.decode(body or b"{}", type=dict[str, Any])
    except RecursionError:
        raise TooLarge(f"the request is nested too deep: the limit for a value or metadata is {MAX_DEPTH}") from None
    except ValueError as error:
        raise Invalid(f"the request's body must be a JSON object: {error}") from None
