"""Works through the backlog, off the write path: embeds each cell, and then has the detector check it."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from sayso.detect.detector import Check, Detector
from sayso.detect.model_set import embed
from sayso.detect.protocols import Embedder
from sayso.node.core.context import Context
from sayso.node.core.driver import Event, Lane
from sayso.node.core.scheduler import Scheduler
from sayso.node.memory import checking, embedding
from sayso.node.memory.replica import Change
from sayso.store import backlog
from sayso.store.backlog import TO_CHECK, TO_EMBED, Priority, Ticket
from sayso.store.errors import Unavailable
from sayso.store.tables import Txn
from sayso.store.vectors import Vector

EMBED_BATCH = 16  # Higher embeds an import a little faster, and makes a new write wait longer for its turn.
# A quick embedder is given more cells at once, up to these, so that its commits do not hold it back.
EMBED_S, MAX_EMBED_BATCH = 0.05, 1024
BUSY_CELLS, MAX_GATHERS = 8, 5  # After more cells than this, the next wait is longer, by up to so many times.
GATHER_S = 0.05  # While nobody waits for them, a stream of writes has its vectors committed this often, not one by one.
MAX_HELD = 256  # Findings that wait in case a peer reports them first. Past this they are recorded at once.
SEARCH_PATIENCE_S = 2.0  # For the node's own writes to be embedded.
ALWAYS_AWAITED = 256  # A search waits for so many of those, however slow the embedder.
MAX_COUNTED = 2048
QUERY_PATIENCE_S = 10.0


class Checker:
    def __init__(self, context: Context, round_trip_s: Callable[[], float]) -> None:
        self._context = context
        self._driver, self._store, self._models = context.driver, context.store, context.models
        self._round_trip_s = round_trip_s
        self._embedding = Scheduler(context, TO_EMBED, "embedder")
        self._checking = Scheduler(context, TO_CHECK, "classifier")
        # A queue whose model is switched off keeps its cells for the day it is switched on, and is not counted.
        self._stages = (self._embedding, self._checking)[: bool(self._models.embedder) + bool(self._models.detector)]
        self._embed_batch, self._embed_cell_s = EMBED_BATCH, 0.0
        self._awaited = Event()

    def start(self, concurrent_checks: int) -> None:
        if self._models.embedder:
            self._driver.start(partial(self._embed_for_ever, self._models.embedder))
        if self._models.detector:
            for _ in range(concurrent_checks):
                self._driver.start(partial(self._check_for_ever, self._models.detector))

    def backlog(self, txn: Txn) -> int:
        return backlog.size(txn, [stage.queue for stage in self._stages])

    def problems(self, txn: Txn) -> list[str]:
        return list(filter(None, (stage.problem(txn) for stage in self._stages)))

    async def caught_up(self, timeout_s: float = math.inf) -> bool:
        """Returns whether the work that is in the backlog now was done in time."""
        with self._store.read() as txn:
            horizon = backlog.horizon(txn)
        return await self._until(lambda txn: all(stage.is_past(txn, horizon) for stage in self._stages), timeout_s)

    async def checked(self, position: bytes, timeout_s: float) -> None:
        if self._models.detector:
            await self._until(lambda txn: not backlog.awaits_check(txn, position), timeout_s)

    async def embed_query(self, query: str) -> Vector | None:
        """Own writes get a moment to be embedded first. Without a working embedder, search falls back on keywords."""
        if self._models.embedder is None:
            return None
        await self._own_writes_embedded()
        self._context.catch_up_the_index()
        call = partial(embed, self._models.embedder, [query], self._context.index.width)
        try:
            vector: Vector = (await self._driver.run(Lane.QUERY, call, QUERY_PATIENCE_S))[0]
        except Exception:
            self._context.metrics.model_failures.labels("embedder").inc()
            return None
        return vector

    async def _own_writes_embedded(self) -> None:
        """Behind an import the wait would be in vain, and keywords find those cells meanwhile."""
        with self._store.read() as txn:
            if not backlog.size(txn, [TO_EMBED]) or self._embedding.failures or self._context.commits.problem:
                return
            ahead = backlog.count_up_to(txn, TO_EMBED, Priority.OWN, most=MAX_COUNTED)
            own = backlog.horizon(txn, [Priority.OWN])
        if ahead <= ALWAYS_AWAITED or ahead * self._embed_cell_s <= SEARCH_PATIENCE_S:
            await self._until(lambda txn: backlog.cleared(txn, [TO_EMBED], own), SEARCH_PATIENCE_S)

    async def _until(self, holds: Callable[[Txn], bool], timeout_s: float) -> bool:
        self._awaited.set()
        return await self._context.waiters.until(holds, timeout_s)

    async def _embed_for_ever(self, embedder: Embedder) -> None:
        while True:
            most = self._embed_batch
            tickets = await self._embedding.take(most)
            if len(tickets) == 1 or not await self._embed(embedder, tickets):
                for ticket in tickets:  # One at a time, to find which of them the embedder fails on.
                    await self._embed(embedder, [ticket])
            self._embedding.taken.clear()
            if len(tickets) < most:
                await self._driver.wait(self._awaited, GATHER_S * min(max(1, len(tickets) / BUSY_CELLS), MAX_GATHERS))
                self._awaited = Event()

    async def _embed(self, embedder: Embedder, tickets: list[Ticket]) -> bool:
        with self._store.read() as txn:
            texts = embedding.texts_to_embed(txn, tickets)
        try:
            if damaged := [ticket for ticket in tickets if ticket not in texts]:
                await self._commit(partial(embedding.drop_damaged, tickets=damaged))
            if texts:
                started, width = self._driver.now(), self._context.index.width
                embedded = await self._driver.run(Lane.EMBED, partial(embedding.embed, embedder, texts, width))
                self._size_the_next_batch(len(texts), self._driver.now() - started)
                await self._commit(partial(embedding.save_vectors, embedded=embedded))
        except Exception as error:
            if len(tickets) == 1:
                self._embedding.failed(tickets[0], error)
            return False
        self._embedding.succeeded()
        return True

    def _size_the_next_batch(self, cells: int, spent_s: float) -> None:
        if cells >= EMBED_BATCH:  # One slow call on a few cells says little.
            self._embed_cell_s = spent_s / cells
        if spent_s > EMBED_S:
            self._embed_batch = max(EMBED_BATCH, int(cells * EMBED_S / spent_s))
        elif cells == self._embed_batch and spent_s < EMBED_S / 2:
            self._embed_batch = min(2 * cells, MAX_EMBED_BATCH)

    async def _check_for_ever(self, detector: Detector) -> None:
        node, taken = self._context.replica.signer.node, self._checking.taken
        while True:
            (ticket,) = await self._checking.take(1)
            try:
                check = await self._check(detector, ticket)
            except Exception as error:
                taken.remove(ticket)
                self._checking.failed(ticket, error)
                continue
            with self._store.read() as txn:
                hold_s = checking.hold_s(txn, node, ticket, check, self._round_trip_s, self._context.rng)
            if hold_s and len(taken) < MAX_HELD:
                self._driver.start(partial(self._record, detector, ticket, check, hold_s))
            else:
                await self._record(detector, ticket, check)

    async def _check(self, detector: Detector, ticket: Ticket) -> Check | None:
        replica, index, metrics = self._context.replica, self._context.index, self._context.metrics

        def gather() -> checking.Case | None:
            with self._store.read() as txn:
                return checking.gather(txn, index, replica.signer.node, ticket, detector.neighbours, replica.wall_us())

        started = self._driver.now()
        self._context.catch_up_the_index()
        case = await self._driver.run(Lane.PREPARE, gather)
        if case is None:
            return None
        check = await self._driver.run(Lane.CHECK, partial(checking.examine, self._models, case))
        if check and check.considered:
            self._checking.succeeded()
        if check and not case.reported:
            metrics.check_seconds.observe(self._driver.now() - started)
            metrics.candidates.inc(check.considered)
            for finding in check.findings:
                metrics.detections.labels(finding.stance, detector.name).inc()
        return check

    async def _record(self, detector: Detector, ticket: Ticket, check: Check | None, hold_s: float = 0.0) -> None:
        if hold_s:
            await self._driver.wait(None, hold_s)
        await self._commit(partial(checking.record, ticket=ticket, check=check, detector=detector.name))
        self._checking.taken.remove(ticket)

    async def _commit(self, work: Callable[[Change], None]) -> None:
        """On a full disk, keep the model's result until there is room. The model has not failed, and need not rerun."""
        commits = self._context.commits
        while True:
            with suppress(Unavailable):
                return await commits.commit(work)
            await self._context.waiters.until(lambda _: not commits.problem)
