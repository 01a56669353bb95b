"""A simulated node's work on its backlog and its promotions, as checker.py and promoter.py do it under trio."""

from functools import partial
from itertools import islice
from typing import TYPE_CHECKING

from sayso.detect.detector import Check
from sayso.node.background import promoter
from sayso.node.memory import checking
from sayso.node.memory.group_commit import Job
from sayso.node.memory.replica import Change
from sayso.node.sim.scripted import Shared
from sayso.store import backlog
from sayso.store.backlog import Ticket
from sayso.store.nearest import VectorIndex
from sayso.store.tables import Table

if TYPE_CHECKING:
    from sayso.node.sim.host import Process

RETRY_S = 1.0
GATE_S = 0.002  # To ask the gate about one much-disputed cell.


class Worker:
    def __init__(self, process: "Process", detector: Shared | None, check_s: float) -> None:
        self.index = VectorIndex()
        self._process = process
        self._store = process.host.store
        self._detector = detector
        self._check_s = check_s
        self._embedding = self._checking = self._promoting = False
        self._unrecorded: set[Ticket] = set()

    @property
    def idle(self) -> bool:
        return not (self._promoting or self._process.host.backlog())

    def has_done(self, horizon: list[bytes]) -> bool:
        return self._detector is None or backlog.cleared(self._store, backlog.QUEUES, horizon)

    def on_commit(self, changes: list[Change]) -> None:
        if changes:
            self.look()

    def look(self) -> None:
        if self._detector:
            self.index.catch_up(self._store)
            self._embed(self._detector)
            self._check(self._detector)
        if not self._promoting and (eligible := self._store.count(Table.ELIGIBLE)):
            self._promoting = True
            self._process.after(promoter.pause_s(eligible * GATE_S), self._find_what_is_due)

    def _embed(self, detector: Shared) -> None:
        if self._embedding or not self._store.count(Table.UNEMBEDDED):
            return
        self._embedding = True
        tickets = islice(backlog.tickets(self._store, Table.UNEMBEDDED), checking.EMBED_BATCH)
        texts = checking.texts_to_embed(self._store, tickets)
        embedded = {ticket: checking.Embedded(detector.embed(text)) for ticket, text in texts.items()}
        self._process.commit(partial(checking.save_vectors, embedded=embedded), self._embedded)

    def _embedded(self, job: Job) -> None:
        self._embedding = False
        self._retry_if_failed(job)

    def _check(self, detector: Shared) -> None:
        if self._checking or self._store.count(Table.UNCHECKED) == 0:
            return
        waiting = (ticket for ticket in backlog.tickets(self._store, Table.UNCHECKED) if ticket not in self._unrecorded)
        if ticket := next(waiting, None):
            self._checking = True
            self._unrecorded.add(ticket)
            host = self._process.host
            case = checking.gather(self._store, self.index, host.name, ticket, detector.neighbours, host.wall_us())
            check = checking.examine(detector.models, case) if case else None
            self._process.after(self._check_s, partial(self._checked, detector, ticket, check))

    def _checked(self, detector: Shared, ticket: Ticket, check: Check | None) -> None:
        def recorded(job: Job) -> None:
            self._unrecorded.remove(ticket)
            self._retry_if_failed(job)

        process, host = self._process, self._process.host
        record = partial(checking.record, ticket=ticket, check=check, detector=detector.name)
        hold_s = checking.hold_s(self._store, host.name, ticket, check, process.gossip.mesh.round_trip_s, host.rng)
        process.after(
            hold_s if len(self._unrecorded) < checking.MAX_HELD else 0, partial(process.commit, record, recorded)
        )
        self._checking = False
        if not self._store.full:
            self.look()

    def _find_what_is_due(self) -> None:
        if due := promoter.due(self._store, self._process.replica):
            self._promote(due, backlog.horizon(self._store))
        else:
            self._promoting = False

    def _promote(self, due: list[bytes], horizon: list[bytes]) -> None:
        def promoted(job: Job) -> None:
            self._promoting = False
            self._retry_if_failed(job)

        if self.has_done(horizon):
            self._process.commit(partial(promoter.promote_all, cell_ids=due), promoted)
        else:
            self._process.after(promoter.pause_s(0), partial(self._promote, due, horizon))

    def _retry_if_failed(self, job: Job) -> None:
        if job.error:
            self._process.after(RETRY_S, self.look)
