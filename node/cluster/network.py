"""Drives the gossip protocol with trio: turns sockets and timers into its events, and carries out its steps."""

import logging
import math
import os
import ssl
from collections import deque
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import count

import trio

from sayso.gossip import mesh
from sayso.gossip.effects import Arrival, Batch, Step
from sayso.gossip.protocol import Gossip
from sayso.gossip.wire import MAX_FRAME_BYTES, Contact
from sayso.node.background.committer import Committer
from sayso.node.cluster import transport
from sayso.node.cluster.listener import Listener
from sayso.node.cluster.transport import Connection, LinkFailed
from sayso.node.memory.replica import Change
from sayso.node.monitoring.metrics import Metrics
from sayso.store import codec
from sayso.store.codec import BadDiff
from sayso.store.diff import AnyHeader, Diff
from sayso.store.errors import Unavailable

logger = logging.getLogger("sayso")

MAX_HANDSHAKES = 128  # At once, from outside. The oldest gives way, so idle connections cannot lock peers out.
MAX_UNSENT_BYTES = 2 * MAX_FRAME_BYTES  # Reached only by a peer that acknowledges frames that it has not read.
GOODBYE_S = 1.0  # Closing with frames unread would reset the connection, and could destroy our last one.
RECENT_ARRIVALS = 1000
VERIFIERS = min(4, os.cpu_count() or 1)
MIN_SHARE = 32  # Fewer diffs are not worth a thread.


@dataclass
class _Outgoing:
    scope: trio.CancelScope = field(default_factory=trio.CancelScope)
    frames: deque[bytes] = field(default_factory=deque)
    size: int = 0
    filled: trio.Event = field(default_factory=trio.Event)


