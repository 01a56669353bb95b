"""Letting a request in only if its origin is allowed, and there is a place for it and room for its answer.

Streams and long polls have places of their own, so that they cannot crowd out reads and writes. `status` needs no
place, so that it can say how a full node is doing.
"""

from collections import Counter
from collections.abc import AsyncIterator, Hashable
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import trio
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sayso.node.core.core import Core
from sayso.node.core.operations import OPERATIONS, Operation
from sayso.node.doors import dispatch
from sayso.node.doors.http import answers, listener, openapi
from sayso.node.doors.http.authentication import Authenticator, bearer
from sayso.node.doors.wire import Busy, Stopping
from sayso.node.memory.access import Access
from sayso.store.errors import Forbidden, SaysoError, Unavailable

SMALL_ANSWER_BYTES = 32 * 1024  # A socket takes this much at once, so it is not counted.
MAX_UNSENT_KIB = 192 * 1024  # More serves more slow readers at once. One answer can be 128 MiB.
LISTS_AT_ONCE = 2  # More lets long lists be built side by side, at up to 300 MB each.
SHORT_LIST = 20
PATIENCE_S = 20.0  # For room in a quota.
QUESTIONS_AT_ONCE = 32  # Each holds its candidates while it waits for a model.

_EXEMPT = {each.path for each in OPERATIONS.values() if each.load == "none"}
_POLLS = {
    each.path: each.signature.parameters["timeout"].default
    for each in OPERATIONS.values()
    if "timeout" in each.signature.parameters
}


@dataclass(eq=False)
class _Claim:
    amount: int
    share: float
    granted: trio.Event = field(default_factory=trio.Event)


class Quota:
    """An amount of something that requests hold, shared so that no one caller can take it all.

    A holder gets more while it has less than its `share` of what the others have left. The last amount may overdraw
    the quota, so nothing is too large for it. Holders that wait take turns.
    """

    def __init__(self, size: int, unit: str) -> None:
        self.size = size
        self._unit = unit
        self._used = 0
        self._held: Counter[Hashable] = Counter()
        self._waiting: dict[Hashable, dict[_Claim, None]] = {}

    @asynccontextmanager
    async def hold(
        self, holder: Hashable, amount: int = 1, *, share: float = 0.75, patience_s: float = PATIENCE_S
    ) -> AsyncIterator[None]:
        """Raises Busy if there is no room in time. With room, it lets no other task run first."""
        claim = _Claim(amount, share)
        try:
            if self._fits(holder, claim):
                self._grant(holder, claim)
            elif patience_s:
                await self._wait(holder, claim, patience_s)
            if not claim.granted.is_set():
                raise Busy.at(f"{self.size:,} {self._unit}, or this token at its share of them")
            yield
        finally:
            if claim.granted.is_set():
                self._add(holder, -amount)
                self._grant_what_fits()

    async def _wait(self, holder: Hashable, claim: _Claim, patience_s: float) -> None:
        self._waiting.setdefault(holder, {})[claim] = None
        try:
            with trio.move_on_after(patience_s):
                await claim.granted.wait()
        finally:
            if not claim.granted.is_set():
                del self._waiting[holder][claim]
                if not self._waiting[holder]:
                    del self._waiting[holder]

    def _grant_what_fits(self) -> None:
        while ready := [holder for holder, claims in self._waiting.items() if self._fits(holder, next(iter(claims)))]:
            claims = self._waiting.pop(ready[0])
            first = next(iter(claims))
            del claims[first]
            self._grant(ready[0], first)
            if claims:
                self._waiting[ready[0]] = claims

    def _fits(self, holder: Hashable, claim: _Claim) -> bool:
        held = self._held[holder]
        return held < claim.share * (self.size - self._used + held)

    def _grant(self, holder: Hashable, claim: _Claim) -> None:
        self._add(holder, claim.amount)
        claim.granted.set()

    def _add(self, holder: Hashable, amount: int) -> None:
        self._used += amount
        self._held[holder] += amount
        if not self._held[holder]:
            del self._held[holder]


