"""The running parts of a node, wired together. It is the Backend that the operations of a real node run on."""

import logging
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from random import Random
from typing import TypeVar

import trio

from sayso.detect import loading
from sayso.gossip.diffset import DiffSet
from sayso.gossip.protocol import Gossip
from sayso.gossip.wire import ANYWHERE, MAX_ADDRESSES, Contact, Contacts
from sayso.node import addresses
from sayso.node.background import sweeper
from sayso.node.background.checker import Checker
from sayso.node.background.committer import Committer
from sayso.node.background.eraser import Eraser
from sayso.node.background.matcher import Matcher
from sayso.node.background.mender import Mender
from sayso.node.background.promoter import Promoter
from sayso.node.cluster import contacts, listener, tls
from sayso.node.cluster.identity import Identity, admin_key
from sayso.node.cluster.network import Network
from sayso.node.directory import Directory
from sayso.node.memory import checking
from sayso.node.memory.reading import Reader
from sayso.node.memory.replica import Change, Replica
from sayso.node.models import Models
from sayso.node.monitoring import progress
from sayso.node.monitoring.metrics import Metrics
from sayso.node.settings import Settings
from sayso.store import codec, intake, kinds, log, vectors
from sayso.store.database import Database
from sayso.store.errors import Unavailable
from sayso.store.tables import Txn
from sayso.store.vectors import Vector
from sayso.trust import rules

T = TypeVar("T")

logger = logging.getLogger("sayso")


def wall_clock_us() -> int:
    return time.time_ns() // 1000


