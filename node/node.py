"""A running node: the memory's operations, and those on the cluster. HTTP and the commands are doors onto these."""

import os
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from copy import copy
from typing import Self

import trio

from sayso.detect.protocols import Classifier, Embedder
from sayso.node import administration, health, startup, tokens, views
from sayso.node.backend import Session
from sayso.node.memory import Memory
from sayso.node.reading import Access
from sayso.node.runtime import Runtime
from sayso.store.errors import Invalid
from sayso.trust.policy import Shown


class Node(Memory):
    """A member of a cluster, running under trio in this process. Make one with `Node.open`."""

    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime)
        self._runtime = runtime

    @classmethod
    @asynccontextmanager
    async def open(
        cls,
        directory: str | os.PathLike[str] | None = None,
        *,
        name: str | None = None,
        join: str | None = None,
        settings: Mapping[str, object] | None = None,
        embedder: Embedder | None = None,
        classifier: Classifier | None = None,
    ) -> AsyncIterator[Self]:
        """Run the node in `directory` until the block ends. An empty one founds a cluster, or joins with a token.

        `settings` takes keys such as "node.listen". An `embedder` or `classifier` stands in for the one they name.
        """
        started = startup.running(directory, name, join, settings or {}, embedder, classifier)
        async with started as (runtime, api_socket):
            node = cls(runtime)
            if api_socket:
                from sayso.node import api

                async with api.serving(node, runtime, api_socket):
                    yield node
            else:
                yield node

    @property
    def name(self) -> str:
        return self._runtime.identity.name

    async def status(self) -> views.Status:
        await trio.lowlevel.checkpoint()
        return self._status()

    async def wait(self, *, timeout: float = 60.0) -> views.Status:
        """Return once the backlog is empty and linked peers hold the same diffs. Raises Refused at the timeout."""
        if not timeout > 0:
            raise Invalid("the timeout must be more than 0 seconds")
        self._runtime.require_running()
        await health.settle(self._runtime, timeout)
        return self._status()

    async def compact(self) -> views.Compaction:
        """Rewrite the database, so that nothing of a forgotten cell is left in its file. Writes wait meanwhile."""
        self._runtime.require_running()
        before, after = await self._runtime.committer.compact()
        return views.Compaction(bytes_before=before, bytes_after=after)

    async def arrivals(self) -> list[views.Arrival]:
        """The last thousand diffs to reach this node since it started, with the energy that each came with."""
        await trio.lowlevel.checkpoint()
        return [health.arrival(arrived) for arrived in self._runtime.network.recent]

    async def cut_off(self, peers: Sequence[str]) -> views.Status:
        """Have no links with the named nodes, and links with all others, until the next call or a restart."""
        runtime = self._runtime
        runtime.cut_off = await runtime.view(
            lambda reader: frozenset(key for name in peers for key in administration.keys_of(reader.txn, name))
        )
        runtime.apply_bars()
        return self._status()

    async def invite(self, name: str, *, again: bool = False) -> str:
        """Admit a node, and return the secret token with which it joins. Needs the admin key."""
        seeds = self._runtime.seeds()
        return await self._runtime.commit(lambda change: administration.invite(change, name, again, seeds))

    async def remove(self, name: str, *, undo: bool = False) -> views.Status:
        """Close a node's links everywhere. What it has signed still counts. Needs the admin key."""
        await self._runtime.commit(lambda change: administration.remove(change, name, undo))
        return self._status()

    async def distrust(self, who: str, *, undo: bool = False) -> views.Status:
        """Make nothing count that a node, or one `agent@node`, has signed. Needs the admin key."""
        await self._runtime.commit(lambda change: administration.distrust(change, who, undo))
        return self._status()

    async def set_policy(self, values: Mapping[str, Shown]) -> dict[str, Shown]:
        """Change cluster policy, for all history and on every node. Needs the admin key."""
        await self._runtime.commit(lambda change: administration.set_policy(change, values))
        return await self.policy()

    async def create_token(self, agent: str) -> views.Token:
        """An API token that reads everything, and writes only as this agent."""
        return await self._runtime.commit(lambda change: tokens.create(change, agent))

    async def tokens(self) -> list[views.Token]:
        return await self._runtime.view(lambda reader: tokens.every(reader.txn))

    async def revoke_token(self, token_id: str) -> views.Token:
        return await self._runtime.commit(lambda change: tokens.revoke(change, token_id))

    def _as_read_by(self, agent: str) -> Self:
        confined = copy(self)
        confined._session = Session(self._runtime, Access(f"{agent}@{self.name}"))
        return confined

    def _status(self) -> views.Status:
        self._runtime.require_running()
        return health.status(self._runtime)
