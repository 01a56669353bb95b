"""Works through the backlog, off the write path: embeds each cell, then has the detector check it.

A model that fails on a cell leaves it in the backlog, to be tried again later, and goes on to the next.
"""

import logging
import math
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import islice
from random import Random
from typing import TypeVar

import trio

from sayso.detect.detector import Check, Detector
from sayso.detect.protocols import Embedder
from sayso.node import models
from sayso.node.background.committer import Committer
from sayso.node.background.waiters import Waiters
from sayso.node.memory import checking
from sayso.node.memory.replica import Replica
from sayso.node.models import Models
from sayso.node.monitoring.metrics import Metrics
from sayso.store import backlog
from sayso.store.backlog import Priority, Ticket
from sayso.store.database import Database
from sayso.store.errors import SaysoError, Unavailable
from sayso.store.nearest import VectorIndex
from sayso.store.tables import Table, Txn
from sayso.store.vectors import Vector

T = TypeVar("T")

logger = logging.getLogger("sayso")

MAX_RETRY_S = 30.0
MAX_RESTING = 256  # With this many cells failing, the model is down, and no more are tried until these come round.
SEARCH_PATIENCE_S = 2.0
ALWAYS_AWAITED = 256
MAX_COUNTED = 2048
# A quick embedder is given more cells at once, up to these, so that its commits do not hold it back.
EMBED_S, MAX_EMBED_BATCH = 0.05, 1024
GATHER_S = 0.05  # While nobody waits for them, a stream of writes has its vectors committed this often, not one by one.
_STAGES = {Table.UNEMBEDDED: "embedder", Table.UNCHECKED: "classifier"}


@dataclass
class _Failure:
    count: int
    retry_at: float
    cause: str
    successes: int  # Of the model, when it first failed on this cell.
    alone: bool  # It has failed again since the model worked on another, so the fault is with the cell.


