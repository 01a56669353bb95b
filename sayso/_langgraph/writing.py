"""LangGraph's puts and deletes, as one transaction.

A delete is a keyed write that has already expired. Retracting would not do: it has no effect on another author's cell,
cannot share the transaction, and tells `check` and later writers that the claim was wrong.
"""

import json
import math
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta

from langgraph.store.base import InvalidNamespaceError, PutOp
from msgspec.structs import replace

from sayso._client import Client
from sayso._langgraph import reading
from sayso._langgraph.labels import to_path
from sayso._langgraph.text import Index, check_index, text_of
from sayso.node.memory.views import EPOCH, Cell, Draft
from sayso.store import limits
from sayso.store.diff import Content
from sayso.store.errors import Invalid

DELETED = "(deleted)"
MAX_TTL_MINUTES = 10**9  # Some 1,900 years, which a datetime can still hold.


def write(client: Client, puts: Iterable[PutOp], agent: str, index: Index) -> None:
    writes: list[tuple[Draft, Cell | None]] = []
    for op in puts:
        if op.value is not None:
            draft = _draft(op, agent, index)
            note = reading.note(client, draft.namespace, op.key)
            writes.append((replace(draft, supersedes=note.id if note else None), None))
        elif held := reading.find(client, op.namespace, op.key):
            note_id = held.id if held.key is None else None
            writes.append(
                (Draft(DELETED, agent, held.namespace, key=op.key, expires_at=EPOCH, supersedes=note_id), held)
            )
    if not writes:
        return
    for written, (_, deleted) in zip(client.add_many([draft for draft, _ in writes]), writes, strict=True):
        if deleted and deleted.author != written.author and client.get(deleted.id).status == "live":
            # It has only lost its key, and an expired cell's proposal never reaches the review queue.
            client.retract(deleted.id, agent=written.author.partition("@")[0], reason="Deleted through LangGraph.")


def check_ttl(minutes: object) -> None:
    if minutes is not None and (not isinstance(minutes, int | float) or math.isnan(minutes)):
        raise Invalid(f"the ttl must be a number of minutes, not {minutes!r}")


def _draft(op: PutOp, agent: str, default_index: Index) -> Draft:
    if not op.namespace:
        raise InvalidNamespaceError("Namespace cannot be empty.")
    path, index = to_path(op.namespace), default_index if op.index is None else op.index
    try:
        limits.check_namespace(path)
        check_index(index)
        check_ttl(op.ttl)
        if not isinstance(op.value, Mapping):
            raise Invalid(f"the value must be a dict, not {type(op.value).__name__}")
        encoded = limits.to_json("the value", dict(op.value))
        Content("unwritten", op.key, value=encoded).check()
    except Invalid as error:
        raise type(error)(f"cannot put {op.key[:80]!r} in {path[:80]!r}: {error}") from None
    value = json.loads(encoded)
    return Draft(text_of(op.key, value, index), agent, path, key=op.key, value=value, expires_at=_expiry(op.ttl))


def _expiry(minutes: float | None) -> datetime | None:
    if minutes is None:
        return None
    return datetime.now(UTC) + timedelta(minutes=min(minutes, MAX_TTL_MINUTES)) if minutes > 0 else EPOCH
