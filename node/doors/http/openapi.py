"""The OpenAPI document, made from the operations' declarations."""

import inspect
from functools import cache
from importlib.metadata import version
from typing import Any

import msgspec
from msgspec import Struct

from sayso.node.core.operations import OPERATIONS, Operation
from sayso.node.doors.wire import AGENT_HEADER
from sayso.node.memory import views
from sayso.store import errors

STATUS = {
    errors.TooLarge: 413,
    errors.Invalid: 400,
    errors.Unauthorized: 401,
    errors.Forbidden: 403,
    errors.NotFound: 404,
    errors.Refused: 409,
    errors.Unavailable: 503,
}
STREAM = "/v1/inbox/stream"
EVENTS = "/v1/events"

_Json = dict[str, Any]
_ID = {"type": "string", "pattern": "^[0-9a-fA-F]{4,64}$"}
_ACTING_AS = {
    "name": AGENT_HEADER,
    "in": "header",
    "description": "Narrows the owner's token to one agent. Percent-encoded.",
    "schema": {"type": "string"},
}


class Error(views.Problem, frozen=True, kw_only=True):
    """With the code `too_few_copies`, it has the ids of the cells that are stored, and how many nodes have them."""

    cells: list[str] | None = None
    copies: int | None = None


class Failure(Struct):
    error: Error


@cache
def document() -> _Json:
    shapes = [shape for each in OPERATIONS.values() for shape in (each.arguments, each.result)]
    (failure, _, *schemas), named = msgspec.json.schema_components(
        [Failure, views.Pulse, *shapes], ref_template="#/components/schemas/{name}"
    )
    failures = {str(code): {"$ref": f"#/components/responses/{kind.__name__}"} for kind, code in STATUS.items()}
    paths: dict[str, _Json] = {}
    for route, arguments, result in zip(OPERATIONS.values(), schemas[::2], schemas[1::2], strict=True):
        described = _operation(route, named.pop(arguments["$ref"].rpartition("/")[2]))
        described["responses"] = {"200": {"description": "Done.", "content": _json(result)}, **failures}
        paths.setdefault(route.path, {})[route.method.lower()] = described
    of_the_inbox = [
        each
        for each in paths[OPERATIONS["inbox"].path]["get"]["parameters"]
        if each["name"] not in ("limit", "timeout")
    ]
    paths[STREAM] = _stream(
        "stream_inbox", "Each has a Notice as its data, and the cursor as its id.", of_the_inbox, failures
    )
    paths[EVENTS] = _stream("stream_events", "Each has a Pulse as its data.", [_ACTING_AS], failures)
    return {
        "openapi": "3.1.0",
        "info": {"title": "sayso", "version": version("sayso")},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": named,
            "responses": {kind.__name__: {"description": kind.__doc__, "content": _json(failure)} for kind in STATUS},
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


@cache
def query_shapes(operation: str) -> dict[str, str]:
    """The parameters that a query string gives by repeating them ("array"), or as JSON ("object")."""
    fields = msgspec.structs.fields(OPERATIONS[operation].arguments)
    kinds = ((field.name, _structure(msgspec.json.schema(field.type))) for field in fields)
    return {name: kind for name, kind in kinds if kind}


def _structure(schema: _Json) -> str | None:
    return next(
        (each["type"] for each in schema.get("anyOf", [schema]) if each.get("type") in ("array", "object")), None
    )


def _operation(route: Operation, arguments: _Json) -> _Json:
    properties, required = dict(arguments["properties"]), arguments.get("required", [])
    in_path = [each for each in properties if f"{{{each}}}" in route.path]
    parameters: list[_Json] = [{"name": each, "in": "path", "required": True, "schema": _ID} for each in in_path]
    properties = {each: schema for each, schema in properties.items() if each not in in_path}
    notes = [inspect.getdoc(route.run), "Needs the owner's token." if route.owner_only else None]
    described: _Json = {"operationId": route.name, "description": " ".join(filter(None, notes))}
    if route.has_a_body:
        needed = [each for each in required if each in properties]
        body = {"type": "object", "properties": properties, "required": needed, "additionalProperties": False}
        described["requestBody"] = {"required": bool(needed), "content": _json(body)}
    else:
        parameters += [_in_query(each, schema, each in required) for each, schema in properties.items()]
    return described | {"parameters": parameters + ([] if route.owner_only else [_ACTING_AS])}


def _in_query(name: str, schema: _Json, required: bool) -> _Json:
    """A query has no null: a parameter is left out instead."""
    schema = next((each for each in schema.get("anyOf", ()) if each.get("type") != "null"), schema)
    shape = {"content": _json(schema)} if _structure(schema) == "object" else {"schema": schema}
    return {"name": name, "in": "query", "required": required, **shape}


def _stream(name: str, about: str, parameters: list[_Json], failures: _Json) -> _Json:
    events = {
        "description": "It goes on until the caller leaves.",
        "content": {"text/event-stream": {"schema": {"type": "string"}}},
    }
    described = {"operationId": name, "description": f"Server-sent events. {about}", "parameters": parameters}
    return {"get": described | {"responses": {"200": events, **failures}}}


def _json(schema: _Json) -> _Json:
    return {"application/json": {"schema": schema}}