class Checker:
    def __init__(
        self,
        loaded: Models,
        replica: Replica,
        database: Database,
        committer: Committer,
        metrics: Metrics,
        round_trip_s: Callable[[], float],
    ) -> None:
        self.models = loaded
        self.index = VectorIndex()
        self.queues = backlog.QUEUES[: bool(loaded.embedder) + bool(loaded.detector)]
        self.waiters = Waiters(database, committer)
        self._database = database
        self._committer = committer
        self._metrics = metrics
        self._replica = replica
        self._round_trip_s = round_trip_s
        self._rng = Random()
        self._embed_batch, self._embed_cell_s = checking.EMBED_BATCH, 0.0
        self._awaited = trio.Event()
        self._checking: set[Ticket] = set()
        self._failures: dict[Table, dict[Ticket, _Failure]] = {queue: {} for queue in backlog.QUEUES}
        self._successes: Counter[Table] = Counter()
        self._threads = trio.CapacityLimiter(math.inf)  # The number of workers is the limit.
        self._query_threads = trio.CapacityLimiter(4)
        self._thinking_threads = trio.CapacityLimiter(4)

    def backlog(self, txn: Txn) -> int:
        """A queue whose model is switched off keeps its cells for the day it is switched on, and is not counted."""
        return backlog.size(txn, self.queues)

    def problems(self, txn: Txn) -> list[str]:
        problems = []
        for queue, failures in self._failures.items():
            if causes := [failure.cause for ticket, failure in list(failures.items()) if txn.get(queue, ticket.key)]:
                problems.append(f"the {_STAGES[queue]} failed on {len(causes)} cell(s), and will retry: {causes[-1]}")
        return problems

    async def caught_up(self) -> None:
        """Wait for the work that is in the backlog now, but not for a cell that a working model always fails on."""

        def done(txn: Txn) -> bool:
            hopeless = {
                ticket for queue in self.queues for ticket, failure in self._failures[queue].items() if failure.alone
            }
            return backlog.cleared(txn, self.queues, horizon, but_for=hopeless)

        with self._database.read() as txn:
            horizon = backlog.horizon(txn)
        await self._until(done)

    async def checked(self, position: bytes) -> None:
        if self.models.detector:
            await self._until(lambda txn: not backlog.awaits_check(txn, position))

    async def embed_query(self, query: str) -> Vector | None:
        """Own writes get a moment to be embedded first. Without a working embedder, search falls back on keywords."""
        if self.models.embedder is None:
            return None
        await self._own_writes_embedded()
        embed = partial(models.embed, self.models.embedder, [query], self.index.width)
        with trio.move_on_after(5 * SEARCH_PATIENCE_S):
            try:
                vector: Vector = (await models.in_thread(embed, self._query_threads, grace_s=0.1))[0]
            except Exception:
                self._metrics.model_failures.labels("embedder").inc()
            else:
                return vector
        return None

    async def think(self, call: Callable[[], T]) -> T:
        """For a caller who waits, so it does not queue behind the backlog."""
        return await models.in_thread(call, self._thinking_threads)

    async def run(self, concurrent_checks: int) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self.waiters.run)
            if self.models.embedder:
                nursery.start_soon(self._embed_for_ever, self.models.embedder)
            if self.models.detector:
                for _ in range(concurrent_checks):
                    nursery.start_soon(self._check_for_ever, self.models.detector, nursery)

    async def _own_writes_embedded(self) -> None:
        """Behind an import the wait would be in vain, and keywords find those cells meanwhile."""
        with self._database.read() as txn:
            if not txn.count(Table.UNEMBEDDED) or self._failures[Table.UNEMBEDDED]:
                return
            ahead = backlog.count_up_to(txn, Table.UNEMBEDDED, Priority.OWN, most=MAX_COUNTED)
            own = backlog.horizon(txn, [Priority.OWN])
        if ahead <= ALWAYS_AWAITED or ahead * self._embed_cell_s <= SEARCH_PATIENCE_S:
            with trio.move_on_after(SEARCH_PATIENCE_S):
                await self._until(lambda txn: backlog.cleared(txn, [Table.UNEMBEDDED], own))

    async def _until(self, holds: Callable[[Txn], bool]) -> None:
        self._awaited.set()
        await self.waiters.until(holds)

    async def _embed_for_ever(self, embedder: Embedder) -> None:
        while True:
            most = self._embed_batch
            tickets = await self._next(Table.UNEMBEDDED, most)
            if len(tickets) == 1 or not await self._embed(embedder, tickets):
                for ticket in tickets:  # One at a time, to find which of them the embedder fails on.
                    await self._embed(embedder, [ticket])
            if len(tickets) < most:
                with trio.move_on_after(GATHER_S):
                    await self._awaited.wait()
                self._awaited = trio.Event()

    async def _embed(self, embedder: Embedder, tickets: list[Ticket]) -> bool:
        with self._database.read() as txn:
            texts = checking.texts_to_embed(txn, tickets)
        try:
            if damaged := [ticket for ticket in tickets if ticket not in texts]:
                await self._committer.commit(partial(checking.pass_over, tickets=damaged))
            if texts:
                embed = partial(checking.embed, embedder, texts, self.index.width)
                started = time.perf_counter()
                embedded = await models.in_thread(partial(models.yielding, embed), self._threads)
                self._size_the_next_batch(len(texts), time.perf_counter() - started)
                await self._committer.commit(partial(checking.save_vectors, embedded=embedded))
        except Exception as error:
            if len(tickets) == 1:
                self._failed(Table.UNEMBEDDED, tickets[0], error)
            return False
        self._successes[Table.UNEMBEDDED] += 1
        return True

    def _size_the_next_batch(self, cells: int, spent_s: float) -> None:
        if cells >= checking.EMBED_BATCH:  # One slow call on a few cells says little.
            self._embed_cell_s = spent_s / cells
        if spent_s > EMBED_S:
            self._embed_batch = max(checking.EMBED_BATCH, int(cells * EMBED_S / spent_s))
        elif cells == self._embed_batch and spent_s < EMBED_S / 2:
            self._embed_batch = min(2 * cells, MAX_EMBED_BATCH)

    async def _check_for_ever(self, detector: Detector, nursery: trio.Nursery) -> None:
        while True:
            (ticket,) = await self._next(Table.UNCHECKED, 1)
            self._checking.add(ticket)
            try:
                check = await self._check(detector, ticket)
            except Exception as error:
                self._failed(Table.UNCHECKED, ticket, error)
                self._checking.remove(ticket)
                continue
            with self._database.read() as txn:
                hold_s = checking.hold_s(txn, self._replica.signer.node, ticket, check, self._round_trip_s, self._rng)
            if hold_s and len(self._checking) < checking.MAX_HELD:
                nursery.start_soon(self._record, detector, ticket, check, hold_s)
            else:
                await self._record(detector, ticket, check, 0)

    async def _record(self, detector: Detector, ticket: Ticket, check: Check | None, hold_s: float) -> None:
        await trio.sleep(hold_s)
        try:
            await self._committer.commit(partial(checking.record, ticket=ticket, check=check, detector=detector.name))
        except Unavailable as error:
            self._failed(Table.UNCHECKED, ticket, error)
        self._checking.remove(ticket)

    async def _check(self, detector: Detector, ticket: Ticket) -> Check | None:
        def gather() -> checking.Case | None:
            with self._database.read() as txn:
                node, now_us = self._replica.signer.node, self._replica.wall_us()
                return checking.gather(txn, self.index, node, ticket, detector.neighbours, now_us)

        started = time.perf_counter()
        case = await trio.to_thread.run_sync(gather, limiter=self._threads)
        if case is None:
            return None
        examine = partial(checking.examine, self.models, case)
        check = await models.in_thread(partial(models.yielding, examine), self._threads)
        self._successes[Table.UNCHECKED] += bool(check and check.considered)
        if check is None or case.reported:
            return check
        self._metrics.check_seconds.observe(time.perf_counter() - started)
        self._metrics.candidates.inc(check.considered)
        for finding in check.findings:
            self._metrics.detections.labels(finding.stance, detector.name).inc()
        return check

    async def _next(self, queue: Table, most: int) -> list[Ticket]:
        failures = self._failures[queue]
        while True:
            committed, now = self._committer.next_commit(), trio.current_time()
            with self._database.read() as txn:
                self.index.catch_up(txn)  # This transaction may see a commit that has not yet been announced.
                for done in [ticket for ticket in failures if txn.get(queue, ticket.key) is None]:
                    del failures[done]
                busy = self._checking | {ticket for ticket, failure in failures.items() if failure.retry_at > now}
                waiting = failures if len(failures) >= MAX_RESTING else backlog.tickets(txn, queue)
                tickets = list(islice((ticket for ticket in waiting if ticket not in busy), most))
            if tickets:
                return tickets
            retries = (failure.retry_at for failure in failures.values() if failure.retry_at > now)
            with trio.move_on_at(min(retries, default=math.inf)):
                await committed.wait()

    def _failed(self, queue: Table, ticket: Ticket, error: Exception) -> None:
        failures = self._failures[queue]
        cause = str(error) if isinstance(error, SaysoError) else f"{type(error).__name__}: {error}"[:300]
        if not failures:
            # The message of a user's own model may quote the cell, so it goes to `status` and not to the log.
            logger.warning(
                "the %s failed (%s), and will retry: see `sayso status`", _STAGES[queue], type(error).__name__
            )
        successes = self._successes[queue]
        failure = failures.setdefault(ticket, _Failure(0, 0, cause, successes, alone=False))
        failure.count, failure.cause, failure.alone = failure.count + 1, cause, successes > failure.successes
        failure.retry_at = trio.current_time() + min(0.1 * 2 ** min(failure.count, 10), MAX_RETRY_S)
        self._committer.wake()  # Those who wait on the backlog may all be asleep.
        self._metrics.model_failures.labels(_STAGES[queue]).inc()
