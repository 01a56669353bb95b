"""sayso as a LangGraph store: `graph.compile(store=SaysoStore(agent="worker"))`."""

import json
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Literal

from msgspec.structs import replace

try:
    from langgraph.store import base
except ModuleNotFoundError as error:
    if (error.name or "").partition(".")[0] != "langgraph":
        raise
    raise ModuleNotFoundError(
        "sayso.langgraph needs LangGraph: pip install '.[langgraph]' in sayso's clone", name=error.name
    ) from None

from sayso._client import AsyncClient, Client
from sayso._langgraph import items, reading
from sayso._langgraph.text import check_index, text_of
from sayso.node.memory.views import EPOCH, OWNER, Cell, Draft
from sayso.store import limits
from sayso.store.diff import Content
from sayso.store.errors import Invalid

__all__ = ["SaysoStore", "cell_of"]

_DELETED = "(deleted)"
_MAX_TTL_MINUTES = 10**9  # Some 1,900 years, which a datetime can still hold.


class SaysoStore(base.BaseStore):
    """LangGraph's long-term memory, shared with every agent of the cluster. Threads and event loops may share one."""

    supports_ttl = True

    def __init__(
        self,
        node: Client | AsyncClient | str | os.PathLike[str] | None = None,
        /,
        *,
        agent: str | None = None,
        token: str | None = None,
        index: Sequence[str] | Literal[False] | None = None,
        ttl: base.TTLConfig | None = None,
    ) -> None:
        """Uses a client, a data directory or a URL; by default, SAYSO_URL, SAYSO_DIR or the user's own node.

        It writes as `agent`, or else as the client's or the token's own. `index` and `ttl["default_ttl"]` apply to
        each put that gives none.
        """
        if agent is not None:
            limits.check_agent_name(agent)
        check_index(index)
        if ttl is not None and (not isinstance(ttl, dict) or ttl.get("refresh_on_read")):
            raise Invalid("give ttl as {'default_ttl': MINUTES}; reading never extends an item's life, only a put does")
        _check_ttl((ttl or {}).get("default_ttl"))
        self.ttl_config = {**(ttl or {}), "refresh_on_read": False}
        self._client = _connect(node, agent, token)
        self._agent = agent or OWNER  # A draft leaves out the default, so a client bound to an agent fills in its own.
        self._index = index

    def batch(self, ops: Iterable[base.Op]) -> list[base.Result]:
        """Reads see the memory as it was before the batch. The last write to each key counts: all of them, or none."""
        results: list[base.Result] = []
        puts: dict[tuple[tuple[str, ...], str], base.PutOp] = {}
        for op in ops:
            base.validate_op_namespace(op)
            match op:
                case base.GetOp():
                    cell = reading.find(self._client, op.namespace, op.key)
                    results.append(items.item(cell) if cell else None)
                case base.SearchOp():
                    results.append(reading.search(self._client, op))
                case base.ListNamespacesOp():
                    results.append(reading.namespaces(self._client, op))
                case base.PutOp():
                    puts[tuple(op.namespace), op.key] = op
                    results.append(None)
                case _:
                    raise ValueError(f"Unknown operation type: {type(op)}")
        self._write(puts.values())
        return results

    async def abatch(self, ops: Iterable[base.Op]) -> list[base.Result]:
        import anyio.to_thread

        return await anyio.to_thread.run_sync(self.batch, list(ops), abandon_on_cancel=True)

    def _write(self, puts: Iterable[base.PutOp]) -> None:
        """In one transaction. A delete is a keyed write that has already expired.

        Retracting would not do: it has no effect on another author's cell, cannot share the transaction, and tells
        `check` and later writers that the claim was wrong.
        """
        client = self._client
        writes: list[tuple[Draft, Cell | None]] = []
        for op in puts:
            if op.value is not None:
                draft = self._draft(op)
                note = reading.note(client, draft.namespace, op.key)
                writes.append((replace(draft, supersedes=note.id if note else None), None))
            elif held := reading.find(client, op.namespace, op.key):
                note_id = held.id if held.key is None else None
                draft = Draft(_DELETED, self._agent, held.namespace, key=op.key, expires_at=EPOCH, supersedes=note_id)
                writes.append((draft, held))
        if not writes:
            return
        for written, (_, deleted) in zip(client.add_many([draft for draft, _ in writes]), writes, strict=True):
            if deleted and deleted.author != written.author and client.get(deleted.id).status == "live":
                # It has only lost its key, and an expired cell's proposal never reaches the review queue.
                agent = written.author.partition("@")[0]
                client.retract(deleted.id, agent=agent, reason="Deleted through LangGraph.")

    def _draft(self, op: base.PutOp) -> Draft:
        if not op.namespace:
            raise base.InvalidNamespaceError("Namespace cannot be empty.")
        path, index = items.to_path(op.namespace), self._index if op.index is None else op.index
        try:
            limits.check_namespace(path)
            check_index(index)
            _check_ttl(op.ttl)
            if not isinstance(op.value, Mapping):
                raise Invalid(f"the value must be a dict, not {type(op.value).__name__}")
            encoded = limits.to_json("the value", dict(op.value))
            Content("unwritten", op.key, value=encoded).check()
        except Invalid as error:
            raise type(error)(f"cannot put {op.key[:80]!r} in {path[:80]!r}: {error}") from None
        value = json.loads(encoded)
        text = text_of(op.key, value, index)
        return Draft(text, self._agent, path, key=op.key, value=value, expires_at=_expiry(op.ttl))


def cell_of(item: base.Item) -> Cell | None:
    """The cell behind an item, as it was read: its author, their trust, its disputes, what outdates it and so on.

    None for another store's item, and for one that was copied or loaded from a checkpoint.
    """
    return item.cell if isinstance(item, items.Backed) else None


def _connect(
    node: Client | AsyncClient | str | os.PathLike[str] | None, agent: str | None, token: str | None
) -> Client:
    if isinstance(node, Client | AsyncClient):
        if token is not None:
            raise Invalid("a client has its own token: give a client or a token, and not both")
        return Client._of(node._node)
    if isinstance(node, str) and node.lower().startswith(("http://", "https://")):
        return Client(url=node, agent=agent, token=token)
    return Client(node, agent=agent, token=token)


def _check_ttl(minutes: object) -> None:
    if minutes is not None and (not isinstance(minutes, int | float) or math.isnan(minutes)):
        raise Invalid(f"the ttl must be a number of minutes, not {minutes!r}")


def _expiry(minutes: float | None) -> datetime | None:
    if minutes is None:
        return None
    return datetime.now(UTC) + timedelta(minutes=min(minutes, _MAX_TTL_MINUTES)) if minutes > 0 else EPOCH
