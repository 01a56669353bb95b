"""One node's protocol, with the test playing its peers."""

from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sayso.gossip import energy, sync, wire
from sayso.gossip.link import Window
from sayso.gossip.protocol import Gossip
from sayso.gossip.settings import GossipSettings
from sayso.gossip.sync import DiffSet
from sayso.gossip.wire import Contact, Frame, Hello, Peers, Summary
from sayso.store import codec, kinds
from tests.support.world import World, key_named


class Subject:
    def __init__(self, seeds=(), **settings):
        self.world = World()
        self.admitted = set()
        self.time_us = 0
        self.own = Contact(key_named("c").public, ("127.0.0.1:1",))
        self.gossip = Gossip(self.own, GossipSettings(**settings), DiffSet(), self, seeds, Random(0))

    def read(self, diff_id):
        return [codec.encode(diff) for diff in self.world.diffs if diff.header.id == diff_id]

    def wall_us(self):
        return self.time_us

    checked = 0

    def backlog(self):
        return 0

    def has_admitted(self, key):
        return key in self.admitted

    def link(self, number, name, insist=False, dialled=None, boot=1):
        self.gossip.on_connected(number, key_named(name).public, name, "127.0.0.1", dialled, 0)
        return self.hear(number, hello=Hello(1, 1, boot, (), insist))

    def hear(self, number, now=0, **parts):
        return self.gossip.on_frame(number, wire.encode(Frame(**parts)), now)

    def write(self, payload, text=None):
        return self.gossip.on_written([self.world.sign("cy@c", payload, text).header], 0)

    def be_pushed(self, number, diff, claimed):
        step = self.hear(number, push=[(codec.encode(diff), claimed)])
        assert not pushes(step)
        return self.gossip.on_saved(step.save, [diff.header], 0)


def frames(step):
    return [(link, wire.decode(data)) for link, data in step.send]


def pushes(step):
    return [(link, codec.parse(data).header, left) for link, frame in frames(step) for data, left in frame.push]


@pytest.mark.parametrize(
    ("payload", "expected"),
    [
        (kinds.Cell(), 7_071),
        (kinds.Cell(type="decision", salience=1000), 20_000),
        (kinds.Cell(type="task", salience=250), 1_500),
        (kinds.Contradiction(bytes(32), bytes(32), 900, "test", strength=14_000), 21_000),
        (kinds.Promoted(bytes(32), 1, strength=14_000), 19_000),
    ],
)
def test_initial_energy(payload, expected):
    assert energy.initial(payload, GossipSettings().contradiction_bonus) == expected


def test_a_contradiction_overtakes_a_backlog_of_cells_and_a_peer_that_stops_reading_costs_bounded_memory():
    node = Subject(max_queued=100)
    node.link(1, "a")
    steps = [node.write(kinds.Cell(), f"{number} " + "x" * 2000) for number in range(500)]
    assert sum(len(data) for step in steps for _, data in step.send) < Window().size + 3000
    assert len(node.gossip.mesh.links[1].pushes.waiting) <= 100
    assert "queue_full" in {reason for step in steps for reason in step.dropped}

    assert not node.write(kinds.Contradiction(bytes(32), bytes(32), 900, "test", energy.ORDINARY)).send
    resumed = [node.hear(1, ack=10**9) for _ in range(30)]
    assert pushes(resumed[0])[0][1].kind == kinds.Contradiction.kind
    assert any(frame.summary and frame.summary.urgent for step in resumed for _, frame in frames(step))


def test_energy_is_clamped_to_the_header_and_what_is_left_sets_the_fan_out():
    node = Subject()
    for number in range(12):
        node.link(number, f"peer-{number}")
    node.world.cell("ana@a", type="task", salience=1000)
    step = node.be_pushed(0, node.world.diffs[-1], claimed=10**9)
    assert [left for _, _, left in pushes(step)] == [1500] * 3
    told = {link for link, frame in frames(step) if frame.have}
    assert told | {link for link, _, _ in pushes(step)} == set(range(1, 12))


