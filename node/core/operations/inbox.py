"""The memory comes to the agent: beacons, the inbox and the brief. They are kept on the agent's own node."""

from sayso.node import memory
from sayso.node.core.operations.base import Base, check_amount, check_limit, check_query
from sayso.node.core.operations.declaration import operation
from sayso.node.memory import views
from sayso.node.memory.views import OWNER
from sayso.store import limits
from sayso.store.errors import Invalid

MAX_WAIT_S = 60.0
MAX_PAGE = 1000
MIN_BUDGET = 200


class InboxOperations(Base):
    @operation("POST /v1/beacons", in_one_namespace=True)
    async def add_beacon(
        self, interest: str, *, agent: str = OWNER, namespace: str | None = None, min_similarity: float = 0.3
    ) -> views.Beacon:
        """From now on, other authors' cells that match these words land in the agent's inbox."""
        self._check_scope(namespace)
        check_query("the interest", interest)
        check_amount("the minimum similarity", min_similarity, 1)
        limits.check_agent_name(agent)
        return await self._session.commit(
            lambda change: memory.inboxes.add_beacon(change, agent, interest, namespace, min_similarity)
        )

    @operation("GET /v1/beacons")
    async def beacons(self, *, agent: str = OWNER) -> list[views.Beacon]:
        limits.check_agent_name(agent)
        return await self._session.view(lambda reader: memory.inboxes.beacons(reader.txn, agent, reader.access))

    @operation("DELETE /v1/beacons/{beacon_id}")
    async def remove_beacon(self, beacon_id: str, *, agent: str = OWNER) -> views.Beacon:
        limits.check_agent_name(agent)
        return await self._session.commit(
            lambda change: memory.inboxes.remove_beacon(change.txn, agent, beacon_id, change.access)
        )

    @operation("GET /v1/inbox")
    async def inbox(self, *, agent: str = OWNER, after: int = 0, limit: int = 50, timeout: float = 0.0) -> views.Inbox:
        """The notices that are not yet acknowledged, oldest first. With none, wait up to `timeout` seconds for one."""
        limits.check_agent_name(agent)
        check_limit(limit, MAX_PAGE)
        check_amount("the timeout", timeout, MAX_WAIT_S)
        _check_cursor(after)
        await self._core.pause()
        if not await self._core.waiters.until(lambda txn: memory.inboxes.has_any(txn, agent, after), timeout):
            return views.Inbox(notices=[], cursor=after, more=False)  # Thousands of quiet streams so need no thread.
        return await self._session.view(lambda reader: memory.inboxes.read(reader, agent, after, limit))

    @operation("POST /v1/inbox/acknowledge")
    async def acknowledge(self, cursor: int, *, agent: str = OWNER) -> views.Acknowledged:
        """Remove the notices up to and including this cursor."""
        limits.check_agent_name(agent)
        _check_cursor(cursor)
        return await self._session.commit(
            lambda change: memory.inboxes.acknowledge(change.txn, agent, cursor, change.access)
        )

    @operation("GET /v1/brief")
    async def brief(self, *, agent: str = OWNER, namespace: str | None = None, budget: int = 4000) -> views.Brief:
        """What an agent should know as it starts, in at most `budget` characters."""
        limits.check_agent_name(agent)
        self._check_scope(namespace)
        _check_budget(budget)
        author = f"{agent}@{self._core.context.replica.signer.node}"
        return await self._session.view(lambda reader: memory.briefing.brief(reader, author, namespace, budget))

    @operation("POST /v1/reminder")
    async def reminder(
        self, prompt: str, *, agent: str = OWNER, namespace: str | None = None, budget: int = 2000
    ) -> views.Brief:
        """The few current cells and disputes that bear on a prompt. The text is empty if there are none."""
        limits.check_agent_name(agent)
        self._check_scope(namespace)
        check_query("the prompt", prompt)
        _check_budget(budget)
        session = self._session
        vector = await session.embed_query(prompt)
        query = memory.search.Query(prompt, vector, memory.search.Filter(namespace), session.models.multilingual)
        return await session.view(lambda reader: memory.briefing.reminder(reader, session.index, query, budget))


def _check_budget(budget: int) -> None:
    if not MIN_BUDGET <= budget <= 1_000_000:
        raise Invalid(f"the budget must be from {MIN_BUDGET} to 1,000,000 characters, not {budget}")


def _check_cursor(cursor: int) -> None:
    if not 0 <= cursor < 2**62:
        raise Invalid(f"{cursor} is not a cursor: give one that the inbox returned")
