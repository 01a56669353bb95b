"""The gossip protocol. Each method takes an event and the time, and returns what should happen.

It holds only positions of diffs that are committed, and sends only those. So a crash never forgets what we told a peer,
and a diff that failed verification is never taken for seen.
"""

from collections.abc import Iterable, Sequence
from random import Random

from sayso.gossip import energy, relay, sync, wire
from sayso.gossip.diffset import DiffSet
from sayso.gossip.effects import Arrival, Batch, Host, Step
from sayso.gossip.link import Link
from sayso.gossip.mesh import SHARED_CONTACTS, Mesh
from sayso.gossip.settings import GossipSettings
from sayso.gossip.wire import Contact, Frame, Summary
from sayso.store import codec
from sayso.store.codec import BadDiff, Drop
from sayso.store.diff import AnyHeader, id_at

PUSH_BYTES = 48 * 1024
UPKEEP_S = 0.25  # How often a node that lacks links, or whose links changed, acts on it.
QUEUE_FULL, BAD_FRAME = "queue_full", "bad_frame"


class Gossip:
    def __init__(
        self, own: Contact, settings: GossipSettings, held: DiffSet, host: Host, seeds: Iterable[Contact], rng: Random
    ) -> None:
        self.held = held
        self.mesh = Mesh(own, settings, seeds, rng)
        self._own_key = own.key
        self._settings = settings
        self._host = host
        self._rng = rng
        self._puller = sync.Puller(held)
        self._missing = relay.Missing()
        self._rates = relay.Rates(settings.relay_rate)
        self._unrelayed = False  # We hold diffs that our peers will get only by sync.
        self._heartbeat_at = self._upkeep_at = self._routine_sync_at = self._urged_at = 0.0
        self.wake_at = 0.0  # When to call `on_timer`. Any event may bring it forward.

    def on_connected(self, link: int, key: bytes, name: str, host: str, dialled: str | None, now: float) -> Step:
        step = Step()
        self.mesh.open(step, link, key, name, host, dialled, now)
        return self._finish(step, now)

    def on_dial_failed(self, key: bytes, problem: str, now: float) -> Step:
        self.mesh.membership.on_failed(key, problem, now, was_linked=False)
        self._keep_up_soon(now)
        return self._finish(Step(), now)

    def on_closed(self, link_id: int, reason: str, now: float) -> Step:
        step = Step()
        if link := self.mesh.links.get(link_id):
            self.mesh.drop(step, link, reason, now)
        return self._finish(step, now)

    def on_frame(self, link_id: int, data: bytes, now: float) -> Step:
        step = Step()
        link = self.mesh.links.get(link_id)
        if link is None:
            return step
        try:
            frame = wire.decode(data)
        except wire.BadFrame:
            step.dropped.append(BAD_FRAME)
            self.mesh.close(step, link, "bad frame", now)
            return self._finish(step, now)
        link.heard_at = now
        if frame.peers and self.mesh.on_peers(link, frame.peers):
            self._upkeep_at = min(self._upkeep_at, now)
        if frame.bye:
            self.mesh.drop(step, link, frame.bye, now)
        elif link.boot is not None:
            self._receive(step, link, frame, len(data), now)
        elif frame.hello:
            link.handled_bytes += len(data)
            self.mesh.on_hello(step, link, frame.hello, now)
        else:
            self.mesh.close(step, link, "no hello", now)
        return self._finish(step, now)

    def on_saved(self, batch: Batch, stored: Sequence[AnyHeader], now: float) -> Step:
        step, sender = Step(), batch.link
        for header in stored:
            self.held.add(header.position)
            have_it = self._missing.discard(header.position)
            claimed = batch.energies.get(header.id)
            sent_with = None if claimed is None else min(claimed, self._initial_energy(header))
            step.arrived.append(Arrival(header, sender.name, sent_with))
            within_rate = self._rates.allows(header, now) if sent_with is not None else True
            if not within_rate:
                step.over_rate.append(header.node)
            if sent_with is None or not within_rate:
                self._unrelayed = True
                continue
            left = energy.after_hop(sent_with)
            links = (link for link in self.mesh.peers.values() if link not in have_it)
            pushed, told = relay.choose(self._own_key, header, left, sender, links, self._rng)
            for link in pushed:
                self._push(step, link, header.position, left)
            for link in told:
                link.overflowed |= link.haves.add(header.position, left) > 0
        sender.saving -= 1
        sender.heard_at = now
        self._handled(batch, fruitful=bool(stored))
        return self._finish(step, now)

    def on_written(self, headers: Sequence[AnyHeader], now: float) -> Step:
        """This node has committed diffs of its own."""
        step = Step()
        for header in headers:
            self.held.add(header.position)
            initial = self._initial_energy(header)
            step.arrived.append(Arrival(header, None, initial))
            for link in self.mesh.peers.values():
                self._push(step, link, header.position, initial)
        return self._finish(step, now)

    def on_timer(self, now: float) -> Step:
        step = Step()
        if now >= self._heartbeat_at:
            self._heartbeat_at = now + self._settings.heartbeat_s * self._rng.uniform(0.8, 1.0)
            self._upkeep_at = now
            self.mesh.close_silent(step, now)
            for link in self.mesh.peers.values():
                link.owes_summary = True
        for link, position, left in self._missing.to_ask_for(now):
            link.wants.add(position, left)
        return self._finish(step, now)

    def bar(self, keys: frozenset[bytes], now: float) -> Step:
        """Have no links with these nodes, and links with any others."""
        step = Step()
        self.mesh.bar(step, keys, now)
        self._upkeep_at = now
        return self._finish(step, now)

    def compare(self, now: float) -> Step:
        """Have every peer say what it holds, and sync with us if we differ. `differing` reads the outcome."""
        self._urge(self.mesh.peers.values())
        return self._finish(Step(), now)

    def differing(self, since: float) -> list[Link]:
        """The peers that have not shown, after hearing from us at `since`, that they hold just what we hold."""
        fingerprint = self.held.fingerprint()
        return [link for link in self.mesh.peers.values() if link.fingerprint_since(since) != fingerprint]

    def _receive(self, step: Step, link: Link, frame: Frame, size: int, now: float) -> None:
        link.acked_bytes = min(max(link.acked_bytes, frame.ack), link.sent_bytes)
        link.their_question = frame.ask or link.their_question
        batch = Batch(link, size)
        for data, claimed in frame.push:
            if header := self._sift(step, batch, data):
                batch.energies[header.id] = claimed
        if frame.answer and self._puller.expects(link.id):
            batch.answered = frame.answer.ranges
            for data in frame.answer.diffs:
                self._sift(step, batch, data)
        for position, left in frame.have:
            if position in self.held:
                link.pushes.discard(position)
                link.haves.discard(position)
            else:
                self._missing.on_announced(position, left, link, now)
        for position, left in frame.want:
            if position in self.held:
                self._push(step, link, position, min(left, energy.ADMINISTRATIVE))
        if frame.summary:
            self._on_summary(link, frame.summary, now)
        if batch.diffs:
            link.saving += 1
            step.save = batch
        else:
            self._handled(batch, fruitful=False)

    def _sift(self, step: Step, batch: Batch, data: bytes) -> AnyHeader | None:
        """Drop a duplicate before anyone pays to verify it."""
        step.received_diffs += 1
        try:
            diff = codec.parse(data)
        except BadDiff as bad:
            step.dropped.append(bad.reason)
            return None
        if diff.header.position in self.held:
            step.dropped.append(Drop.DUPLICATE)
            batch.link.pushes.discard(diff.header.position)
            batch.link.haves.discard(diff.header.position)
            return None
        batch.diffs.append(diff)
        return diff.header

    def _handled(self, batch: Batch, *, fruitful: bool) -> None:
        batch.link.handled_bytes += batch.frame_bytes
        if batch.answered is not None:
            self._puller.on_answer(batch.link.id, batch.answered, fruitful=fruitful)

    def _on_summary(self, link: Link, summary: Summary, now: float) -> None:
        link.on_summary(summary, now, self._host.wall_us())
        link.owes_summary |= summary.urgent
        if summary.count and summary.fingerprint != self.held.fingerprint():
            if not summary.urgent:
                if now < self._routine_sync_at:
                    return
                self._routine_sync_at = now + self._settings.sync_interval_s * self._rng.uniform(1, 1.5)
            self._puller.start(link.id, summary.fingerprint)

    def _push(self, step: Step, link: Link, position: bytes, left: int) -> None:
        if dropped := link.pushes.add(position, left):
            link.overflowed = True
            step.dropped += [QUEUE_FULL] * dropped

    def _urge(self, links: Iterable[Link]) -> None:
        for link in links:
            link.owes_summary = link.owes_urgency = True

    def _keep_up_soon(self, now: float) -> None:
        self._upkeep_at = min(self._upkeep_at, now + UPKEEP_S)

    def _finish(self, step: Step, now: float) -> Step:
        """Do whatever the event has made due, and work out when something next will be."""
        for link_id in step.close:
            self._puller.on_closed(link_id)
        if step.close or self.mesh.changed:
            self._keep_up_soon(now)
        if now >= self._upkeep_at:
            self._keep_up(step, now)
        if question := self._puller.next_question(now):
            self.mesh.links[question[0]].our_question = question[1]
        if self._unrelayed and not self._puller.busy and now >= self._urged_at + UPKEEP_S:
            self._unrelayed, self._urged_at = False, now
            self._urge(self.mesh.peers.values())
        elif self._unrelayed and not self._puller.busy:
            self._keep_up_soon(now)
        wake_at = min(self._heartbeat_at, self._upkeep_at, self._puller.patient_until or self._heartbeat_at)
        for link in self.mesh.peers.values():
            while (due := link.due_at()) is not None and due <= now:
                self._send_frame(step, link, now)
            wake_at = min(wake_at, due or wake_at)
        self.wake_at = min(wake_at, self._missing.due_at() or wake_at)
        return step

    def _keep_up(self, step: Step, now: float) -> None:
        self._upkeep_at = float("inf")
        self.mesh.dial(step, now)
        if self.mesh.changed:
            self.mesh.changed = False
            for link in self.mesh.peers.values():
                link.owes_peers = link.owes_summary = True
        if self.mesh.membership.misses_someone:
            self._keep_up_soon(now)

    def _send_frame(self, step: Step, link: Link, now: float) -> None:
        frame = Frame(ack=link.handled_bytes)
        link.reported_bytes = link.handled_bytes
        if link.window_open:
            self._fill(frame, link, now)
            link.sent_at = now
        data = wire.encode(frame)
        link.sent_bytes += len(data)
        step.send.append((link.id, data))
        step.sent_diffs += len(frame.push) + (len(frame.answer.diffs) if frame.answer else 0)

    def _fill(self, frame: Frame, link: Link, now: float) -> None:
        size = 0
        while link.pushes and size < PUSH_BYTES:
            position, left = link.pushes.pop()
            for data in self._host.read(id_at(position)):
                frame.push.append((data, left))
                size += len(data)
        frame.have = [link.haves.pop() for _ in range(min(len(link.haves), 1024))]
        frame.want = [link.wants.pop() for _ in range(min(len(link.wants), 1024))]
        frame.ask, link.our_question = link.our_question, []
        if link.their_question and not frame.push:
            frame.answer, link.their_question = sync.answer(self.held, self._host.read, link.their_question), []
        if link.overflowed and not link.pushes:
            link.overflowed = False
            self._urge([link])
        if link.owes_peers:
            frame.peers = self.mesh.describe(SHARED_CONTACTS if link.summary is None else 2)
        if link.owes_summary:
            frame.summary = self._summarise(link, now)
        link.owes_peers = link.owes_summary = link.owes_urgency = False

    def _summarise(self, link: Link, now: float) -> Summary:
        return Summary(
            count=len(self.held),
            fingerprint=self.held.fingerprint(),
            wall_us=self._host.wall_us(),
            sent_us=int(now * 1e6),
            echo_us=link.summary.sent_us if link.summary else None,
            held_us=int((now - link.summary_at) * 1e6) if link.summary else 0,
            backlog=self._host.backlog(),
            urgent=link.owes_urgency,
        )

    def _initial_energy(self, header: AnyHeader) -> int:
        return energy.initial(header.payload, self._settings.contradiction_bonus)
