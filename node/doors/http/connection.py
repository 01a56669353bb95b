"""One HTTP/1.1 connection: h11 reads and writes it, and an ASGI application answers.

Every wait for the client has a deadline, nothing is read before it is wanted, and a request is cancelled when its
client hangs up. hypercorn, the ASGI server for trio, does none of these, and cannot be stopped while it sends.
"""

import logging
from collections.abc import Callable
from contextlib import suppress
from email.utils import formatdate
from http import HTTPStatus
from typing import Any, NoReturn
from urllib.parse import unquote

import h11
import trio
from starlette.types import ASGIApp, Message, Scope

from sayso.node.doors.wire import MAX_REQUEST_BYTES

logger = logging.getLogger("sayso.http")

PATIENCE_S = 10.0  # For the TLS handshake and a request's headers together, and for each piece of an answer.
PIECE_BYTES = 64 * 1024
READ_BYTES = 64 * 1024
MAX_HEADERS = 100
MAX_SPARE_REQUESTS = 100  # Requests on one connection that never called `keep`, as those without a token.
# A client that has closed only its sending side looks like one that has left, and still gets a quick answer.
HANG_UP_GRACE_S = 1.0
# Many clients read no answer until they have sent everything, so this much is taken and thrown away before closing.
LINGER_BYTES = 2 * MAX_REQUEST_BYTES
LINGER_S = 5.0

_LOST = (trio.BrokenResourceError, trio.TooSlowError)


