"""How a client's call reaches a node: over HTTP with retries, or into a node in this process."""

import os
import time
from collections.abc import Mapping
from typing import Any, Protocol

import msgspec
from msgspec.structs import replace

from sayso.node.core.operations import Operation
from sayso.node.doors.client.endpoint import Unreachable
from sayso.node.doors.client.remote import Remote
from sayso.node.memory.views import Draft, Outcome, Problem
from sayso.store import limits
from sayso.store.errors import Invalid, Unavailable


class Transport(Protocol):
    def send(self, operation: Operation, arguments: dict[str, Any]) -> Any: ...

    def close(self) -> None: ...


class OverHttp:
    def __init__(self, remote: Remote, retry_s: float) -> None:
        self._remote = remote
        self._retry_s = retry_s

    def send(self, operation: Operation, arguments: dict[str, Any]) -> Any:
        arguments, deadline, pause_s = _with_request_ids(operation, arguments), None, 0.02
        while True:
            try:
                return self._remote.send(operation.name, arguments, operation.result, patient=self._retry_s > 0)
            except Unreachable as error:
                deadline = deadline or time.monotonic() + self._retry_s
                if not operation.repeatable or time.monotonic() >= deadline:
                    raise Unavailable(str(error)) from None
            time.sleep(pause_s)
            pause_s = min(2 * pause_s, 0.5)

    def close(self) -> None:
        self._remote.close()


def call(transport: Transport, operation: Operation, arguments: tuple[Any, ...], options: Mapping[str, Any]) -> Any:
    """Sends only what the caller gave, so that the node's own defaults apply."""
    given = dict(operation.signature.bind(*arguments, **options).arguments)
    for name in given.keys() & {"value", "metadata"}:
        limits.to_json(f"the {name}", given[name])
    for name in given.keys() & {"tags", "namespaces", "peers"}:
        if isinstance(given[name], str):
            raise Invalid(f"{name} must be a list of strings")
    if "drafts" not in given:
        return transport.send(operation, given)
    drafts = list(given["drafts"])
    faults = [_fault_of(draft) for draft in drafts]
    if not operation.item_by_item and (fault := next(filter(None, faults), None)):
        raise type(fault)(f"item {faults.index(fault) + 1}: {fault}")
    sound = [draft for draft, fault in zip(drafts, faults, strict=True) if fault is None]
    if not operation.item_by_item:
        return transport.send(operation, given | {"drafts": drafts})
    results = iter(transport.send(operation, given | {"drafts": sound}))
    return [
        Outcome(cell=None, error=Problem(code=fault.code, message=str(fault))) if fault else next(results)
        for fault in faults
    ]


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


def _with_request_ids(operation: Operation, arguments: dict[str, Any]) -> dict[str, Any]:
    """So that a write whose answer was lost is not made twice. The other operations change nothing a second time."""
    if "request_id" in operation.signature.parameters:
        return arguments | {"request_id": arguments.get("request_id") or os.urandom(16).hex()}
    if "drafts" in arguments:
        drafts = arguments["drafts"]
        return arguments | {
            "drafts": [replace(each, request_id=each.request_id or os.urandom(16).hex()) for each in drafts]
        }
    return arguments
