"""A node on a thread of its own, for a program that does not run trio."""

import threading
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec
import trio

from sayso.node.core.operations import Operation
from sayso.node.doors import dispatch
from sayso.node.doors.node import Node
from sayso.node.memory.access import Access
from sayso.node.runtime.startup import StartOptions
from sayso.store.errors import Invalid, Unavailable


class InProcess:
    """Calls a node from any thread but its own."""

    def __init__(self, node: Node, token: trio.lowlevel.TrioToken, agent: str | None) -> None:
        self._core = node._core
        self._token = token
        self._access = Access(agent and f"{agent}@{node.name}")

    def send(self, operation: Operation, arguments: dict[str, Any]) -> Any:
        try:
            plain = msgspec.to_builtins({name: value for name, value in arguments.items() if value is not None})
        except TypeError as error:
            raise Invalid(f"an argument is not JSON: {error}") from None
        try:
            call = partial(dispatch.call, self._core, self._core.session(self._access), operation, plain)
            return trio.from_thread.run(call, trio_token=self._token)
        except (trio.RunFinishedError, trio.Cancelled):
            raise Unavailable("the node has stopped") from None

    def close(self) -> None:
        pass


class Embedded:
    def __init__(self, plan: StartOptions, agent: str | None) -> None:
        self._started: Future[InProcess] = Future()
        self._looping: Future[trio.lowlevel.TrioToken] = Future()
        self._scope = trio.CancelScope()
        self._failure: BaseException | None = None
        self._thread = threading.Thread(target=self._run, args=(plan, agent), name="sayso", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def wait_until_ready(self) -> InProcess:
        return self._started.result()

    def stop(self) -> None:
        """Also while it is still starting. Raises what ended the node, if something did."""
        with suppress(trio.RunFinishedError):
            self._looping.result().run_sync_soon(self._scope.cancel)
        self._thread.join()
        if self._failure:
            raise self._failure

    def _run(self, plan: StartOptions, agent: str | None) -> None:
        async def serve() -> None:
            self._looping.set_result(token := trio.lowlevel.current_trio_token())
            with self._scope:
                async with Node._start(plan) as node:
                    self._started.set_result(InProcess(node, token, agent))
                    await trio.sleep_forever()

        try:
            trio.run(serve)
        except BaseException as error:
            self._failure = error
        if not self._started.done():
            self._started.set_exception(self._failure or Unavailable("the node was stopped as it started"))
            self._failure = None
