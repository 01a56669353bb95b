"""Works through the backlog, off the write path: embeds each cell, and then has the detector check it."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from sayso.detect.detector import DOUBT_MARGIN, Check, Detector
from sayso.detect.model_set import embed
from sayso.detect.protocols import Embedder, Stance
from sayso.node.core.context import Context
from sayso.node.core.driver import Event, Lane
from sayso.node.core.peers import Peers
from sayso.node.core.scheduler import Scheduler
from sayso.node.core.sharing import Sharing
from sayso.node.core.tasks import SharedTask, Task
from sayso.node.memory import checking, embedding, receipts
from sayso.node.memory.replica import Change
from sayso.store import backlog, kinds
from sayso.store.backlog import TO_CHECK, TO_EMBED, Priority, Ticket
from sayso.store.diff import id_at
from sayso.store.tables import Txn
from sayso.store.vectors import Vector

EMBED_BATCH = 16  # Higher embeds an import a little faster, and makes a new write wait longer for its turn.
# A quick embedder is given more cells at once, up to these, so that its commits do not hold it back.
EMBED_S, MAX_EMBED_BATCH = 0.05, 1024
BUSY_CELLS, MAX_GATHERS = 8, 5  # After more cells than this, the next wait is longer, by up to so many times.
GATHER_S = 0.05  # While nobody waits for them, a stream of writes has its vectors committed this often, not one by one.
# With no more cells to embed, they go in the order of writing and not by lanes, so that each meets all earlier ones.
FEW_TO_EMBED, FEW_TO_EMBED_S = 256, 1.0
SEARCH_PATIENCE_S = 2.0  # For the node's own writes to be embedded.
ALWAYS_AWAITED = 256  # A search waits for so many of those, however slow the embedder.
MAX_COUNTED = 2048
QUERY_PATIENCE_S = 10.0


class Checker:
    def __init__(self, context: Context, peers: Peers) -> None:
        self._context = context
        self._driver, self._store, self._models = context.driver, context.store, context.models
        self._peers = peers
        self._embedding = Scheduler(context, TO_EMBED, "embedder")
        if self._models.detector:
            self._checking = Scheduler(context, TO_CHECK, "classifier")
        else:  # Its own cells are left to peers.
            self._checking = Scheduler(context, TO_CHECK if self._models.embedder else TO_EMBED, "peer", Priority.OWN)
        # A queue whose model is switched off keeps its cells for the day it is switched on, and is not counted.
        self._stages = (self._embedding, self._checking)[: bool(self._models.embedder) + bool(self._models.detector)]
        self.sharing = Sharing(context, peers, self._checking)
        self._embed_batch, self._embed_cell_s = EMBED_BATCH, 0.0
        self._awaited = Event()

    def start(self, concurrent_checks: int) -> None:
        self.sharing.start(concurrent_checks)
        if self._models.embedder:
            self._driver.start(partial(self._embed_for_ever, self._models.embedder))
        if self._models.detector:
            for _ in range(concurrent_checks):
                self._driver.start(partial(self._check_for_ever, self._models.detector))

    def backlog(self, txn: Txn) -> int:
        return backlog.size(txn, [stage.queue for stage in self._stages])

    def problems(self, txn: Txn) -> list[str]:
        return list(filter(None, (stage.problem(txn) for stage in self._stages)))

    def is_left_to_peers(self) -> bool:
        """Whether this node has no classifier, and a peer that has one."""
        return self._models.detector is None and self.sharing.has_help()

    async def caught_up(self, timeout_s: float = math.inf) -> bool:
        """Returns whether the work that is in the backlog now was done in time."""

        def is_done(txn: Txn) -> bool:
            is_past = all(stage.is_past(txn, horizon) for stage in self._stages)
            return is_past and (not self.is_left_to_peers() or backlog.cleared(txn, backlog.QUEUES, own))

        with self._store.read() as txn:
            horizon, own = backlog.horizon(txn), backlog.horizon(txn, [Priority.OWN])
        with self.sharing.hurried():
            return await self._until(is_done, timeout_s)

    async def checked(self, position: bytes, timeout_s: float) -> None:
        def is_done(txn: Txn) -> bool:
            return not (backlog.awaits_check(txn, position) and (self._models.detector or self.is_left_to_peers()))

        deadline, membership = self._driver.now() + timeout_s, self._peers.gossip.mesh.membership
        while not (self._models.detector or self.is_left_to_peers()) and membership.first_dials_pending():
            if self._driver.now() >= deadline:
                return
            await self._driver.wait(None, GATHER_S)
        await self._until(is_done, deadline - self._driver.now())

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
            tickets = await self._next_to_embed(most)
            if len(tickets) == 1 or not await self._embed(embedder, tickets):
                for ticket in tickets:  # One at a time, to find which of them the embedder fails on.
                    await self._embed(embedder, [ticket])
            if len(tickets) < most:
                await self._driver.wait(self._awaited, GATHER_S * min(max(1, len(tickets) / BUSY_CELLS), MAX_GATHERS))
                self._awaited = Event()

    async def _next_to_embed(self, most: int) -> list[Ticket]:
        while True:
            committed = self._context.waiters.next_commit
            with self._store.read() as txn:
                waiting = backlog.size(txn, [TO_EMBED])
                few = waiting <= FEW_TO_EMBED and waiting * self._embed_cell_s <= FEW_TO_EMBED_S
                tickets = self._embedding.ready(txn, FEW_TO_EMBED if few else most)
            if tickets:
                return sorted(tickets, key=_in_order_of_writing)[:most]
            await self._driver.wait(committed, self._embedding.next_retry_at - self._driver.now())

    async def _embed(self, embedder: Embedder, tickets: list[Ticket]) -> bool:
        with self._store.read() as txn:
            texts = embedding.texts_to_embed(txn, tickets)
        try:
            if damaged := [ticket for ticket in tickets if ticket not in texts]:
                await self._context.keep(partial(embedding.drop_damaged, tickets=damaged))
            if texts:
                started, width = self._driver.now(), self._context.index.width
                embedded = await self._driver.run(Lane.EMBED, partial(embedding.embed, embedder, texts, width))
                self._size_the_next_batch(len(texts), self._driver.now() - started)
                await self._context.keep(partial(embedding.save_vectors, embedded=embedded))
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
        while True:
            task, started = await self.sharing.next_task(), self._driver.now()
            try:
                self._context.catch_up_the_index()
                case, pairs = await self._driver.run(Lane.PREPARE, partial(self._gather, detector, task))
                check = (
                    await self._driver.run(Lane.CHECK, partial(checking.examine, self._models, case)) if case else None
                )
            except Exception as error:
                self._checking.failed(task.ticket, error)
                self.sharing.give_up(task)
                continue
            if case and check:
                self._count(detector, case, check, self._driver.now() - started)
            whole = self.sharing.ends_its_ticket(task)
            is_news = await self._context.keep(partial(_record, detector, task, check, whole))
            if check and isinstance(task, SharedTask):
                await self.sharing.doubt(self._belied(detector, task, check, is_news=is_news))
            self.sharing.finish(task, pairs if check and not check.unreadable else [])

    def _gather(self, detector: Detector, task: Task) -> tuple[checking.Case | None, list[tuple[bytes, bytes]]]:
        """The case, and the names of its pairs for receipts."""
        with self._store.read() as txn:
            case = self._context.gather(txn, task.ticket)
            if case is None or not (isinstance(task, SharedTask) or self.sharing.team.linked):
                return case, []
            by_later = receipts.pairs(txn, detector, task.ticket, case)
        every = {(later, other): each for later, others in by_later.items() for other, each in others.items()}
        left = {pair: each for pair, each in every.items() if task.is_left(*pair)}
        read = [pair for pair, each in left.items() if detector.can_read(each.note.text)]
        return case if left == every else replace(case, neighbours=list(left.values())) if left else None, read

    def _count(self, detector: Detector, case: checking.Case, check: Check, spent_s: float) -> None:
        metrics = self._context.metrics
        metrics.candidates.inc(check.considered)
        if check.considered:
            self._checking.succeeded()
        if not case.reported:
            self._peers.checked += 1
            metrics.check_seconds.observe(spent_s)
            for finding in check.findings:
                metrics.detections.labels(finding.stance, detector.name).inc()

    def _belied(self, detector: Detector, task: SharedTask, check: Check, *, is_news: bool) -> list[bytes]:
        """The peers whose word this check contradicts, by more than scores differ between CPUs."""
        place, firm = task.request.place, min(detector.threshold + DOUBT_MARGIN, (1 + detector.threshold) / 2)
        found = [each for each in check.findings if each.stance is Stance.CONTRADICTS and each.confidence >= firm]
        if not receipts.is_a_dispute(place):
            missed = {task.ticket.subject, *(each.neighbour.id for each in found if is_news and not each.skippable)}
            others = (other for other in task.request.others if {id_at(place), id_at(other)} <= missed)
            return [peer for other in others for peer in task.answerable_for(other)]
        with self._store.read() as txn:
            if check.contradiction is None:
                return [*receipts.voters(txn, place, detector.name, contradicts=True), *task.answerable_for(place)]
            return receipts.voters(txn, place, detector.name, contradicts=False) if found else []


def _in_order_of_writing(ticket: Ticket) -> tuple[int, bytes]:
    return Priority.OWN if ticket.priority is Priority.RECEIVED else ticket.priority, ticket.place


def _record(detector: Detector, task: Task, check: Check | None, whole: bool, change: Change) -> bool:
    """Returns whether it reported a contradiction that no other node had."""
    checking.record(change, task.ticket, check, detector.name, whole=whole)
    return any(isinstance(header.payload, kinds.Contradiction) for header in change.written)
