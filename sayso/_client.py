"""The clients. Each method has the signature of the node's operation of that name."""

from __future__ import annotations

import os
import threading
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, Self, TypeVar, cast

from sayso._transport import OverHttp, Transport, call
from sayso.node import views
from sayso.node.api import endpoint
from sayso.node.api.remote import Remote
from sayso.node.directory import Directory
from sayso.node.operations import Everything
from sayso.node.operations.blocking import awaiting, blocking
from sayso.store import limits
from sayso.store.errors import Invalid

if TYPE_CHECKING:
    from sayso._embedded import Embedded
    from sayso.detect.protocols import Classifier, Embedder

T = TypeVar("T")
_Path = str | os.PathLike[str]

WATCH_S = 20.0


class _Base:
    _transport: Transport

    def __init__(
        self,
        directory: _Path | None = None,
        *,
        agent: str | None = None,
        url: str | None = None,
        token: str | None = None,
        certificate: _Path | None = None,
        timeout: float = 300.0,
        retry_for: float = 5.0,
    ) -> None:
        """Talks to the node at `url` or in `directory`; by default, SAYSO_URL, SAYSO_DIR or the user's own.

        With `agent`, it acts and reads as that agent alone. A call that gets no answer is tried again for `retry_for`
        seconds, and no write is made twice.
        """
        if directory is not None and (url or str(directory).startswith(("http://", "https://"))):
            raise Invalid("give a data directory, or url=, and not both in one")
        if not (timeout > 0 and retry_for >= 0):
            raise Invalid("the timeout must be more than 0 seconds, and retry_for 0 or more")
        if agent is not None:
            limits.check_agent_name(agent)
        url = url or (None if directory is not None else os.environ.get("SAYSO_URL"))
        where = endpoint.at(url, token, os.fspath(certificate or "")) if url else Directory(directory)
        self._transport = OverHttp(Remote(where, token=token, agent=agent, timeout_s=timeout), retry_for)

    def close(self) -> None:
        """Drop idle connections. The client can still be used."""
        self._transport.close()

    @classmethod
    def _over(cls, transport: Transport) -> Self:
        client = cls.__new__(cls)
        client._transport = transport
        return client


class Client(_Base):
    """For ordinary code. Threads may share one."""

    add = blocking(Everything.add)
    add_many = blocking(Everything.add_many)
    add_each = blocking(Everything.add_each)
    import_notes = blocking(Everything.import_notes)
    revise = blocking(Everything.revise)
    confirm = blocking(Everything.confirm)
    promote = blocking(Everything.promote)
    retract = blocking(Everything.retract)
    forget = blocking(Everything.forget)
    resolve = blocking(Everything.resolve)
    link = blocking(Everything.link)
    unlink = blocking(Everything.unlink)
    keep = blocking(Everything.keep)
    get = blocking(Everything.get)
    lookup = blocking(Everything.lookup)
    namespaces = blocking(Everything.namespaces)
    cells = blocking(Everything.cells)
    search = blocking(Everything.search)
    links = blocking(Everything.links)
    history = blocking(Everything.history)
    ask = blocking(Everything.ask)
    check = blocking(Everything.check)
    checkup = blocking(Everything.checkup)
    scan = blocking(Everything.scan)
    audit = blocking(Everything.audit)
    review = blocking(Everything.review)
    conflicts = blocking(Everything.conflicts)
    trust = blocking(Everything.trust)
    ledger = blocking(Everything.ledger)
    promotion = blocking(Everything.promotion)
    trends = blocking(Everything.trends)
    sign_in = blocking(Everything.sign_in)
    policy = blocking(Everything.policy)
    add_beacon = blocking(Everything.add_beacon)
    beacons = blocking(Everything.beacons)
    remove_beacon = blocking(Everything.remove_beacon)
    inbox = blocking(Everything.inbox)
    acknowledge = blocking(Everything.acknowledge)
    brief = blocking(Everything.brief)
    whoami = blocking(Everything.whoami)
    status = blocking(Everything.status)
    wait = blocking(Everything.wait)
    arrivals = blocking(Everything.arrivals)
    compact = blocking(Everything.compact)
    read_diffs = blocking(Everything.read_diffs)
    add_diffs = blocking(Everything.add_diffs)
    cut_off = blocking(Everything.cut_off)
    invite = blocking(Everything.invite)
    remove = blocking(Everything.remove)
    distrust = blocking(Everything.distrust)
    set_policy = blocking(Everything.set_policy)
    create_token = blocking(Everything.create_token)
    tokens = blocking(Everything.tokens)
    revoke_token = blocking(Everything.revoke_token)

    @classmethod
    @contextmanager
    def embed(
        cls,
        directory: _Path | None = None,
        *,
        agent: str | None = None,
        name: str | None = None,
        join: str | None = None,
        settings: Mapping[str, object] | None = None,
        embedder: Embedder | None = None,
        classifier: Classifier | None = None,
    ) -> Iterator[Self]:
        """Run a node in this process until the block ends, as `Node.open` does, and be its client."""
        node = _start(agent, directory, name, join, settings or {}, embedder, classifier)
        try:
            yield cls._over(node.wait_until_ready())
        finally:
            node.stop()

    def watch(self) -> Iterator[views.Notice]:
        """The inbox, for ever. A notice is acknowledged when the next is asked for."""
        cursor = 0
        while True:
            page = self.inbox(after=cursor, timeout=WATCH_S)
            for notice in page.notices:
                yield notice
                self.acknowledge(notice.cursor)
            cursor = page.cursor

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *raised: object) -> None:
        self.close()

    def _block_on(self, method: Callable[..., Coroutine[Any, Any, T]], *arguments: Any, **options: Any) -> T:
        return cast("T", call(self._transport, method.__name__, arguments, options))


