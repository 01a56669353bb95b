"""A node, and every operation on it. HTTP and the command line are thin doors onto these methods."""

import os
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from datetime import datetime
from typing import Any, Self, TypeVar

import trio

from sayso.detect.protocols import Classifier, Embedder
from sayso.node import administration, health, ids, search, settling, startup, tokens, views, writing
from sayso.node.reading import Reader
from sayso.node.replica import Change
from sayso.node.runtime import Runtime
from sayso.node.views import MAX_BATCH, OWNER, CellType, Draft, Verdict
from sayso.store import kinds, limits
from sayso.store.diff import Header
from sayso.store.errors import Invalid, Refused, SaysoError, TooLarge, Unavailable
from sayso.trust import policy
from sayso.trust.policy import Shown

T = TypeVar("T")

CHECK_PATIENCE_S = 30.0


class Node:
    """A member of a cluster, running under trio in this process. Make one with `Node.open`."""

    def __init__(self, runtime: Runtime) -> None:
        self._parts = runtime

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
        return self._parts.identity.name

    # Writing

    async def add(
        self,
        text: str,
        *,
        agent: str = OWNER,
        namespace: str = "default",
        type: CellType = "fact",  # noqa: A002
        salience: float = 0.5,
        key: str | None = None,
        value: Any = None,
        tags: Sequence[str] = (),
        metadata: dict[str, Any] | None = None,
        source: str | None = None,
        expires_at: datetime | None = None,
        supersedes: str | None = None,
        wait: bool = False,
    ) -> views.Written:
        """Store a cell. With `wait`, answer once it is checked, or after 30 s with `check` still "pending"."""
        draft = Draft(
            text, agent, namespace, type, salience, key, value, tags, metadata, source, expires_at, supersedes
        )
        (written,) = await self.add_many([draft])
        if not wait:
            return written
        with trio.move_on_after(CHECK_PATIENCE_S):
            await self._runtime.checker.checked(bytes.fromhex(written.id))
        fields = await self._runtime.view(lambda reader: reader.fields(ids.cell(reader.txn, written.id)))
        return views.Written(**fields, created=written.created, warnings=written.warnings)

    async def add_many(self, drafts: Sequence[Draft]) -> list[views.Written]:
        """Store cells in order: all of them, or none."""
        if len(drafts) > MAX_BATCH:
            raise TooLarge(f"the batch has {len(drafts):,} items, over the limit of {MAX_BATCH:,}")
        runtime = self._runtime

        def work(change: Change) -> list[views.Written]:
            added = []
            for number, draft in enumerate(drafts, 1):
                try:
                    added.append(writing.add(change, draft))
                except SaysoError as error:
                    raise error.__class__(f"item {number}: {error}") if len(drafts) > 1 else error from None
            reader = runtime.reader(change.txn)
            return [views.Written(**reader.fields(cell), created=new, warnings=notes) for cell, new, notes in added]

        return await runtime.committer.commit(work)

    async def confirm(self, cell_id: str, *, agent: str = OWNER) -> views.Cell:
        """Back another author's cell."""
        return await self._change_cell(lambda change: writing.confirm(change, cell_id, agent))

    async def promote(self, cell_id: str, *, agent: str = OWNER) -> views.Cell:
        """Raise a cell to the highest layer that it has the confirmers for. Raises Refused if the gate is shut."""

        def work(change: Change) -> Header[kinds.Cell]:
            cell = ids.cell(change.txn, cell_id)
            if shut := writing.promote(change, cell, agent):
                raise Refused(f"{cell.id.hex()[:8]} cannot be promoted: {shut.reason}", shut.refusal.value)
            return cell

        await self.get(cell_id)
        with trio.move_on_after(CHECK_PATIENCE_S) as waited:
            await self._runtime.checker.caught_up()
        if waited.cancelled_caught:
            raise Refused("cells that could dispute this one are still unchecked: try again later", "unchecked")
        return await self._change_cell(work)

    async def retract(self, cell_id: str, *, agent: str = OWNER, reason: str | None = None) -> views.Cell:
        """Take a cell back. It stays readable by its id."""
        return await self._change_cell(lambda change: settling.retract(change, cell_id, agent, reason))

    async def forget(self, cell_id: str, *, agent: str = OWNER) -> views.Cell:
        """Erase a cell's words on every node, for good."""
        return await self._change_cell(lambda change: settling.forget(change, cell_id, agent))

    async def resolve(
        self,
        dispute_id: str,
        verdict: Verdict,
        *,
        wrong: str | None = None,
        agent: str = OWNER,
        reason: str | None = None,
    ) -> views.Dispute:
        """Rule on a dispute, as a judge. `wrong` names the cell that the ruling goes against."""
        runtime = self._runtime

        def work(change: Change) -> views.Dispute:
            ruled = settling.resolve(change, dispute_id, verdict, wrong, agent, reason)
            return runtime.reader(change.txn).dispute(ruled)

        return await runtime.committer.commit(work)

    # Reading

    async def get(self, cell_id: str) -> views.Cell:
        return await self._runtime.view(lambda reader: reader.get(cell_id))

    async def cells(
        self,
        *,
        namespace: str | None = None,
        author: str | None = None,
        withdrawn: bool = False,
        before: str | None = None,
        limit: int = 100,
    ) -> list[views.Cell]:
        """Live cells, newest first. For the next page, give the last one's id as `before`."""
        _check_scope(namespace, limit)
        return await self._runtime.view(lambda reader: reader.cells(namespace, author, withdrawn, before, limit))

    async def search(self, query: str, *, namespace: str | None = None, limit: int = 10) -> list[views.Hit]:
        """Live cells by meaning and by keyword, in one namespace and those beneath it, or in all."""
        _check_scope(namespace, limit)
        limits.check_size("the query", query, limits.MAX_TEXT_BYTES)
        if not query.strip():
            raise Invalid("the query is empty")
        checker = self._runtime.checker
        vector = await checker.embed_query(query)
        return await self._runtime.view(
            lambda reader: search.search(reader, checker.index, query, vector, namespace, limit)
        )

    async def conflicts(self, *, namespace: str | None = None) -> list[views.Dispute]:
        """The disputes that are not settled, oldest first."""
        _check_scope(namespace)
        return await self._runtime.view(lambda reader: reader.conflicts(namespace))

    async def trust(self) -> list[views.Trust]:
        return await self._runtime.view(Reader.trust)

    async def ledger(self, author: str) -> views.Ledger:
        """An author's score, and every entry behind it."""
        return await self._runtime.view(lambda reader: reader.ledger(author))

    async def policy(self) -> dict[str, Shown]:
        return await self._runtime.view(lambda reader: policy.show(reader.policy))

    # The node and its cluster

    async def status(self) -> views.Status:
        await trio.lowlevel.checkpoint()
        return health.status(self._runtime)

    async def wait(self, *, timeout: float = 60.0) -> views.Status:
        """Return once the backlog is empty and linked peers hold the same diffs. Raises Refused at the timeout."""
        if not timeout > 0:
            raise Invalid("the timeout must be more than 0 seconds")
        await health.settle(self._runtime, timeout)
        return health.status(self._runtime)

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
        return health.status(runtime)

    async def invite(self, name: str, *, again: bool = False) -> str:
        """Admit a node, and return the secret token with which it joins. Needs the admin key."""
        seeds = self._runtime.seeds()
        return await self._runtime.committer.commit(lambda change: administration.invite(change, name, again, seeds))

    async def set_policy(self, values: Mapping[str, Shown]) -> dict[str, Shown]:
        """Change cluster policy, for all history and on every node. Needs the admin key."""
        await self._runtime.committer.commit(lambda change: administration.set_policy(change, values))
        return await self.policy()

    async def create_token(self, agent: str) -> views.Token:
        """An API token that reads everything, and writes only as this agent."""
        return await self._runtime.committer.commit(lambda change: tokens.create(change, agent))

    async def tokens(self) -> list[views.Token]:
        return await self._runtime.view(lambda reader: tokens.every(reader.txn))

    async def revoke_token(self, token_id: str) -> views.Token:
        return await self._runtime.committer.commit(lambda change: tokens.revoke(change, token_id))

    @property
    def _runtime(self) -> Runtime:
        if not self._parts.running:
            raise Unavailable("the node has stopped")
        return self._parts

    async def _change_cell(self, work: Callable[[Change], Header[kinds.Cell]]) -> views.Cell:
        runtime = self._runtime

        def then_read(change: Change) -> views.Cell:
            cell = work(change)
            return runtime.reader(change.txn).cell(cell)

        return await runtime.committer.commit(then_read)


def _check_scope(namespace: str | None, limit: int = 1) -> None:
    if namespace is not None:
        limits.check_namespace(namespace)
    if not 1 <= limit <= MAX_BATCH:
        raise Invalid(f"the limit must be from 1 to {MAX_BATCH:,}, not {limit}")
