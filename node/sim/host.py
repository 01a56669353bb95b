"""One simulated machine. It drives the production protocol and store from events, as runtime.py does from trio."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from random import Random
from typing import Any, cast

from sayso.gossip.diffset import DiffSet
from sayso.gossip.effects import Batch, Step
from sayso.gossip.outbox import Outbox
from sayso.gossip.protocol import Gossip
from sayso.gossip.settings import GossipSettings
from sayso.gossip.wire import Contact
from sayso.node.memory.group_commit import MAX_GROUP, GroupWriter, Job
from sayso.node.memory.replica import Change, Replica
from sayso.node.sim.loop import Loop
from sayso.node.sim.scenario import Machine
from sayso.node.sim.scripted import Shared
from sayso.node.sim.watch import Watch
from sayso.node.sim.wires import End, Wires
from sayso.node.sim.worker import Worker
from sayso.store import backlog, intake, log
from sayso.store.diff import Diff
from sayso.store.errors import SaysoError
from sayso.store.keys import SigningKey
from sayso.store.memory import MemoryStore
from sayso.trust import rules

EPOCH_US = 1_800_000_000 * 10**6


@dataclass(frozen=True)
class Surroundings:
    """What all the machines of one simulation share."""

    loop: Loop
    wires: Wires
    watch: Watch
    gossip: GossipSettings
    machine: Machine
    detector: Shared | None
    admin_public: bytes
    verify: Callable[[Diff], None]


class Host:
    """What lasts across a crash: the keys, the disk, and whatever is wrong with the machine."""

    def __init__(
        self,
        world: Surroundings,
        name: str,
        key: SigningKey,
        store: MemoryStore,
        rng: Random,
        address: str | None = None,
    ) -> None:
        self.world = world
        self.name = name
        self.key = key
        self.store = store
        self.rng = rng
        self.address = address or f"{name}:7470"
        self.admin: SigningKey | None = None
        self.seeds: tuple[Contact, ...] = ()
        self.remembered: tuple[Contact, ...] = ()
        self.process: Process | None = None
        self.powered = True
        self.uplink_free_at = 0.0
        self.skew_s = 0.0
        self.read_delay_s = 0.0
        self.outbox: type[Outbox] = Outbox
        self.tamper: Callable[[bytes, list[bytes]], list[bytes]] | None = None
        world.wires.endpoints[self.address] = self

    @property
    def contact(self) -> Contact:
        return Contact(self.key.public, (self.address,))

    def start(self) -> None:
        if self.process is None:
            self.powered, self.process = True, Process(self)
            self.process.carry_out(self.process.gossip.on_timer(self.world.loop.now))

    def stop(self, *, power_cut: bool = False) -> None:
        if self.process:
            process, self.process, self.powered = self.process, None, not power_cut
            for end in process.ends.values():
                end.open, end.vanished = end.open and not power_cut, power_cut
                self.world.wires.close(end)

    def answers_as(self, key: bytes) -> bool:
        return self.process is not None and key == self.key.public

    def on_connected(self, end: End, dialled: str | None) -> None:
        assert self.process is not None
        peer, process = cast("Host", end.far.owner), self.process
        process.ends[end.link] = end
        now = self.world.loop.now
        process.carry_out(process.gossip.on_connected(end.link, peer.key.public, peer.name, "", dialled, now))

    def on_readable(self, end: End) -> None:
        assert self.process is not None
        self.process.read_frames(end)

    # What gossip reads.

    def read(self, diff_id: bytes) -> list[bytes]:
        encoded = intake.for_a_peer(self.store, self.world.admin_public, diff_id)
        return self.tamper(diff_id, encoded) if self.tamper else encoded

    def wall_us(self) -> int:
        return EPOCH_US + int((self.world.loop.now + self.skew_s) * 1e6)

    def backlog(self) -> int:
        return backlog.size(self.store) if self.world.detector else 0

    def has_admitted(self, key: bytes) -> bool:
        return intake.has_admitted(self.store, key)


class Process:
    """What a crash loses."""

    def __init__(self, host: Host) -> None:
        self.host = host
        world, rng = host.world, host.rng
        self._loop, self._wires = world.loop, world.wires
        self.replica = Replica(
            host.name, host.key, world.admin_public, host.admin, host.wall_us, rng.randbytes, world.verify
        )
        self.replica.resume(host.store)
        held = DiffSet(log.positions(host.store))
        self.gossip = Gossip(host.contact, world.gossip, held, host, (*host.remembered, *host.seeds), rng)
        self.gossip.outbox = host.outbox(self.gossip.mesh, held, host)
        self.gossip.mesh.membership.bar(rules.removed(host.store))
        self.ends: dict[int, End] = {}
        self.worker = Worker(self, world.detector, world.machine.check_s)
        self._writer = GroupWriter(host.store, self.replica)
        self._jobs: list[tuple[Job, Callable[[Job], object]]] = []
        self._committing = False
        self._timer_at = math.inf
        self.after(0, self.worker.look)

    @property
    def alive(self) -> bool:
        return self.host.process is self

    @property
    def idle(self) -> bool:
        return not self._committing and self.worker.idle

    def after(self, delay_s: float, action: Callable[[], object]) -> None:
        self._loop.after(delay_s, self._if_alive, action)

    def commit(self, work: Callable[[Change], Any], then: Callable[[Job], object] = lambda job: None) -> None:
        self._jobs.append((Job(work), then))
        if not self._committing:
            self._committing = True
            self.after(0, self._commit_group)

    def carry_out(self, step: Step) -> None:
        for link, frame in step.send:
            self._wires.send(self.ends[link], frame)
        for link in step.close:
            self._wires.close(self.ends.pop(link))
        for contact in step.dial:
            self._wires.dial(self.host, contact, lambda: self.alive, partial(self._dial_failed, contact.key))
        if step.linked:
            self.host.remembered = self.gossip.mesh.worth_remembering(self.host.remembered)
        if self.gossip.wake_at < self._timer_at:
            self._timer_at = self.gossip.wake_at
            self._loop.at(self._timer_at, self._on_timer, self._timer_at)
        self.host.world.watch.on_step(self.host.address, self.gossip, step)

    def read_frames(self, end: End) -> None:
        while end.open and end.reading and end.inbox:
            data = end.inbox.popleft()
            if data is None:
                self.carry_out(self.gossip.on_closed(end.link, "connection closed", self._loop.now))
                return
            step = self.gossip.on_frame(end.link, data, self._loop.now)
            self.carry_out(step)
            if step.save:
                end.reading = False
                self.commit(partial(Change.receive, diffs=step.save.diffs), partial(self._saved, end, step.save))
            elif self.host.read_delay_s:
                end.reading = False
                self.after(self.host.read_delay_s, partial(self._resume, end))

    def _saved(self, end: End, batch: Batch, job: Job) -> None:
        stored = [] if job.error else job.result
        self.carry_out(self.gossip.on_saved(batch, stored, self._loop.now))
        if self.host.read_delay_s or end.inbox:
            self.after(self.host.read_delay_s, partial(self._resume, end))
        else:
            end.reading = True

    def _resume(self, end: End) -> None:
        end.reading = True
        self.read_frames(end)

    def _commit_group(self) -> None:
        """The work is on disk at once and announced later, so a crash can fall before either, or between them."""
        group, self._jobs = self._jobs[:MAX_GROUP], self._jobs[MAX_GROUP:]
        changes = self._writer.commit([job for job, _ in group])
        for job, _ in group:
            if job.error and not isinstance(job.error, SaysoError):
                raise job.error
        machine = self.host.world.machine
        diffs = sum(len(change.written) + len(change.received) for change in changes)
        self.after(machine.commit_s + diffs * machine.per_diff_s, partial(self._announce, group, changes))

    def _announce(self, group: list[tuple[Job, Callable[[Job], object]]], changes: list[Change]) -> None:
        now = self._loop.now
        self.host.world.watch.on_commit(changes)
        if written := [header for change in changes for header in change.written]:
            self.carry_out(self.gossip.on_written(written, now))
        if any(change.may_bar_a_node for change in changes):
            self.carry_out(self.gossip.bar(rules.removed(self.host.store), now))
        for job, then in group:
            then(job)
        self.worker.on_commit(changes)
        self._committing = bool(self._jobs)
        if self._committing:
            self.after(0, self._commit_group)

    def _dial_failed(self, key: bytes, problem: str) -> None:
        if self.alive:
            self.carry_out(self.gossip.on_dial_failed(key, problem, self._loop.now))

    def _on_timer(self, set_for: float) -> None:
        if self.alive and set_for == self._timer_at:
            self._timer_at = math.inf
            self.carry_out(self.gossip.on_timer(self._loop.now))

    def _if_alive(self, action: Callable[[], object]) -> None:
        if self.alive:
            action()
