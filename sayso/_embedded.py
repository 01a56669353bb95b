"""A node on a thread of its own, for a program that does not run trio."""

import threading
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

import msgspec
import trio

from sayso.node.core.operations import OPERATIONS
from sayso.node.doors import dispatch
from sayso.node.doors.node import Node
from sayso.node.memory.access import Access
from sayso.node.runtime.startup import StartOptions
from sayso.store import limits
from sayso.store.errors import Invalid, Unavailable


class EmbeddedNode:
    """It starts at once. Any thread but its own may call it."""

    def __init__(self, options: StartOptions, agent: str | None) -> None:
        if agent is not None:
            limits.check_agent_name(agent)
        self._agent = agent
        self._loop: Future[trio.lowlevel.TrioToken] = Future()
        self._node: Future[Node] = Future()
        self._scope = trio.CancelScope()
        self._failure: BaseException | None = None
        self._thread = threading.Thread(target=self._run, args=[options], name="sayso", daemon=True)
        self._thread.start()

    def wait_until_ready(self) -> None:
        self._node.result()

    def send(self, name: str, arguments: dict[str, Any]) -> Any:
        try:
            plain = msgspec.to_builtins({key: value for key, value in arguments.items() if value is not None})
        except TypeError as error:
            raise Invalid(f"an argument is not JSON: {error}") from None
        node = self._node.result()
        core, loop = node._core, self._loop.result()
        session = core.session(Access(self._agent and f"{self._agent}@{node.name}"))
        try:
            return trio.from_thread.run(dispatch.call, core, session, OPERATIONS[name], plain, trio_token=loop)
        except (trio.RunFinishedError, trio.Cancelled):
            raise Unavailable("the node has stopped") from None

    @property
    def unsent(self) -> int | None:
        return self._node.result().unsent

    def close(self) -> None:
        """There are no connections to drop."""

    def stop(self) -> None:
        """Also while the node is still starting. Raises what ended the node, if something did."""
        with suppress(trio.RunFinishedError):
            self._loop.result().run_sync_soon(self._scope.cancel)
        self._thread.join()
        if self._failure:
            raise self._failure

    def _run(self, options: StartOptions) -> None:
        try:
            trio.run(self._serve, options)
        except BaseException as error:
            self._failure = error
        if not self._node.done():
            self._node.set_exception(self._failure or Unavailable("the node was stopped as it started"))
            self._failure = None

    async def _serve(self, options: StartOptions) -> None:
        self._loop.set_result(trio.lowlevel.current_trio_token())
        with self._scope:
            async with Node._start(options) as node:
                self._node.set_result(node)
                await trio.sleep_forever()
