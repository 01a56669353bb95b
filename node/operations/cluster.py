"""The node itself, its peers, its tokens and its diffs."""

from collections.abc import Mapping, Sequence

from sayso.node import views
from sayso.node.operations import engine
from sayso.node.operations.base import OfARunningNode
from sayso.node.views import Shown
from sayso.store.errors import Invalid, Refused


class Cluster(OfARunningNode):
    async def status(self) -> views.Status:
        return await self._status()

    async def wait(self, *, timeout: float = 60.0) -> views.Status:
        """Return once the backlog is empty and linked peers hold the same diffs. Raises Refused at the timeout."""
        if not timeout > 0:
            raise Invalid("the timeout must be more than 0 seconds")
        self._runtime.require_running()
        await engine.health.settle(self._runtime, timeout)
        return await self._status()

    async def compact(self) -> views.Compaction:
        """Rewrite the database now, without its free space or anything of a forgotten cell. Writes go on."""
        self._runtime.require_running()
        before, after = await self._runtime.eraser.compact()
        return views.Compaction(bytes_before=before, bytes_after=after)

    async def arrivals(self) -> list[views.Arrival]:
        """The last thousand diffs to reach this node since it started, with the energy that each came with."""
        recent = [engine.health.arrival(arrived) for arrived in self._runtime.network.recent]
        return await self._session.view(lambda reader: reader.arrivals(recent))

    async def cut_off(self, peers: Sequence[str]) -> views.Status:
        """Have no links with the named nodes, and links with all others, until the next call or a restart."""
        runtime = self._runtime
        runtime.cut_off = await runtime.view(
            lambda reader: frozenset(key for name in peers for key in engine.administration.keys_of(reader.txn, name))
        )
        runtime.apply_bars()
        return await self._status()

    async def invite(self, name: str, *, again: bool = False) -> str:
        """Admit a node, and return the secret token with which it joins. Needs the admin key."""
        invited = await self._runtime.commit(lambda change: engine.administration.invite(change, name, again))
        # Only now, since a node that was alone has just begun to listen at its other addresses.
        return engine.administration.token(invited, self._runtime.seeds())

    async def remove(self, name: str, *, undo: bool = False) -> views.Status:
        """Close a node's links everywhere. What it has signed still counts. Needs the admin key."""
        await self._runtime.commit(lambda change: engine.administration.remove(change, name, undo))
        return await self._status()

    async def distrust(self, who: str, *, undo: bool = False) -> views.Status:
        """Make nothing count that a node, or one `agent@node`, has signed. Needs the admin key."""
        await self._runtime.commit(lambda change: engine.administration.distrust(change, who, undo))
        return await self._status()

    async def set_policy(self, values: Mapping[str, Shown]) -> dict[str, Shown]:
        """Change cluster policy, for all history and on every node. Needs the admin key."""
        await self._runtime.commit(lambda change: engine.administration.set_policy(change, values))
        return await self._runtime.view(lambda reader: engine.policy.show(reader.policy))

    async def create_token(self, agent: str, *, read_only: bool = False, namespaces: Sequence[str] = ()) -> views.Token:
        """An API token that acts only as this agent. `namespaces` limits what it reads and writes."""
        return await self._runtime.commit(lambda change: engine.tokens.create(change, agent, read_only, namespaces))

    async def tokens(self) -> list[views.Token]:
        return await self._runtime.view(lambda reader: engine.tokens.every(reader.txn))

    async def revoke_token(self, token_id: str) -> views.Token:
        return await self._runtime.commit(lambda change: engine.tokens.revoke(change, token_id))

    async def whoami(self) -> views.Caller:
        """What the caller's token may do."""
        await self._runtime.checkpoint()
        access = self._session.access
        return views.Caller(agent=access.agent, read_only=access.read_only, namespaces=list(access.namespaces))

    async def sign_in(self) -> views.SignIn:
        """A link that opens the console in a browser."""
        if self._runtime.api_url is None:
            raise Refused("the console needs the API: set api.enabled=true", "no_api")
        code = await self._runtime.commit(engine.sessions.new_code)
        return views.SignIn(url=f"{self._runtime.api_url}/ui/#/sign-in/{code}")

    async def read_diffs(self, *, after: str | None = None) -> views.Diffs:
        """A page of the signed diffs that this node holds, earliest first."""
        replica = self._runtime.replica
        return await self._runtime.view(lambda reader: engine.bundling.page(reader.txn, replica, after))

    async def add_diffs(self, diffs: Sequence[bytes]) -> views.Taken:
        """Take signed diffs as if a peer had sent them."""
        return await engine.bundling.take(self._runtime, diffs)

    async def _status(self) -> views.Status:
        await self._runtime.checkpoint()
        return engine.health.status(self._runtime)