def test_nothing_is_relayed_to_a_peer_that_the_signer_reaches_itself():
    node = Subject()
    node.link(1, "a")
    node.link(2, "b")
    node.hear(2, peers=Peers((key_named("a").public, node.own.key), ()))
    node.world.cell("ana@a")
    assert not any(frame.push or frame.have for _, frame in frames(node.be_pushed(1, node.world.diffs[-1], 7071)))


def test_a_duplicate_is_dropped_unverified_and_a_refused_diff_is_not_taken_for_seen():
    node = Subject()
    node.link(1, "a")
    node.world.cell("ana@a")
    push = [(codec.encode(node.world.diffs[-1]), 7071)]
    node.gossip.on_saved(node.hear(1, push=push).save, [], 0)
    node.be_pushed(1, node.world.diffs[-1], 7071)
    again = node.hear(1, push=push)
    assert (again.save, again.dropped) == (None, ["duplicate"])


def test_an_announced_diff_is_asked_of_one_peer_and_then_of_the_next():
    node = Subject()
    notice = [(bytes(40), 500)]
    for number, name in enumerate("ab"):
        node.link(number, name)
        node.hear(number, have=notice)
    asked = [
        [(link, frame.want) for link, frame in frames(node.gossip.on_timer(now)) if frame.want] for now in (0, 1, 2)
    ]
    assert asked == [[(0, notice)], [(1, notice)], []]


def test_a_full_node_declines_a_link_unless_the_caller_insists():
    node = Subject(max_links=4)
    for number in range(4):
        node.link(number, f"peer-{number}")
    assert node.link(4, "content").close == [4]
    assert node.link(5, "lonely", insist=True).close[0] < 4
    assert len(node.gossip.mesh.peers) == 4


def test_a_restarted_peer_replaces_its_dead_link_and_a_silent_one_is_dropped():
    node = Subject()
    node.link(1, "a", dialled="127.0.0.1:2")
    assert node.link(2, "a", boot=2).close == [1]
    assert node.gossip.on_timer(16).close == [2]


def test_a_seed_is_redialled_for_ever():
    seed = Contact(key_named("a").public, ("127.0.0.1:2",))
    gossip, dialled_at = Subject([seed]).gossip, []
    while (now := gossip.wake_at) < 3600:
        if gossip.on_timer(now).dial:
            dialled_at.append(now)
            gossip.on_dial_failed(seed.key, "connection refused", now)
    assert dialled_at[1] < 1
    assert dialled_at[-1] > 3550
    assert len(dialled_at) < 200


def test_fields_from_a_later_release_are_ignored():
    assert wire.decode(b"\x82\xa3ack\x07\xa5novel\x91\x01") == Frame(ack=7)


@given(st.binary(max_size=60))
def test_a_bad_frame_costs_only_its_link(noise):
    node = Subject()
    node.link(1, "a")
    node.link(2, "b")
    step = node.gossip.on_frame(1, b"\x81\xa4push" + noise + b"\xc1", 0)
    assert (step.close, step.dropped, list(node.gossip.mesh.links)) == ([1], ["bad_frame"], [2])


def test_an_advertised_address_is_passed_on_as_a_valid_one():
    node = Subject()
    advertised = ("0.0.0.0:7", "10.0.0.0:7", "a" * 246 + "0.0.0.0:7")
    node.gossip.on_connected(1, key_named("a").public, "a", "[::1]", None, 0)
    step = node.hear(1, hello=Hello(1, 1, 1, advertised, False))
    assert [frame.peers.contacts[0].addresses for _, frame in frames(step) if frame.peers] == [
        ("[::1]:7", *advertised[1:])
    ]


def test_a_contact_is_dialled_only_once_its_admission_is_held():
    node = Subject()
    node.link(1, "a")
    member, ghost = Contact(key_named("b").public, ("127.0.0.1:2",)), Contact(bytes(32), ("127.0.0.1:3",))
    assert node.hear(1, peers=Peers((), (member, ghost))).dial == []
    assert node.be_pushed(1, node.world.admissions[1], 1).dial == [member]


