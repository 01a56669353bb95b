"""The memory comes to the agent: beacons, the inbox and the brief. They are kept on the agent's own node."""

from sayso.node import views
from sayso.node.operations import engine
from sayso.node.operations.base import OfARunningNode, check_amount, check_query, check_scope
from sayso.node.views import OWNER
from sayso.store import limits
from sayso.store.errors import Invalid

MAX_WAIT_S = 60.0
MAX_PAGE = 1000
MIN_BUDGET = 200


class Inbox(OfARunningNode):
    async def add_beacon(
        self, interest: str, *, agent: str = OWNER, namespace: str | None = None, min_similarity: float = 0.3
    ) -> views.Beacon:
        """From now on, other authors' cells that match these words land in the agent's inbox."""
        check_scope(namespace)
        check_query("the interest", interest)
        check_amount("the minimum similarity", min_similarity, 1)
        limits.check_agent_name(agent)
        return await self._session.commit(
            lambda change: engine.beacons.add(change, agent, interest, namespace, min_similarity)
        )

    async def beacons(self, *, agent: str = OWNER) -> list[views.Beacon]:
        limits.check_agent_name(agent)
        return await self._session.view(lambda reader: engine.beacons.visible(reader.txn, agent, reader.access))

    async def remove_beacon(self, beacon_id: str, *, agent: str = OWNER) -> views.Beacon:
        limits.check_agent_name(agent)
        return await self._session.commit(
            lambda change: engine.beacons.remove(change.txn, agent, beacon_id, change.access)
        )

    async def inbox(self, *, agent: str = OWNER, after: int = 0, limit: int = 50, timeout: float = 0.0) -> views.Inbox:
        """The notices that are not yet acknowledged, oldest first. With none, wait up to `timeout` seconds for one."""
        limits.check_agent_name(agent)
        check_scope(None, limit, MAX_PAGE)
        check_amount("the timeout", timeout, MAX_WAIT_S)
        _check_cursor(after)
        if timeout:
            await self._runtime.until(lambda txn: engine.inboxes.has_any(txn, agent, after), timeout)
        await self._runtime.checkpoint()
        with self._runtime.database.read() as txn:
            if not engine.inboxes.has_any(txn, agent, after):  # Thousands of quiet streams then need no thread.
                return views.Inbox(notices=[], cursor=after, more=False)
        return await self._session.view(lambda reader: engine.inboxes.read(reader, agent, after, limit))

    async def acknowledge(self, cursor: int, *, agent: str = OWNER) -> views.Acknowledged:
        """Remove the notices up to and including this cursor."""
        limits.check_agent_name(agent)
        _check_cursor(cursor)
        return await self._session.commit(
            lambda change: engine.inboxes.acknowledge(change.txn, agent, cursor, change.access)
        )

    async def brief(self, *, agent: str = OWNER, namespace: str | None = None, budget: int = 4000) -> views.Brief:
        """What an agent should know as it starts, in at most `budget` characters."""
        limits.check_agent_name(agent)
        check_scope(namespace)
        if not MIN_BUDGET <= budget <= 1_000_000:
            raise Invalid(f"the budget must be from {MIN_BUDGET} to 1,000,000 characters, not {budget}")
        author = f"{agent}@{self._runtime.identity.name}"
        return await self._session.view(lambda reader: engine.briefing.brief(reader, author, namespace, budget))


def _check_cursor(cursor: int) -> None:
    if not 0 <= cursor < 2**62:
        raise Invalid(f"{cursor} is not a cursor: give one that the inbox returned")