class Network:
    def __init__(
        self, gossip: Gossip, committer: Committer, metrics: Metrics, client: ssl.SSLContext, server: ssl.SSLContext
    ) -> None:
        self.gossip = gossip
        self.arrived = 0  # Since the node started.
        self.recent: deque[Arrival] = deque(maxlen=RECENT_ARRIVALS)
        self.new_link = trio.Event()
        self._committer = committer
        self._metrics = metrics
        self._client, self._server = client, server
        self._link_ids = count()
        self._verifiers = trio.CapacityLimiter(VERIFIERS)
        self._outgoing: dict[int, _Outgoing] = {}
        self._handshakes: deque[trio.CancelScope] = deque()
        self._timer = trio.CancelScope()
        self._nursery: trio.Nursery | None = None

    async def run(self, listener: Listener, *, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        try:
            async with trio.open_nursery() as self._nursery:
                self._nursery.start_soon(listener.serve, self._accept)
                self.carry_out(self.gossip.on_timer(trio.current_time()))
                task_status.started()
                while True:
                    with trio.CancelScope(deadline=self.gossip.wake_at) as self._timer:
                        await trio.sleep(math.inf)
                    self.carry_out(self.gossip.on_timer(trio.current_time()))
        finally:
            self._nursery = None

    def carry_out(self, step: Step) -> None:
        if self._nursery is None:
            return
        for link, frame in step.send:
            if outgoing := self._outgoing.get(link):
                outgoing.frames.append(frame)
                outgoing.size += len(frame)
                outgoing.filled.set()
                if outgoing.size > MAX_UNSENT_BYTES:
                    outgoing.scope.cancel()
        for link in step.close:
            if outgoing := self._outgoing.get(link):
                outgoing.scope.relative_deadline = GOODBYE_S
        for contact in step.dial:
            self._nursery.start_soon(self._dial, contact)
        if step.linked:
            self.new_link.set()
        self._timer.deadline = self.gossip.wake_at
        self._report(step)

    def _report(self, step: Step) -> None:
        self.recent += step.arrived
        self.arrived += len(step.arrived)
        if step.sent_diffs:
            self._metrics.diffs_sent.inc(step.sent_diffs)
        if step.received_diffs:
            self._metrics.diffs_received.inc(step.received_diffs)
        for reason in step.dropped:
            self._metrics.diffs_dropped.labels(reason).inc()
        for name in step.over_rate:
            self._metrics.diffs_over_rate.labels(name).inc()
        for name, reason in step.unlinked:
            if reason != mesh.DUPLICATE:
                logger.info("lost the link to %s: %r", name, reason)
        for name in set(step.linked) - {name for name, _ in step.unlinked}:
            logger.info("linked to %s", name)

    async def _accept(self, socket: trio.SocketStream) -> None:
        connection = None
        with trio.CancelScope() as scope:
            self._handshakes.append(scope)
            if len(self._handshakes) > MAX_HANDSHAKES:
                next(older for older in self._handshakes if not older.cancel_called).cancel()
            try:
                connection = await transport.accept(socket, self._server)
            except LinkFailed as error:
                self._metrics.links_refused.inc()
                logger.debug("refused a connection: %s", error)
            finally:
                self._handshakes.remove(scope)
        if connection:
            await self._serve(connection)

    async def _dial(self, contact: Contact) -> None:
        try:
            connection = await transport.dial(contact, self._client)
        except LinkFailed as error:
            if not self.gossip.mesh.peers and self.gossip.mesh.membership.problem(contact.key) is None:
                logger.warning("cannot reach a peer, and will keep trying: %s", error)
            self.carry_out(self.gossip.on_dial_failed(contact.key, str(error), trio.current_time()))
        else:
            await self._serve(connection)

    async def _serve(self, connection: Connection) -> None:
        link, gossip = next(self._link_ids), self.gossip
        outgoing = self._outgoing[link] = _Outgoing()
        reason = "the peer is not reading"
        try:
            with outgoing.scope:
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(self._write, connection, outgoing)
                    peer = connection.key, connection.name, connection.host, connection.dialled
                    self.carry_out(gossip.on_connected(link, *peer, trio.current_time()))
                    await self._read(link, connection)
        except* LinkFailed as failures:
            reason = str(failures.exceptions[0])
        finally:
            del self._outgoing[link]
            connection.close()
        self.carry_out(gossip.on_closed(link, reason, trio.current_time()))

    async def _write(self, connection: Connection, outgoing: _Outgoing) -> None:
        while True:
            await outgoing.filled.wait()
            outgoing.filled = trio.Event()
            while outgoing.frames:
                await connection.send(outgoing.frames[0])
                outgoing.size -= len(outgoing.frames.popleft())

    async def _read(self, link: int, connection: Connection) -> None:
        """The next frame waits until this one is on disk, so a peer can send no faster than we commit."""
        async with aclosing(connection.frames()) as frames:
            async for frame in frames:
                step = self.gossip.on_frame(link, frame, trio.current_time())
                self.carry_out(step)
                if step.save:
                    with trio.CancelScope(shield=True):  # Gossip must learn of a commit even if the link dies.
                        stored = await self._save(step.save)
                        self.carry_out(self.gossip.on_saved(step.save, stored, trio.current_time()))
                await trio.lowlevel.checkpoint()

    async def _save(self, batch: Batch) -> list[AnyHeader]:
        verified = await verify_ahead(batch.diffs, self._verifiers) if batch.answered is not None else set()
        try:
            return await self._committer.commit(partial(Change.receive, diffs=batch.diffs, verified=verified))
        except Unavailable:
            self._metrics.diffs_dropped.labels("not_written").inc(len(batch.diffs))
            return []


async def verify_ahead(diffs: list[Diff], threads: trio.CapacityLimiter) -> set[Diff]:
    """Those that pass. A signature is checked outside Python's lock, so other cores can spare the one writer."""
    passed: set[Diff] = set()

    def verify(share: list[Diff]) -> None:
        for diff in share:
            with suppress(BadDiff):
                codec.verify(diff)
                passed.add(diff)

    shares = min(VERIFIERS, len(diffs) // MIN_SHARE)
    async with trio.open_nursery() as nursery:
        for start in range(shares):
            nursery.start_soon(partial(trio.to_thread.run_sync, verify, diffs[start::shares], limiter=threads))
    return passed
