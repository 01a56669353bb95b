"""Members that send any frames in any order. The node must stay within its limits, say only what an honest peer can
read, and afterwards still sync with one."""

from collections import Counter
from random import Random

import msgpack
from msgspec import inspect

from sayso.gossip import wire
from sayso.gossip.holders import Awaited
from sayso.gossip.protocol import Gossip
from sayso.gossip.settings import GossipSettings
from sayso.gossip.sync import END, START, DiffSet
from sayso.gossip.wire import Contact, Frame
from sayso.store import codec
from tests.fuzz.dice import Dice, Values
from tests.support.world import World, key_named

SETTINGS = GossipSettings(max_links=4, max_queued=8)
NAMES = ("subject", *(f"peer-{number}" for number in range(6)))
KEYS = [key_named(name).public for name in NAMES]
HOSTS = ("127.0.0.1", "127.100.100.100", "[::1]")
# Nothing here has a socket, so none of these is ever dialled.
ADDRESSES = ("127.0.0.1:1", "0.0.0.0:7470", "[::]:0", "127.0.0.1:99999", "..:1", "10.0.0.0:1", "x" * 246 + "0.0.0.0:1")
HONEST_LINK = 10**6

_FRAME, _HELLO = inspect.type_info(Frame), inspect.type_info(wire.Hello)


