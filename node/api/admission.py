"""Letting a request in only if there is a place for it, and room for its answer.

Requests that wait for news have places of their own, so that they cannot crowd out reads and writes. `status` needs no
place, so that it can say how a full node is doing.
"""

from collections.abc import Callable
from contextlib import AsyncExitStack
from typing import Any, TypeVar, cast

import trio
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sayso.node.access import Access
from sayso.node.api import answers, dispatch, listener, openapi
from sayso.node.api.authentication import bearer
from sayso.node.api.endpoint import Busy, Stopping
from sayso.node.api.quota import Quota
from sayso.node.api.routes import ROUTES
from sayso.node.memory.reading import Reader
from sayso.node.operations import Everything
from sayso.node.runtime import Runtime
from sayso.store.errors import SaysoError, Unavailable

T = TypeVar("T")

SMALL_ANSWER_BYTES = 32 * 1024  # A socket takes this much at once, so it is not counted.
MAX_UNSENT_KIB = 192 * 1024  # More serves more slow readers at once. One answer can be 128 MiB.
LISTS_AT_ONCE = 2  # More lets long lists be built side by side, at up to 300 MB each.
SHORT_LIST = 20
QUESTIONS_AT_ONCE = 32  # Each holds its candidates while it waits for a model.

_UNLIMITED_LISTS = ("conflicts", "history", "read_diffs")


class Admission:
    def __init__(self, node: Everything, runtime: Runtime, authenticate: Callable[[Request], Access]) -> None:
        self._node = node
        self._runtime = runtime
        self._authenticate = authenticate
        self._waits = Quota(0, "streams and long polls")
        self._requests = Quota(0, "requests in hand")
        self._unsent = Quota(MAX_UNSENT_KIB, "KiB of answers that are not yet read")
        self._lists = Quota(LISTS_AT_ONCE, "long lists being built")
        self._questions = Quota(QUESTIONS_AT_ONCE, "questions being answered")
        self._waiting: set[trio.CancelScope] = set()
        self._stopping = False

    def stop(self) -> None:
        """Ends the waits, and refuses what begins from now on: it might be committed and never answered."""
        self._stopping = True
        for waiting in self._waiting:
            waiting.cancel()

    async def serve(self, app: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        answer = _Answer(request, send, self._unsent)
        try:
            if self._stopping:
                raise Stopping("the node is stopping")
            if not self._needs_a_place(request):
                await app(scope, receive, send)
                return
            # What is left over is for connections that have yet to show a token.
            self._waits.size, self._requests.size = (listener.most_connections() // parts for parts in (2, 3))
            waits = _waits_for_news(request)
            async with (self._waits if waits else self._requests).hold(bearer(request), patience_s=0):
                scope["connection"].keep()
                if waits:
                    scope["connection"].hang_up_grace_s = 0
                    self._waiting.add(answer.making)
                with answer.making:
                    await app(scope, receive, answer.send)
            if answer.making.cancelled_caught:
                await answer.refuse(answer.no_room or Stopping("the node is stopping"))
        except (Busy, Stopping) as error:
            await answer.refuse(error)
        finally:
            self._waiting.discard(answer.making)

    async def call(
        self, request: Request, operation: str, arguments: dict[str, Any], access: Access, *, from_text: bool = False
    ) -> Any:
        """As `dispatch.call`, in turn with the other operations that take much memory."""
        node, route = self._node, ROUTES[operation]
        if route.writes or (route.owner_only and route.method != "GET"):
            request.state.acts = True
        elif _is_a_long_list(operation, arguments):
            node = Everything(cast("Runtime", _InTurn(self._runtime, self._lists, self._unsent, bearer(request))))
        async with AsyncExitStack() as stack:
            if operation in ("ask", "check"):
                await stack.enter_async_context(self._questions.hold(bearer(request)))
            return await dispatch.call(node, operation, arguments, access, from_text=from_text)

    def _needs_a_place(self, request: Request) -> bool:
        if request.scope["path"] == ROUTES["status"].path:
            return False
        try:
            self._authenticate(request)
        except SaysoError:
            return False
        return True


class _Answer:
    """Holds the headers back until the first of the body has found room, so that a refusal can still replace them."""

    def __init__(self, request: Request, send: Send, unsent: Quota) -> None:
        self.making = trio.CancelScope()
        self.no_room: Unavailable | None = None
        self._request = request
        self._send = send
        self._unsent = unsent
        self._head: Message | None = None
        self._begun = self._between_events = False

    async def send(self, message: Message) -> None:
        size = len(message.get("body", b""))
        if message["type"] == "http.response.start":
            self._head = message
        elif size <= SMALL_ANSWER_BYTES:
            await self._pass_on(message)
        else:
            try:
                async with self._unsent.hold(bearer(self._request), size // 1024, patience_s=0):
                    await self._pass_on(message)
            except Busy as error:  # The application would take an exception from here for a bug.
                acts = getattr(self._request.state, "acts", False)
                # A new exception, since this one's traceback would keep the answer in memory.
                self.no_room = (
                    Unavailable(f"it was done, but the answer is lost: {error}") if acts else Busy(str(error))
                )
                self.making.cancel()
                await trio.lowlevel.checkpoint()

    async def refuse(self, error: Unavailable) -> None:
        """A stream that has begun just ends."""
        if self._between_events:
            await self._pass_on({"type": "http.response.body"})
        elif not self._begun:
            self._begun = True
            await answers.refusal(error)(self._request.scope, self._request.receive, self._send)

    async def _pass_on(self, message: Message) -> None:
        if not self._begun:
            assert self._head is not None
            self._begun = True
            await self._send(self._head)
        self._between_events = False
        await self._send(message)
        self._between_events = bool(message.get("more_body"))


class _InTurn:
    """A runtime for operations that only read. An answer's size is not known until it is built, so few are at once."""

    def __init__(self, runtime: Runtime, lists: Quota, unsent: Quota, token: str) -> None:
        self._runtime = runtime
        self._lists = lists
        self._unsent = unsent
        self._token = token

    def __getattr__(self, name: str) -> Any:
        return getattr(self._runtime, name)

    async def view(self, look: Callable[[Reader], T]) -> T:
        async with self._lists.hold(self._token, share=0.5), self._unsent.hold(self._token, 0, share=0.25):
            return await self._runtime.view(look)


def _waits_for_news(request: Request) -> bool:
    path = request.scope["path"]
    polls = path == ROUTES["inbox"].path and request.query_params.get("timeout", "0") not in ("0", "0.0")
    listens = path == "/mcp" and request.method == "GET"
    return polls or listens or path in (openapi.STREAM, openapi.EVENTS, ROUTES["wait"].path)


def _is_a_long_list(operation: str, arguments: dict[str, Any]) -> bool:
    parameter = dispatch.signature_of(operation).parameters.get("limit")
    if parameter is None:
        return operation in _UNLIMITED_LISTS
    try:
        return float(arguments.get("limit", parameter.default)) > SHORT_LIST
    except (TypeError, ValueError, OverflowError):
        return True