class AsyncClient(_Base):
    """For asyncio and trio. It belongs to no one event loop."""

    add = awaiting(Everything.add)
    add_many = awaiting(Everything.add_many)
    add_each = awaiting(Everything.add_each)
    import_notes = awaiting(Everything.import_notes)
    revise = awaiting(Everything.revise)
    confirm = awaiting(Everything.confirm)
    promote = awaiting(Everything.promote)
    retract = awaiting(Everything.retract)
    forget = awaiting(Everything.forget)
    resolve = awaiting(Everything.resolve)
    link = awaiting(Everything.link)
    unlink = awaiting(Everything.unlink)
    keep = awaiting(Everything.keep)
    get = awaiting(Everything.get)
    lookup = awaiting(Everything.lookup)
    namespaces = awaiting(Everything.namespaces)
    cells = awaiting(Everything.cells)
    search = awaiting(Everything.search)
    links = awaiting(Everything.links)
    history = awaiting(Everything.history)
    ask = awaiting(Everything.ask)
    check = awaiting(Everything.check)
    checkup = awaiting(Everything.checkup)
    scan = awaiting(Everything.scan)
    audit = awaiting(Everything.audit)
    review = awaiting(Everything.review)
    conflicts = awaiting(Everything.conflicts)
    trust = awaiting(Everything.trust)
    ledger = awaiting(Everything.ledger)
    promotion = awaiting(Everything.promotion)
    trends = awaiting(Everything.trends)
    sign_in = awaiting(Everything.sign_in)
    policy = awaiting(Everything.policy)
    add_beacon = awaiting(Everything.add_beacon)
    beacons = awaiting(Everything.beacons)
    remove_beacon = awaiting(Everything.remove_beacon)
    inbox = awaiting(Everything.inbox)
    acknowledge = awaiting(Everything.acknowledge)
    brief = awaiting(Everything.brief)
    whoami = awaiting(Everything.whoami)
    status = awaiting(Everything.status)
    wait = awaiting(Everything.wait)
    arrivals = awaiting(Everything.arrivals)
    compact = awaiting(Everything.compact)
    read_diffs = awaiting(Everything.read_diffs)
    add_diffs = awaiting(Everything.add_diffs)
    cut_off = awaiting(Everything.cut_off)
    invite = awaiting(Everything.invite)
    remove = awaiting(Everything.remove)
    distrust = awaiting(Everything.distrust)
    set_policy = awaiting(Everything.set_policy)
    create_token = awaiting(Everything.create_token)
    tokens = awaiting(Everything.tokens)
    revoke_token = awaiting(Everything.revoke_token)

    @classmethod
    @asynccontextmanager
    async def embed(
        cls,
        directory: _Path | None = None,
        *,
        agent: str | None = None,
        name: str | None = None,
        join: str | None = None,
        settings: Mapping[str, object] | None = None,
        embedder: Embedder | None = None,
        classifier: Classifier | None = None,
    ) -> AsyncIterator[Self]:
        """Run a node in this process until the block ends, as `Node.open` does, and be its client."""
        import anyio

        node = _start(agent, directory, name, join, settings or {}, embedder, classifier)
        try:
            yield cls._over(await _in_a_thread(node.wait_until_ready))
        finally:
            with anyio.CancelScope(shield=True):
                await _in_a_thread(node.stop)

    def watch(self) -> AsyncIterator[views.Notice]:
        """The inbox, for ever. A notice is acknowledged when the next is asked for."""
        return _Watch(self)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *raised: object) -> None:
        self.close()

    async def _await(self, method: Callable[..., Coroutine[Any, Any, T]], *arguments: Any, **options: Any) -> T:
        return cast("T", await _in_a_thread(partial(call, self._transport, method.__name__, arguments, options)))


class _Watch:
    """Not a generator, so that leaving the loop early leaves nothing to be closed."""

    def __init__(self, client: AsyncClient) -> None:
        self._client = client
        self._waiting: list[views.Notice] = []
        self._cursor = self._given = 0

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> views.Notice:
        if self._given:
            await self._client.acknowledge(self._given)
        while not self._waiting:
            page = await self._client.inbox(after=self._cursor, timeout=WATCH_S)
            self._waiting, self._cursor = page.notices, page.cursor
        self._given = self._waiting[0].cursor
        return self._waiting.pop(0)


async def _in_a_thread(work: Callable[[], T]) -> T:
    """A daemon of its own, so that calls that wait on the inbox neither fill a pool nor hold up the program's exit."""
    import asyncio
    from concurrent.futures import Future

    try:
        asyncio.get_running_loop()
    except RuntimeError:
        import trio

        return await trio.to_thread.run_sync(work, abandon_on_cancel=True, limiter=trio.CapacityLimiter(1))
    outcome: Future[T] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(outcome)


def _start(agent: str | None, *plan: Any) -> Embedded:
    from sayso._embedded import Embedded
    from sayso.node.startup import Plan

    if agent is not None:
        limits.check_agent_name(agent)
    node = Embedded(Plan(*plan), agent)
    node.start()
    return node
