"""Accepting the API's connections, and no more of them than leaves the node descriptors for its files and peers."""

import logging
import socket
import ssl
import sys
from contextlib import suppress

import trio
from starlette.types import ASGIApp

from sayso.node.doors.http import answers
from sayso.node.doors.http.connection import HttpConnection
from sayso.node.doors.wire import Busy

logger = logging.getLogger("sayso.http")

MAX_CONNECTIONS = 4096  # More lets more clients wait, at 20 to 60 KB each.
OTHER_DESCRIPTORS = 256  # For the database, the models, the peers and the strangers on their port.
ACCEPTS_AT_ONCE = 32  # One for each turn of a busy event loop would leave a new caller queued for seconds.
STOP_GRACE_S = 1.0  # For the requests in hand.
VANISHED_S = 60  # A machine that has acknowledged nothing for this long is gone.


def most_connections() -> int:
    if sys.platform == "win32":
        return MAX_CONNECTIONS
    import resource

    allowed = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    if allowed == resource.RLIM_INFINITY:
        return MAX_CONNECTIONS
    return min(MAX_CONNECTIONS, max(allowed - OTHER_DESCRIPTORS, allowed // 4))


class HttpListener:
    """When it is full, the oldest spare connection gives way, so those that send nothing cannot lock a caller out."""

    def __init__(self, listening: socket.socket, tls: ssl.SSLContext | None, app: ASGIApp) -> None:
        listening.listen(MAX_CONNECTIONS)
        listening.setblocking(False)
        self._listening = listening
        self._tls = tls
        self._app = app
        self._open: set[HttpConnection] = set()
        self._spare: dict[HttpConnection, None] = {}  # Oldest first.
        self._accepting = trio.CancelScope()

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            with self._accepting, self._listening:
                while True:
                    await trio.lowlevel.wait_readable(self._listening)
                    await self._accept(nursery)
            for connection in self._open:
                connection.finish()
            nursery.cancel_scope.relative_deadline = STOP_GRACE_S

    def stop(self) -> None:
        self._accepting.cancel()

    async def _accept(self, nursery: trio.Nursery) -> None:
        try:
            for _ in range(ACCEPTS_AT_ONCE):
                accepted = trio.socket.from_stdlib_socket(self._listening.accept()[0])
                nursery.start_soon(self._serve, trio.SocketStream(accepted))
        except (BlockingIOError, ConnectionError):
            pass
        except OSError as error:  # Something else in the process, or on the machine, has taken the descriptors.
            logger.debug("cannot accept a connection: %s", error.strerror)
            self._evict()
            await trio.sleep(0.05)

    async def _serve(self, plain: trio.SocketStream) -> None:
        stream = trio.SSLStream(plain, self._tls, server_side=True, https_compatible=True) if self._tls else plain
        connection = HttpConnection(stream, self._app, self._set_spare)
        self._open.add(connection)
        self._set_spare(connection, True)
        if len(self._open) > most_connections():
            self._evict()
        if self._accepting.cancel_called:
            connection.finish()
        try:
            if sys.platform == "linux":
                with suppress(OSError):
                    plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 1000 * VANISHED_S)
            await connection.run()
        except Exception:
            logger.exception("a connection hit a bug")
        finally:
            plain.socket.close()
            self._forget(connection)

    def _set_spare(self, connection: HttpConnection, spare: bool) -> None:
        self._spare.pop(connection, None)
        if spare and connection in self._open:
            self._spare[connection] = None

    def _evict(self) -> None:
        if oldest := next(iter(self._spare), None):
            oldest.evict(answers.refusal(Busy.at(f"{most_connections():,} connections")))
            self._forget(oldest)

    def _forget(self, connection: HttpConnection) -> None:
        self._open.discard(connection)
        self._spare.pop(connection, None)
