"""One simulated node, as a user's test sees it."""

from collections.abc import Callable, Coroutine
from contextlib import AbstractAsyncContextManager, nullcontext
from functools import partial
from typing import Any, TypeVar, cast

from sayso.node import views
from sayso.node.inbox import inboxes
from sayso.node.memory.reading import Reader
from sayso.node.memory.replica import Change
from sayso.node.models import Models
from sayso.node.operations import Memory
from sayso.node.operations.blocking import blocking
from sayso.node.settings import ScanSettings
from sayso.node.sim.cluster import Cluster
from sayso.node.sim.host import Host, Process
from sayso.node.views import OWNER
from sayso.store import backlog, limits
from sayso.store.errors import Unavailable
from sayso.store.nearest import VectorIndex
from sayso.store.tables import Txn
from sayso.store.vectors import Vector

T = TypeVar("T")


class SimulatedNode:
    """Has the memory's operations as `sayso.Node` does, without `await`.

    `awaitable` has them with it, under any event loop, for an agent that was written against `Node`.
    """

    def __init__(self, cluster: Cluster, host: Host) -> None:
        self.name = host.name
        self._backend = _Backend(cluster, host)
        self.awaitable = Memory(self._backend)

    add = blocking(Memory.add)
    add_many = blocking(Memory.add_many)
    revise = blocking(Memory.revise)
    confirm = blocking(Memory.confirm)
    promote = blocking(Memory.promote)
    retract = blocking(Memory.retract)
    forget = blocking(Memory.forget)
    resolve = blocking(Memory.resolve)
    link = blocking(Memory.link)
    unlink = blocking(Memory.unlink)
    keep = blocking(Memory.keep)
    add_each = blocking(Memory.add_each)
    import_notes = blocking(Memory.import_notes)
    lookup = blocking(Memory.lookup)
    namespaces = blocking(Memory.namespaces)
    get = blocking(Memory.get)
    cells = blocking(Memory.cells)
    search = blocking(Memory.search)
    links = blocking(Memory.links)
    history = blocking(Memory.history)
    ask = blocking(Memory.ask)
    check = blocking(Memory.check)
    checkup = blocking(Memory.checkup)
    scan = blocking(Memory.scan)
    audit = blocking(Memory.audit)
    conflicts = blocking(Memory.conflicts)
    review = blocking(Memory.review)
    trust = blocking(Memory.trust)
    ledger = blocking(Memory.ledger)
    promotion = blocking(Memory.promotion)
    trends = blocking(Memory.trends)
    policy = blocking(Memory.policy)

    def inbox(self, *, agent: str = OWNER) -> views.Inbox:
        """All the agent's notices, oldest first. `awaitable` does not have this one."""
        limits.check_agent_name(agent)
        return self._backend.look(lambda reader: inboxes.read(reader, agent, 0, 10**6))

    def _block_on(self, method: Callable[..., Coroutine[Any, Any, T]], *arguments: Any, **options: Any) -> T:
        try:
            method(self.awaitable, *arguments, **options).send(None)
        except StopIteration as finished:
            return cast("T", finished.value)
        raise AssertionError("a simulated backend never suspends")


class _Backend:
    def __init__(self, cluster: Cluster, host: Host) -> None:
        self._cluster = cluster
        self._host = host

    @property
    def index(self) -> VectorIndex:
        return self._process().worker.index

    @property
    def models(self) -> Models:
        detector = self._cluster.world.detector
        return detector.models if detector else Models()

    async def think(self, call: Callable[[], T]) -> T:
        return call()

    def turn_to_sweep(self) -> AbstractAsyncContextManager[int]:
        return nullcontext(ScanSettings().max_pairs)

    def reader(self, txn: Txn) -> Reader:
        return Reader(txn, self._host.wall_us(), detecting=self._cluster.world.detector is not None)

    async def commit(self, work: Callable[[Change], T]) -> T:
        return self._cluster.commit(self._host, work)

    async def view(self, look: Callable[[Reader], T]) -> T:
        return self.look(look)

    def look(self, look: Callable[[Reader], T]) -> T:
        self._process()
        return look(self.reader(self._host.store))

    async def embed_query(self, query: str) -> Vector | None:
        detector, store = self._cluster.world.detector, self._host.store
        own = backlog.horizon(store, [backlog.Priority.OWN])
        self._cluster.loop.run(2, until=lambda: not detector or backlog.cleared(store, backlog.QUEUES[:1], own))
        self.index.catch_up(store)
        return detector.embed(query)[0] if detector else None

    async def checked(self, position: bytes, patience_s: float) -> None:
        if self._cluster.world.detector:
            self._cluster.loop.run(patience_s, until=lambda: not backlog.awaits_check(self._host.store, position))

    async def caught_up(self, patience_s: float) -> bool:
        worker, horizon = self._process().worker, backlog.horizon(self._host.store)
        return self._cluster.loop.run(patience_s, until=partial(worker.has_done, horizon))

    def _process(self) -> Process:
        if self._host.process is None:
            raise Unavailable(f"the node {self._host.name} is down")
        return self._host.process