def _signed():
    world = World()
    for number in range(90):
        world.cell("ana@a", "x" * (16_000 if number % 4 == 0 else 9), salience=number * 11, at=number // 3)
    return world.diffs


DIFFS = _signed()
ENCODED = {diff.header.id: codec.encode(diff) for diff in DIFFS}
POSITIONS = [diff.header.position for diff in DIFFS]


class Party:
    """The protocol with its host. It takes a diff only if it is, byte for byte, one that was signed."""

    def __init__(self, name, held, seeds=()):
        self.held = {diff.header.id for diff in held}
        positions = DiffSet(diff.header.position for diff in held)
        self.gossip = Gossip(
            Contact(key_named(name).public, ("127.0.0.1:2",)), SETTINGS, positions, self, seeds, Random(0)
        )

    def read(self, diff_id):
        assert diff_id in self.held
        return [ENCODED[diff_id]]

    def wall_us(self):
        return 10**15

    checked = 0

    def backlog(self):
        return 0

    def has_admitted(self, key):
        return key[0] < 128

    def save(self, batch, now):
        true = {
            diff.header.id: diff.header for diff in batch.diffs if ENCODED.get(diff.header.id) == codec.encode(diff)
        }
        stored = [header for header in true.values() if header.id not in self.held]
        self.held.update(true)
        return self.gossip.on_saved(batch, stored, now)


class Siege:
    def __init__(self, dice):
        self.dice = dice
        self.subject = Party(NAMES[0], DIFFS[: dice.pick((60, 0, 3))])
        self.gossip, self.values = self.subject.gossip, Values(dice, self._known)
        self.now, self.links, self.dials, self.saving, self.reached = 1000.0, 0, [], {}, Counter()
        self.awaited = []

    def event(self):
        dice, gossip = self.dice, self.gossip
        link = dice.pick(list(gossip.mesh.links)) if gossip.mesh.links and not dice.one_in(32) else dice.below(9)
        match dice.below(24) if gossip.mesh.links else 0:
            case 0 | 1 | 2:
                self._connect()
            case 3:
                self.check(gossip.on_closed(link, "connection closed", self.now))
            case 4 | 5:
                self.tick(dice.pick((0.001, 0.3, 0.3, 2.0, 4.0, 20.0)))
            case 6:
                fresh = [diff.header for diff in DIFFS if diff.header.id not in self.subject.held][: dice.below(20)]
                self.subject.held.update(header.id for header in fresh)
                self.check(gossip.on_written(fresh, self.now))
            case 7:
                self.check(gossip.bar(frozenset(KEYS[dice.below(14) :][:1]), self.now))
                self.check(gossip.compare(self.now))
            case 8 if self.dials:
                self.check(gossip.on_dial_failed(self.dials.pop().key, "connection refused", self.now))
            case 9 if self.saving:
                self.finish_saving(dice.pick(list(self.saving)))
            case 10:
                self._await_copies()
            case _:
                frame = self.values.of(_FRAME)
                if not dice.one_in(8):
                    frame.pop("bye", None)
                data = msgpack.packb(frame)
                self.hear(link, dice.damage(data) if dice.one_in(16) else data)

    def hear(self, link, data):
        self.finish_saving(link)  # The node reads a link's next frame only once the last is committed.
        step = self.check(self.gossip.on_frame(link, data, self.now))
        if step.save:
            self.saving[link] = step.save
        return step

    def finish_saving(self, link):
        if batch := self.saving.pop(link, None):
            self.check(self.subject.save(batch, self.now))

    def tick(self, seconds):
        self.now += seconds
        step = self.check(self.gossip.on_timer(self.now))
        for _ in range(100):
            if self.gossip.wake_at > self.now:
                return step
            step.send += self.check(self.gossip.on_timer(self.now)).send
        raise AssertionError("the timer is due for ever, so the node would spin")

    def check(self, step):
        mesh = self.gossip.mesh
        for _, data in step.send:
            assert len(data) <= wire.MAX_FRAME_BYTES
            frame = wire.decode(data)
            self.reached.update(part for part in frame.__struct_fields__ if getattr(frame, part))
        assert len(mesh.peers) - mesh.guests <= SETTINGS.max_links
        assert all(mesh.links[link.id] is link and link.key != KEYS[0] for link in mesh.peers.values())
        for link in mesh.links.values():
            assert max(len(each.waiting) for each in (link.pushes, link.haves, link.wants)) <= SETTINGS.max_queued
        assert len(self.gossip.held) == len(self.subject.held)
        self.reached.update(map(str, step.dropped))
        if step.on_checks:
            self.reached.update(requests=len(step.on_checks[1]), receipts=len(step.on_checks[2]))
        self.dials += step.dial
        return step

    def _await_copies(self):
        dice, gossip = self.dice, self.gossip
        if self.awaited and dice.one_in(3):
            gossip.holders.remove(self.awaited.pop(0))
        elif dice.one_in(4):
            self.check(gossip.survey(self.now))
        else:
            self.awaited.append(Awaited(list(gossip.held.between(START, END))[dice.below(60) :]))
            self.check(gossip.find_holders(self.awaited[-1], self.now))

    def _connect(self):
        dice, self.links = self.dice, self.links + 1
        contact = self.dials.pop() if self.dials and dice.one_in(2) else None
        key, dialled = (contact.key, contact.addresses[0]) if contact else (dice.pick(KEYS), None)
        self.check(self.gossip.on_connected(self.links, key, key.hex()[:8], dice.pick(HOSTS), dialled, self.now))
        if not dice.one_in(8):
            self.hear(self.links, msgpack.packb({"hello": self.values.of(_HELLO)}))

    def _known(self, field, shape):
        match shape:
            case inspect.IntType() if field.endswith("version"):
                return (wire.VERSION,)
            case inspect.IntType() if field in ("boot", "echo_us"):
                return (1, 2, int(self.now * 1e6))
            case inspect.VarTupleType() if field == "addresses":
                return [[self.dice.pick(ADDRESSES) for _ in range(count)] for count in (0, 1, 2)]
            case inspect.StrType() if field == "addresses":
                return ADDRESSES
            case inspect.BytesType() if field in ("key", "linked"):
                return KEYS
            case inspect.BytesType() if field in ("low", "high"):
                return (START if field == "low" else END, END, self.dice.pick(POSITIONS)[: self.dice.pick((8, 9, 40))])
            case inspect.BytesType(min_length=40):
                return POSITIONS
            case inspect.BytesType(min_length=32):
                return list(ENCODED)
            case inspect.BytesType(min_length=16):
                return (bytes(16), self.gossip.held.fingerprint())
            case inspect.BytesType(min_length=None):
                return list(ENCODED.values())
        return None


def frames(data):
    siege = Siege(Dice(data))
    while siege.dice:
        siege.event()
    siege.hear(siege.links, data)
    for link in list(siege.saving):
        siege.finish_saving(link)
    _sync_with_an_honest_peer(siege)
    return siege.reached


def _sync_with_an_honest_peer(siege):
    """The hostile links stay open, and fall silent."""
    honest = Party("honest", DIFFS[30:], [Contact(KEYS[0], ("127.0.0.1:2",))])
    wanted = honest.held | siege.subject.held
    siege.check(siege.gossip.on_connected(HONEST_LINK, key_named("honest").public, "honest", HOSTS[0], None, siege.now))
    for_subject = honest.gossip.on_connected(HONEST_LINK, KEYS[0], NAMES[0], HOSTS[0], "127.0.0.1:2", siege.now).send
    for _ in range(240):
        steps = [siege.tick(0.5)]
        for _, data in for_subject:
            steps.append(siege.hear(HONEST_LINK, data))
            if batch := siege.saving.pop(HONEST_LINK, None):
                steps.append(siege.check(siege.subject.save(batch, siege.now)))
        for_subject = honest.gossip.on_timer(siege.now).send
        for data in (data for step in steps for link, data in step.send if link == HONEST_LINK):
            step = honest.gossip.on_frame(HONEST_LINK, data, siege.now)
            for_subject += step.send + (honest.save(step.save, siege.now).send if step.save else [])
        proven = all(key_named("honest").public in each.holders for each in siege.awaited if each.positions)
        if honest.held == siege.subject.held == wanted and proven:
            return
    raise AssertionError("two minutes on, the node has not synced with an honest peer, or seen that it has")