def test_a_node_with_links_enough_still_dials_another_now_and_then():
    node = Subject(max_links=4)
    others = tuple(Contact(key_named(f"other{number}").public, ("127.0.0.1:2",)) for number in range(20))
    node.admitted = {contact.key for contact in others}
    for number, name in enumerate("xyz"):
        node.link(number, name)
    node.hear(0, peers=Peers((), others))
    dialled_at = []
    for now in range(1, 125):
        for number in range(3):
            node.hear(number, now)
        dialled_at += [now] * len(node.gossip.on_timer(now).dial)
    assert 60 <= dialled_at[0] <= 124
    assert len(dialled_at) <= 2


def test_past_its_rate_a_signer_is_not_relayed_and_others_still_are():
    node = Subject(relay_rate=1)
    for number, name in enumerate("xy"):
        node.link(number, name)

    def is_relayed(author):
        step = node.be_pushed(0, node.world.sign(author, kinds.Cell(), "note"), 7_071)
        assert bool(pushes(step)) != bool(step.over_rate)
        return not step.over_rate

    assert [is_relayed("ana@a") for _ in range(12)] == [True] * 10 + [False] * 2
    assert is_relayed("ben@b")


@pytest.mark.parametrize(
    ("late_s", "quiet_s", "is_left_out"),
    [(4, 0, True), (4, 2, False), (60, 0, False)],
    ids=["a backlog", "a backlog that has stopped", "one too long to wait for"],
)
def test_a_routine_sync_leaves_out_what_another_peer_is_still_pushing(late_s, quiet_s, is_left_out):
    node = Subject()
    node.link(1, "a")
    node.link(2, "b")
    pushed, queued = (node.world.sign("ana@a", kinds.Cell(), text) for text in ("pushed", "queued"))
    node.time_us = pushed.header.time_us + late_s * 10**6
    node.be_pushed(1, pushed, 7_071)
    step = node.hear(2, quiet_s, summary=Summary(2, bytes(16), node.time_us, 0))
    asked = [part for _, frame in frames(step) for part in frame.ask]
    assert asked
    assert any(part.low <= queued.header.position < part.high for part in asked) != is_left_out


def test_a_question_that_is_never_answered_does_not_keep_a_node_busy():
    puller = sync.Puller(DiffSet())
    puller.start(1, bytes(16))
    assert puller.next_question(0)
    assert puller.busy
    assert puller.next_question(sync.PATIENCE_S) is None
    assert (puller.busy, puller.expects(1)) == (False, True)


@pytest.mark.parametrize(("round_trip_s", "stays_large"), [(0.0005, True), (0.1, False)])
def test_a_slow_peer_shrinks_the_window_only_on_a_link_that_may_be_slow(round_trip_s, stays_large):
    window = Window()
    window.on_round_trip(round_trip_s)
    for second in range(10):
        window.on_sent(window.size, second)
        window.on_ack(window.sent, round_trip_s, second + 0.9)
    assert (window.size > Window().size) == stays_large


@pytest.mark.parametrize(("known", "told_at"), [(0, [0.25, 0.75]), (20, [0.25, 1.25])], ids=["small", "large"])
def test_a_large_cluster_hears_of_changed_links_at_most_once_a_second(known, told_at):
    node = Subject([Contact(key_named(f"other-{number}").public, ("127.0.0.1:2",)) for number in range(known)])
    node.gossip.on_timer(0)
    node.link(0, "a")
    told = [0.25] * any(frame.peers for _, frame in frames(node.gossip.on_timer(0.25)))
    node.gossip.on_connected(1, key_named("b").public, "b", "127.0.0.1", None, 0.5)
    node.hear(1, 0.5, hello=Hello(1, 1, 1, (), False))
    for now in (0.75, 1.0, 1.25, 1.5):
        told += [now for link, frame in frames(node.gossip.on_timer(now)) if link == 0 and frame.peers]
    assert told == told_at