class Runtime:
    def __init__(
        self,
        directory: Directory,
        settings: Settings,
        identity: Identity,
        models: Models,
        database: Database,
        for_peers: listener.Listener,
    ) -> None:
        """Reads the whole store, so it is built in a thread."""
        self.directory = directory
        self.settings = settings
        self.identity = identity
        self.database = database
        self.listener = for_peers
        self.api: str | None = None
        self.api_url: str | None = None
        self.warnings: list[str] = []
        self.cut_off: frozenset[bytes] = frozenset()
        self.running = False
        self.metrics = Metrics()
        self.replica = Replica(identity.name, identity.key, identity.admin_public, None, self.wall_us)
        self.replica.admin_key = lambda: admin_key(directory, identity.admin_public)
        self.replica.embeds = models.embedder is not None
        self.committer = Committer(database, self.replica, self._on_commit)
        self.checker = Checker(models, self.replica, database, self.committer, self.metrics, self._round_trip_s)
        self.index, self.models = self.checker.index, models
        self._sweeping = trio.Lock()
        self.settling = trio.Semaphore(8)  # Each `wait` polls the peers, and all wait for the same thing.
        self.promoter = Promoter(self.replica, database, self.committer, self.checker)
        self.eraser = Eraser(directory, database, self.committer)
        database.write(self._prepare)
        with database.read() as txn:
            held = DiffSet(log.positions(txn))
            self.index.catch_up(txn)
            self._contacts = contacts.load(txn)
            removed = rules.removed(txn)
        own = Contact(identity.key.public, self._addresses([ANYWHERE]))
        self.gossip = Gossip(own, settings.gossip, held, self, (*self._contacts, *identity.seeds), Random())
        self.gossip.mesh.membership.bar(removed)
        client, server = (tls.context(directory, identity.authority, server=side) for side in (False, True))
        self.network = Network(self.gossip, self.committer, self.metrics, client, server)
        self.mender = Mender(database, identity.admin_public, self.network)

    async def start(self, nursery: trio.Nursery) -> None:
        self.listen_as_members_need()
        await nursery.start(self.network.run, self.listener)
        nursery.start_soon(self.checker.run, self.settings.contradiction.max_concurrent_checks)
        nursery.start_soon(self.promoter.run)
        nursery.start_soon(Matcher(self, self.committer, self.identity.name).run)
        nursery.start_soon(sweeper.run, self, self.settings.scan.every_hours)
        nursery.start_soon(self._remember_contacts)
        nursery.start_soon(progress.report, self.gossip.mesh, self.database)
        nursery.start_soon(self.committer.watch_for_room)
        nursery.start_soon(self.eraser.run)
        nursery.start_soon(self.mender.run)
        self.running = True

    @property
    def is_sweeping(self) -> bool:
        return self._sweeping.locked()

    def require_running(self) -> None:
        if not self.running:
            raise Unavailable("the node has stopped")

    async def checkpoint(self) -> None:
        await trio.lowlevel.checkpoint()
        self.require_running()

    async def until(self, holds: Callable[[Txn], bool], patience_s: float) -> None:
        self.require_running()
        with trio.move_on_after(patience_s):
            await self.checker.waiters.until(holds)

    async def commit(self, work: Callable[[Change], T]) -> T:
        return await self.committer.commit(work)

    async def think(self, call: Callable[[], T]) -> T:
        self.require_running()
        return await self.checker.think(call)

    @asynccontextmanager
    async def turn_to_sweep(self) -> AsyncIterator[int]:
        async with self._sweeping:
            yield self.settings.scan.max_pairs

    async def embed_query(self, query: str) -> Vector | None:
        self.require_running()
        return await self.checker.embed_query(query)

    async def checked(self, position: bytes, patience_s: float) -> None:
        with trio.move_on_after(patience_s):
            await self.checker.checked(position)

    async def caught_up(self, patience_s: float) -> bool:
        with trio.move_on_after(patience_s) as waited:
            await self.checker.caught_up()
        return not waited.cancelled_caught

    async def view(self, look: Callable[[Reader], T]) -> T:
        self.require_running()

        def in_snapshot() -> T:
            with self.database.read() as txn:
                return look(self.reader(txn))

        return await trio.to_thread.run_sync(in_snapshot)

    def reader(self, txn: Txn) -> Reader:
        return Reader(txn, self.wall_us(), detecting=self.models.detector is not None)

    def seeds(self) -> Contacts:
        """For an invitation: this node, and a few peers in case it is down when the token is used."""
        own = Contact(self.identity.key.public, self._addresses(addresses.of_this_machine()[-MAX_ADDRESSES + 1 :]))
        return own, *self.gossip.mesh.membership.contacts(self.gossip.mesh.peers, 0)[:3]

    def listen_as_members_need(self) -> None:
        key = self.identity.key.public
        with self.database.read() as txn:
            host = listener.default_host(self.directory, txn, key, self.identity.seeds)
        self.listener.move_to(host)
        self.gossip.mesh.own = Contact(key, self._addresses([ANYWHERE]))

    def apply_bars(self) -> None:
        with self.database.read() as txn:
            barred = rules.removed(txn) | self.cut_off
        if barred != self.gossip.mesh.membership.barred:
            self.network.carry_out(self.gossip.bar(barred, trio.current_time()))

    # What gossip reads.

    def read(self, diff_id: bytes) -> list[bytes]:
        with self.database.read() as txn:
            return intake.for_a_peer(txn, self.identity.admin_public, diff_id)

    def wall_us(self) -> int:
        return wall_clock_us()

    def backlog(self) -> int:
        with self.database.read() as txn:
            return self.checker.backlog(txn)

    def has_admitted(self, key: bytes) -> bool:
        with self.database.read() as txn:
            return intake.has_admitted(txn, key)

    def _round_trip_s(self) -> float:
        return self.gossip.mesh.round_trip_s()

    def _prepare(self, txn: Txn) -> None:
        self.replica.prepare(txn)
        Change(self.replica, txn).receive([codec.parse(self.identity.admission)])
        embedder = self.models.embedder
        if embedder is None:
            return
        if cells := checking.catch_up_with(txn, self.models):
            logger.info("%d cells are being checked again, in the background", cells)
        if vectors.model(txn) != embedder.name and (cells := checking.start_over(txn, embedder.name)):
            logger.warning("the embedder has changed, so %d cells are being embedded again", cells)
        if self.models.detector and not loading.thresholds_validated(embedder):
            self.warnings = [f"the similarity thresholds are unvalidated for the embedder {embedder.name}"]

    def _addresses(self, in_place_of_a_wildcard: list[str]) -> tuple[str, ...]:
        host, port = addresses.split(self.listener.address)
        hosts = in_place_of_a_wildcard if addresses.is_wildcard(host) else [host]
        return tuple(filter(None, [self.settings.node.advertise, *(addresses.join(each, port) for each in hosts)]))

    def _on_commit(self, changes: list[Change]) -> None:
        if any(change.embedded for change in changes):
            with self.database.read() as txn:
                self.index.catch_up(txn)
        for change in changes:
            for slot in change.erased_slots:
                self.index.erase(slot)
        written = [header for change in changes for header in change.written]
        if written:
            self.network.carry_out(self.gossip.on_written(written, trio.current_time()))
        for reason in (reason for change in changes for reason in change.dropped):
            self.metrics.diffs_dropped.labels(reason).inc()
        if any(change.may_bar_a_node for change in changes):
            self.apply_bars()
        stored = (header for change in changes for header in (*change.written, *change.received))
        if any(header.kind == kinds.Member.kind for header in stored):
            try:
                self.listen_as_members_need()
            except Unavailable as error:
                logger.warning("%s", error)

    async def _remember_contacts(self) -> None:
        def save(change: Change) -> None:
            contacts.save(change.txn, latest)

        while True:
            await self.network.new_link.wait()
            self.network.new_link = trio.Event()
            latest = self.gossip.mesh.worth_remembering(self._contacts)
            if set(latest) != set(self._contacts):
                with suppress(Unavailable):
                    await self.committer.commit(save)
                    self._contacts = latest