class HttpConnection:
    """The application finds it in `scope["connection"]`."""

    def __init__(
        self, stream: trio.abc.Stream, app: ASGIApp, on_spare: Callable[["HttpConnection", bool], None]
    ) -> None:
        """`on_spare` is told whenever the connection becomes spare, or stops being so. A spare one may be evicted."""
        self.hang_up_grace_s = HANG_UP_GRACE_S
        self._stream = stream
        self._app = app
        self._on_spare = on_spare
        self._http = h11.Connection(h11.SERVER)
        self._life = trio.CancelScope()
        self._idle = self._request = trio.CancelScope()
        self._body_read = trio.Event()
        self._closing = self._head_only = False
        self._requests = self._spare_requests = 0
        self._unwanted_bytes = 0
        self._head = b""
        self._refusal: ASGIApp | None = None

    def keep(self) -> None:
        """The connection is not closed to make room until this request is answered."""
        self._spare_requests -= 1
        self._on_spare(self, False)

    def finish(self) -> None:
        """Close after the request in hand, if there is one."""
        self._closing = True
        self._idle.cancel()

    def evict(self, refusal: ASGIApp) -> None:
        """A client that is yet to make its first request is answered with `refusal`."""
        self._refusal = None if self._requests else refusal
        self._life.cancel()

    async def run(self) -> None:
        with suppress(*_LOST), self._life:
            await self._converse()
        if self._refusal and not self._requests:
            self._closing = True
            with trio.move_on_after(0.01) as self._request:
                await self._refusal({"type": "http"}, self._receive, self._send)

    async def _converse(self) -> None:
        try:
            while request := await self._next_request():
                await self._answer(request)
                if (self._http.our_state, self._http.their_state) != (h11.DONE, h11.DONE):
                    break
                self._http.start_next_cycle()
        except* h11.RemoteProtocolError as errors:
            error: Any = errors.exceptions[0]
            if self._http.our_state in (h11.IDLE, h11.SEND_RESPONSE):
                self._closing = True
                await self._send({"type": "http.response.start", "status": error.error_status_hint})
                await self._send({"type": "http.response.body"})
        if self._http.our_state in (h11.DONE, h11.MUST_CLOSE):
            await self._close_gently()

    async def _next_request(self) -> h11.Request | None:
        event = None
        if not self._closing:
            with trio.move_on_after(PATIENCE_S) as self._idle:
                event = await self._next_event()
        if not isinstance(event, h11.Request):
            return None
        if not event.http_version.startswith(b"1."):
            raise h11.RemoteProtocolError("only HTTP/1 is spoken", 505)
        if len(event.headers) > MAX_HEADERS:
            raise h11.RemoteProtocolError("too many headers", 431)
        return event

    async def _answer(self, request: h11.Request) -> None:
        self._requests += 1
        self._spare_requests += 1
        self._closing |= self._spare_requests >= MAX_SPARE_REQUESTS
        self._head_only, self._body_read = request.method == b"HEAD", trio.Event()
        self.hang_up_grace_s, self._unwanted_bytes = HANG_UP_GRACE_S, 0
        if request.method in (b"GET", b"HEAD"):  # No route reads a body from these.
            self._body_read.set()
        try:
            async with trio.open_nursery() as nursery:
                self._request = nursery.cancel_scope
                nursery.start_soon(self._notice_a_hang_up)
                try:
                    await self._app(self._scope(request), self._receive, self._send)
                except Exception:
                    logger.exception("a request hit a bug")
                nursery.cancel_scope.cancel()
        finally:
            self._on_spare(self, True)
        if self._http.their_state is h11.ERROR:
            raise h11.RemoteProtocolError("the body is malformed")

    def _scope(self, request: h11.Request) -> Scope:
        path, _, query = request.target.partition(b"?")
        return {
            "type": "http",
            "asgi": {"version": "3.0", "spec_version": "2.4"},
            "http_version": request.http_version.decode(),
            "method": request.method.decode(),
            "scheme": "https" if isinstance(self._stream, trio.SSLStream) else "http",
            "path": unquote(path.decode()),
            "raw_path": path,
            "query_string": query,
            "root_path": "",
            "headers": list(request.headers),
            "connection": self,
        }

    async def _notice_a_hang_up(self) -> None:
        await self._body_read.wait()
        with suppress(trio.BrokenResourceError, h11.RemoteProtocolError):
            while self._http.their_state is h11.SEND_BODY and self._unwanted_bytes < LINGER_BYTES:
                self._unwanted_bytes += len(getattr(await self._next_event(), "data", b""))
            while self._unwanted_bytes < LINGER_BYTES and await self._read_ahead():
                pass
        if self._unwanted_bytes < LINGER_BYTES:
            self._request.relative_deadline = self.hang_up_grace_s

    async def _read_ahead(self) -> bool:
        """Requests that are sent behind this one wait their turn. If they are too many, this one is the last."""
        data = await self._stream.receive_some(READ_BYTES)
        if self._http.our_state is h11.DONE and not self._closing:
            # The answer has promised to keep the connection, and a quick client is already sending its next request.
            self._http.receive_data(bytes(data))
            await trio.sleep_forever()
        self._unwanted_bytes += len(data)
        self._closing |= self._unwanted_bytes + len(self._http.trailing_data[0]) > 2 * READ_BYTES
        if not self._closing:
            self._http.receive_data(bytes(data))
        return bool(data)

    async def _next_event(self) -> object:
        while (event := self._http.next_event()) is h11.NEED_DATA:
            self._http.receive_data(bytes(await self._stream.receive_some(READ_BYTES)))
        return event

    async def _receive(self) -> Message:
        if self._body_read.is_set():
            await trio.sleep_forever()  # In place of "http.disconnect", the request is cancelled.
        try:
            if self._http.they_are_waiting_for_100_continue:
                await self._write(self._http.send(h11.InformationalResponse(status_code=100, headers=[])))
            event = await self._next_event()
        except (*_LOST, h11.RemoteProtocolError):
            await self._abandon()
        if isinstance(event, h11.Data):
            return {"type": "http.request", "body": bytes(event.data), "more_body": True}
        self._body_read.set()
        return {"type": "http.request", "body": b"", "more_body": False}

    async def _send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            status, headers = HTTPStatus(message["status"]), list(message.get("headers", ()))
            headers.append((b"date", formatdate(usegmt=True).encode()))
            with suppress(h11.RemoteProtocolError):  # What has arrived of a body that nobody read may be all of it.
                while self._http.their_state is h11.SEND_BODY and self._http.next_event() is not h11.NEED_DATA:
                    pass
            unread = self._http.their_state in (h11.SEND_BODY, h11.ERROR)
            if self._closing or unread or status is HTTPStatus.SERVICE_UNAVAILABLE:
                headers.append((b"connection", b"close"))
            self._head = self._http.send(h11.Response(status_code=status, headers=headers, reason=status.phrase))
            return
        body = memoryview(b"" if self._head_only else message.get("body", b""))
        try:
            for start in range(0, len(body) or 1, PIECE_BYTES):
                piece: Any = body[start : start + PIECE_BYTES]
                data, self._head = self._head + (self._http.send(h11.Data(piece)) if piece else b""), b""
                if start + PIECE_BYTES >= len(body) and not message.get("more_body"):
                    data += self._http.send(h11.EndOfMessage())
                await self._write(data)
        except _LOST:
            await self._abandon()

    async def _write(self, data: bytes) -> None:
        try:
            with trio.fail_after(PATIENCE_S):
                await self._stream.send_all(data)
        except BaseException:
            self._http.send_failed()
            raise

    async def _abandon(self) -> NoReturn:
        """By cancelling, since the application would take an exception for a bug of its own."""
        self._closing = True
        self._request.cancel()
        await trio.sleep_forever()

    async def _close_gently(self) -> None:
        """Closing with bytes unread would reset the connection, and could destroy the answer."""
        self._closing = True
        unread = self._http.their_state in (h11.SEND_BODY, h11.ERROR) or bool(self._http.trailing_data[0])
        with trio.move_on_after(LINGER_S):
            if unread and isinstance(self._stream, trio.SocketStream):
                await self._stream.send_eof()
            while unread and self._unwanted_bytes < LINGER_BYTES:
                unread = await self._read_ahead()
            await self._stream.aclose()
