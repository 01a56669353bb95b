"""sayso as a LangGraph store: `graph.compile(store=SaysoStore(agent="worker"))`."""

import os
from collections.abc import Iterable, Sequence
from typing import Literal

try:
    from langgraph.store import base
except ModuleNotFoundError as error:
    if (error.name or "").partition(".")[0] != "langgraph":
        raise
    raise ModuleNotFoundError(
        "sayso.langgraph needs LangGraph: pip install '.[langgraph]' in sayso's clone", name=error.name
    ) from None

from sayso._client import AsyncClient, Client
from sayso._langgraph import items, reading, writing
from sayso._langgraph.text import check_index
from sayso.node.memory.views import OWNER, Cell
from sayso.store import limits
from sayso.store.errors import Invalid

__all__ = ["SaysoStore", "cell_of"]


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
        writing.check_ttl((ttl or {}).get("default_ttl"))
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
        writing.write(self._client, puts.values(), self._agent, self._index)
        return results

    async def abatch(self, ops: Iterable[base.Op]) -> list[base.Result]:
        import anyio.to_thread

        return await anyio.to_thread.run_sync(self.batch, list(ops), abandon_on_cancel=True)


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
