"""Calling an operation for someone outside the process: its arguments are checked, and the caller's token is obeyed."""

import inspect
from functools import cache
from typing import Any, get_type_hints

import msgspec

from sayso.node.drafts import explain
from sayso.node.routes import ROUTES
from sayso.node.views import OWNER
from sayso.store.errors import Forbidden, Invalid


async def call(node: Any, operation: str, arguments: dict[str, Any], agent: str | None, *, from_text: bool) -> Any:
    """`agent` is the one name that the caller may write as, or None for the owner."""
    method = getattr(node if agent is None else node._as_read_by(agent), operation)
    shape = arguments_of(method.__func__)
    if agent is not None:
        if ROUTES[operation].owner_only:
            raise Forbidden("that needs the owner's token")
        drafts = arguments.get("drafts")
        writes = [arguments] if "agent" in shape.__struct_fields__ else drafts if isinstance(drafts, list) else []
        for write in writes:
            if isinstance(write, dict) and write.setdefault("agent", agent) != agent:
                raise Forbidden(f"this token writes only as {agent}, and never as {OWNER} or another agent")
    try:
        checked = msgspec.convert(arguments, shape, strict=not from_text)
    except msgspec.ValidationError as error:
        raise Invalid(explain(error)) from None
    return await method(**msgspec.structs.asdict(checked))


@cache
def arguments_of(method: Any) -> type[msgspec.Struct]:
    """A method's parameters as a type to check requests against, so that they are written down once."""
    hints = get_type_hints(method, include_extras=True)
    fields = [
        (name, hints[name]) if parameter.default is parameter.empty else (name, hints[name], parameter.default)
        for name, parameter in inspect.signature(method).parameters.items()
        if name != "self"
    ]
    return msgspec.defstruct(method.__name__, fields, kw_only=True, forbid_unknown_fields=True)
