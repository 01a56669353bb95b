"""The clients. Each method has the signature of the node's operation of that name."""

from __future__ import annotations

import os
import threading
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager
from datetime import datetime
from functools import cache, partial
from typing import TYPE_CHECKING, Any, Self, TypeVar, get_args, get_type_hints

import msgspec

from sayso.node.core.operations import AsyncProxy, BlockingProxy, Operation
from sayso.node.doors.client import endpoint
from sayso.node.doors.client.remote import BUSY_PATIENCE_S, Remote
from sayso.node.memory import views
from sayso.node.memory.views import Draft, Outcome, Problem
from sayso.node.runtime.directory import Directory
from sayso.store import limits
from sayso.store.errors import Invalid

if TYPE_CHECKING:
    from sayso._embedded import EmbeddedNode
    from sayso.detect.protocols import Classifier, Embedder

T = TypeVar("T")
_Path = str | os.PathLike[str]

WATCH_S = 20.0


class _Base:
    _node: Remote | EmbeddedNode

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
        where = endpoint.from_url(url, token, os.fspath(certificate or "")) if url else Directory(directory)
        retry_busy_s = BUSY_PATIENCE_S if retry_for else 0
        self._node = Remote(
            where, token=token, agent=agent, timeout_s=timeout, retry_unreachable_s=retry_for, retry_busy_s=retry_busy_s
        )

    @property
    def unsent(self) -> int | None:
        """Once the block of `embed` has ended: the diffs that its node could not hand to a peer. Otherwise, None."""
        return None if isinstance(self._node, Remote) else self._node.unsent

    def close(self) -> None:
        """Drop idle connections. The client can still be used."""
        self._node.close()

    @classmethod
    def _of(cls, node: Remote | EmbeddedNode) -> Self:
        client = cls.__new__(cls)
        client._node = node
        return client

    def _send(self, operation: Operation, /, *arguments: Any, **options: Any) -> Any:
        """Sends only what the caller gave, so that the node's own defaults apply.

        What JSON or a query string would refuse, or silently change, is refused here.
        """
        given = operation.signature.bind(*arguments, **options).arguments
        send = partial(self._node.send, operation.name)
        for name in given.keys() & {"value", "metadata"}:
            limits.to_json(f"the {name}", given[name])
        for name in given.keys() & _lists_of_strings(operation.run):
            if isinstance(given[name], str):
                raise Invalid(f"{name} must be a list of strings")
        if "drafts" not in given:
            return send(given)
        drafts = list(given["drafts"])
        faults = [_fault_of(draft) for draft in drafts]
        if not operation.item_by_item:
            if fault := next(filter(None, faults), None):
                raise type(fault)(f"item {faults.index(fault) + 1}: {fault}")
            return send(given | {"drafts": drafts})
        sound = [draft for draft, fault in zip(drafts, faults, strict=True) if fault is None]
        results = iter(send(given | {"drafts": sound}))
        return [
            Outcome(cell=None, error=Problem(code=fault.code, message=str(fault))) if fault else next(results)
            for fault in faults
        ]


class Client(_Base, BlockingProxy):
    """For ordinary code. Threads may share one."""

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
        clock: Callable[[], datetime] | None = None,
    ) -> Iterator[Self]:
        """Run a node in this process until the block ends, as `Node.open` does, and be its client."""
        node = _start_node(agent, directory, name, join, settings or {}, embedder, classifier, clock)
        try:
            node.wait_until_ready()
            yield cls._of(node)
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

    _call = _Base._send


class AsyncClient(_Base, AsyncProxy):
    """For asyncio and trio. It belongs to no one event loop."""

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
        clock: Callable[[], datetime] | None = None,
    ) -> AsyncIterator[Self]:
        """Run a node in this process until the block ends, as `Node.open` does, and be its client."""
        import anyio

        node = _start_node(agent, directory, name, join, settings or {}, embedder, classifier, clock)
        try:
            await _in_a_thread(node.wait_until_ready)
            yield cls._of(node)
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

    async def _call(self, operation: Operation, /, *arguments: Any, **options: Any) -> Any:
        return await _in_a_thread(partial(self._send, operation, *arguments, **options))


class _Watch:
    """Not a generator, so that leaving the loop early leaves nothing to be closed."""

    def __init__(self, client: AsyncClient) -> None:
        self._client = client
        self._waiting: list[views.Notice] = []
        self._cursor = self._last_yielded = 0

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> views.Notice:
        if self._last_yielded:
            await self._client.acknowledge(self._last_yielded)
        while not self._waiting:
            page = await self._client.inbox(after=self._cursor, timeout=WATCH_S)
            self._waiting, self._cursor = page.notices, page.cursor
        self._last_yielded = self._waiting[0].cursor
        return self._waiting.pop(0)


async def _in_a_thread(work: Callable[[], T]) -> T:
    """A daemon for each call, since a wait on the inbox must not hold up the program's exit, as anyio's threads do."""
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


def _start_node(agent: str | None, *options: Any) -> EmbeddedNode:
    from sayso._embedded import EmbeddedNode
    from sayso.node.runtime.startup import StartOptions

    return EmbeddedNode(StartOptions(*options), agent)


@cache
def _lists_of_strings(method: Callable[..., object]) -> set[str]:
    return {name for name, hint in get_type_hints(method).items() if Sequence[str] in (hint, *get_args(hint))}


def _fault_of(draft: object) -> Invalid | None:
    """What could not be sent at all, or, as with a NaN, would be sent as something else."""
    try:
        if not isinstance(draft, Draft):
            raise Invalid("it is not a sayso.Draft")
        limits.to_json("the value", draft.value)
        limits.to_json("the metadata", draft.metadata)
        msgspec.json.encode(draft)
    except Invalid as error:
        return error
    except (TypeError, ValueError) as error:
        return Invalid(f"it is not JSON: {error}")
    return None
