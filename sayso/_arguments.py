"""A client's checks on its arguments, for what JSON or a query string would refuse or silently change."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, get_args, get_type_hints

import msgspec

from sayso.node.core.operations import Operation
from sayso.node.memory.views import Draft, Outcome, Problem
from sayso.store import limits
from sayso.store.errors import Invalid


def check_and_send(send: Callable[[str, dict[str, Any]], Any], operation: Operation, given: dict[str, Any]) -> Any:
    for name in given.keys() & {"value", "metadata"}:
        limits.to_json(f"the {name}", given[name])
    for name in given.keys() & _lists_of_strings(operation.run):
        if isinstance(given[name], str):
            raise Invalid(f"{name} must be a list of strings")
    if "drafts" not in given:
        return send(operation.name, given)
    drafts = list(given["drafts"])
    faults = [_fault_of(draft) for draft in drafts]
    if not operation.item_by_item:
        if fault := next(filter(None, faults), None):
            raise type(fault)(f"item {faults.index(fault) + 1}: {fault}")
        return send(operation.name, given | {"drafts": drafts})
    sound = [draft for draft, fault in zip(drafts, faults, strict=True) if fault is None]
    results = iter(send(operation.name, given | {"drafts": sound}))
    return [
        Outcome(cell=None, error=Problem(code=fault.code, message=str(fault))) if fault else next(results)
        for fault in faults
    ]


@cache
def _lists_of_strings(method: Callable[..., object]) -> set[str]:
    return {name for name, hint in get_type_hints(method).items() if Sequence[str] in (hint, *get_args(hint))}


def _fault_of(draft: object) -> Invalid | None:
    """What could not be sent at all, or, as with a NaN, would be sent as something else."""
    try:
        if not isinstance(draft, Draft):
            raise Invalid("it is not a sayso.Draft")
        limits.to_json("the value", draft.value)
        limits.to_json("the metadata", draft.metadata)
        msgspec.json.encode(draft)
    except Invalid as error:
        return error
    except (TypeError, ValueError) as error:
        return Invalid(f"it is not JSON: {error}")
    return None