class Admission:
    def __init__(self, core: Core, authenticator: Authenticator) -> None:
        self._core = core
        self._authenticator = authenticator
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
        self._core.copies.end_waits(listener.STOP_GRACE_S / 2)
        for waiting in self._waiting:
            waiting.cancel()

    async def serve(self, app: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        response = _ResponseSender(request, send, self._unsent)
        try:
            if self._stopping:
                raise Stopping("the node is stopping")
            self._authenticator.check_origin(request)
            if not self._needs_a_place(request):
                await app(scope, receive, send)
                return
            # What is left over is for connections that have yet to show a token.
            self._waits.size, self._requests.size = (listener.most_connections() // parts for parts in (2, 3))
            waits = _is_a_stream_or_poll(request)
            async with (self._waits if waits else self._requests).hold(bearer(request), patience_s=0):
                scope["connection"].keep()
                if waits:
                    scope["connection"].hang_up_grace_s = 0
                    self._waiting.add(response.cancel_scope)
                with response.cancel_scope:
                    await app(scope, receive, response.send)
            if response.cancel_scope.cancelled_caught:
                await response.refuse(response.no_room or Stopping("the node is stopping"))
        except (Busy, Stopping, Forbidden) as error:
            await response.refuse(error)
        finally:
            self._waiting.discard(response.cancel_scope)

    async def call(
        self, request: Request, access: Access, name: str, arguments: dict[str, Any], *, from_text: bool = False
    ) -> Any:
        """As `dispatch.call`, in turn with the other operations that take much memory."""
        operation, session, token = OPERATIONS[name], self._core.session(access), bearer(request)
        if operation.writes or (operation.owner_only and operation.method != "GET"):
            request.state.has_effect = True
        elif _is_a_long_list(operation, arguments):
            session.turn_to_read = partial(self._turn_to_list, token)
        async with self._questions.hold(token) if operation.load == "models" else nullcontext():
            return await dispatch.call(self._core, session, operation, arguments, from_text=from_text)

    @asynccontextmanager
    async def _turn_to_list(self, token: str) -> AsyncIterator[None]:
        """An answer's size is not known until it is built, so few are built at once."""
        async with self._lists.hold(token, share=0.5), self._unsent.hold(token, 0, share=0.25):
            yield

    def _needs_a_place(self, request: Request) -> bool:
        if request.scope["path"] in _EXEMPT:
            return False
        try:
            self._authenticator.access(request)
        except SaysoError:  # Its route refuses it at once, or needs no token.
            return False
        return True


class _ResponseSender:
    """Holds the headers back until the first of the body has found room, so that a refusal can still replace them."""

    def __init__(self, request: Request, send: Send, unsent: Quota) -> None:
        self.cancel_scope = trio.CancelScope()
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
                done = getattr(self._request.state, "has_effect", False)
                # A new exception, since this one's traceback would keep the answer in memory.
                self.no_room = (
                    Unavailable(f"it was done, but the answer is lost: {error}") if done else Busy(str(error))
                )
                self.cancel_scope.cancel()
                await trio.lowlevel.checkpoint()

    async def refuse(self, error: SaysoError) -> None:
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


def _is_a_stream_or_poll(request: Request) -> bool:
    path = request.scope["path"]
    polls = path in _POLLS and str(request.query_params.get("timeout", _POLLS[path])) not in ("0", "0.0")
    return polls or (path == "/mcp" and request.method == "GET") or path in (openapi.STREAM, openapi.EVENTS)


def _is_a_long_list(operation: Operation, arguments: dict[str, Any]) -> bool:
    parameter = operation.signature.parameters.get("limit")
    if parameter is None:
        return operation.load == "list"
    try:
        return float(arguments.get("limit", parameter.default)) > SHORT_LIST
    except (TypeError, ValueError, OverflowError):
        return True
