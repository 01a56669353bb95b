"""Calling an operation for someone outside the process: its arguments are checked, and the caller's token is obeyed."""

import inspect
from functools import cache
from typing import Any, get_type_hints

import msgspec

from sayso.node.access import Access
from sayso.node.api.routes import ROUTES
from sayso.node.memory.drafts import explain
from sayso.node.operations import Everything
from sayso.node.views import OWNER, Draft
from sayso.store.errors import Forbidden, Invalid


async def call(
    node: Everything, operation: str, arguments: dict[str, Any], access: Access, *, from_text: bool = False
) -> Any:
    if ROUTES[operation].owner_only and (access.author or access.console):
        raise Forbidden("that needs the owner's token")
    if access.author is not None:
        _confine(operation, arguments, access)
    unchecked = _drafts_as_they_are(arguments) if operation == "add_each" else {}
    try:
        checked = msgspec.convert(
            arguments | dict.fromkeys(unchecked, ()), arguments_of(operation), strict=not from_text
        )
    except msgspec.ValidationError as error:
        raise Invalid(explain(error)) from None
    if from_text and (nulls := [name for name in arguments if getattr(checked, name) is None]):
        raise Invalid(f"{nulls[0]} cannot be null: leave it out")
    return await getattr(node._confined(access), operation)(**msgspec.structs.asdict(checked) | unchecked)


@cache
def arguments_of(operation: str) -> type[msgspec.Struct]:
    """An operation's parameters as a type to check requests against, so that they are written down once."""
    hints = _hints(operation)
    fields = [
        (name, hints[name]) if parameter.default is parameter.empty else (name, hints[name], parameter.default)
        for name, parameter in signature_of(operation).parameters.items()
        if name != "self"
    ]
    name = operation.title().replace("_", "") + "Arguments"
    return msgspec.defstruct(name, fields, kw_only=True, forbid_unknown_fields=True)


@cache
def signature_of(operation: str) -> inspect.Signature:
    return inspect.signature(getattr(Everything, operation))


def result_of(operation: str) -> Any:
    return _hints(operation)["return"]


@cache
def _hints(operation: str) -> dict[str, Any]:
    return get_type_hints(getattr(Everything, operation), include_extras=True)


def _confine(operation: str, arguments: dict[str, Any], access: Access) -> None:
    route, agent, drafts = ROUTES[operation], access.agent, arguments.get("drafts")
    if route.writes and access.read_only:
        raise Forbidden("this token is read-only")
    acts = [arguments] if "agent" in _hints(operation) else drafts if isinstance(drafts, list) else []
    for act in (each for each in acts if isinstance(each, dict)):
        if act.setdefault("agent", agent) != agent:
            raise Forbidden(f"this token acts only as {agent}, and never as {OWNER} or another agent")
    if access.namespaces and operation in ("add", "add_many", "add_each", "import_notes", "lookup", "add_beacon"):
        for act in (each for each in acts or [arguments] if isinstance(each, dict)):
            act.setdefault("namespace", access.namespaces[0])


def _drafts_as_they_are(arguments: dict[str, Any]) -> dict[str, list[Draft]]:
    """A bad value must fail only its own item, so those are left for the write to find."""
    drafts, known = arguments.get("drafts"), set(Draft.__struct_fields__)
    if isinstance(drafts, list) and all(isinstance(each, dict) and {"text"} <= each.keys() <= known for each in drafts):
        return {"drafts": [Draft(**each) for each in drafts]}
    return {}
