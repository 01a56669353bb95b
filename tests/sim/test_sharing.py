"""Shared checks, when peers are cut off, dead, slow or lying."""

import pytest

from sayso import Draft
from sayso.gossip.wire import Receipt
from sayso.node.core import sharing, tasks
from sayso.node.sim import misbehaviour, scenario
from sayso.node.sim.run import play
from sayso.store import backlog
from sayso.testing import Simulation
from tests.support.standins import NegationClassifier, WordEmbedder


def clashes(count, first=0):
    values = (("ana", 80), ("ben", 81))
    return [Draft(f"Port {n} is {value}", agent) for n in range(first, first + count) for agent, value in values]


def pairs_judged(world):
    return world._cluster.watch.pairs_judged


def test_six_nodes_drain_an_import_sooner_than_one_and_judge_under_twice_as_many_pairs():
    def drain(nodes):
        world = Simulation(nodes)
        start = world._cluster.loop.now
        world.nodes[0].add_many(clashes(60))
        assert len(world.nodes[0].wait().peers) == nodes - 1
        assert len(world.nodes[0].conflicts()) == 60
        return world._cluster.loop.now - start, pairs_judged(world)

    (alone_s, alone), (together_s, together) = drain(1), drain(6)
    assert together_s < alone_s / 2
    assert alone < together < 2 * alone


def test_notes_that_trickle_in_are_judged_twice_at_most_and_receipts_are_not_diffs():
    def trickle(nodes):
        world = Simulation(nodes)
        before = world.nodes[0].status().diffs
        for number, draft in enumerate(clashes(6)):
            world.nodes[number % nodes].add(draft.text, agent=draft.agent)
            world.run(30)
        return pairs_judged(world), world.nodes[0].status().diffs - before

    (alone, diffs), (together, with_six_votes) = trickle(1), trickle(6)
    assert alone < together <= 2 * alone
    assert with_six_votes == diffs + 6


def test_a_pair_written_across_a_partition_is_judged_after_healing():
    world = Simulation(6)
    world.nodes[0].add_many(clashes(5, first=100))
    world.partition(*world.nodes[:3])
    world.nodes[0].add_many(clashes(10)[::2])
    world.nodes[5].add_many(clashes(10)[1::2])
    world.run(60)
    assert [node.status().backlog for node in world.nodes] == [0] * 6
    world.heal()
    world.settle()
    assert len(world.nodes[1].conflicts()) == 15


def test_a_pair_is_judged_though_the_peers_met_its_cells_in_an_order_that_does_not_propose_it():
    world = Simulation(3, embedder=WordEmbedder(width=4096), classifier=NegationClassifier())
    claim = "The north gate of the old yard is locked"
    world.partition(world.nodes[0])
    world.nodes[1].add_many([Draft(f"{claim} w{number}", "cy") for number in range(12)])
    world.nodes[0].add(claim, agent="ana", wait=True)
    world.run(30)
    world.nodes[1].add("The north gate of old yard is not never locked locked", agent="ben")
    world.run(30)
    world.heal()
    world.settle()
    assert len(world.nodes[2].conflicts()) == 1


def test_a_restart_does_not_forget_that_a_peer_is_to_be_believed():
    world = Simulation(2)
    a, b = world.nodes
    world.break_models(b, hang=True)
    a.add_many(clashes(40))
    world.run(120)
    world.crash(b)
    before = pairs_judged(world)
    world.heal()
    world.restart(b)
    world.settle()
    assert pairs_judged(world) - before < 40 + before / 4  # It owes 40 second opinions.


def test_two_peers_that_say_done_and_claim_nothing_are_caught(monkeypatch):
    world = Simulation(3)
    monkeypatch.setattr(misbehaviour, "Receipt", lambda number, progress, _: Receipt(number, progress))
    for node, host in zip(world.nodes[1:], world._cluster.hosts[1:], strict=True):
        world.crash(node)
        misbehaviour.shirk(host, signs=True)
        world.restart(node)
    world.run(5)
    world.nodes[1].add_many(clashes(150))
    world.settle()
    assert len(world.nodes[0].conflicts()) == 150
    assert "doubted_checker" in world.nodes[0].status().warning_codes


def test_the_last_node_standing_finishes_what_the_others_began():
    world = Simulation(4)
    world.nodes[0].add_many(clashes(40))
    world.run(0.3)
    for node in world.nodes[:3]:
        world.crash(node)
    assert world.nodes[3].status().backlog > 40
    world.settle()
    assert len(world.nodes[3].conflicts()) == 40


def with_a_turncoat():
    """It reports a contradiction after an import is written, and gives receipts for nothing from the start."""
    world = Simulation(4)
    cheat = world._cluster.hosts[3]
    world.break_models(*world.nodes[:3], hang=True)
    world.partition(world.nodes[3])
    world.nodes[0].add_many(clashes(50))
    world.nodes[3].add_many(clashes(1, first=500))
    world.run(5)
    world.crash(world.nodes[3])
    misbehaviour.shirk(cheat, signs=True)
    world.restart(world.nodes[3])
    world.heal()
    world.settle()
    return world


def test_an_audit_catches_a_cheat_that_was_believed_and_all_that_was_left_to_it_is_checked(monkeypatch):
    world = with_a_turncoat()
    assert len(world.nodes[0].conflicts()) == 51
    assert any("n3 and this node" in warning for node in world.nodes[:3] for warning in node.status().warnings)
    monkeypatch.setattr(sharing, "AUDITED", 0)
    assert len(with_a_turncoat().nodes[0].conflicts()) < 51


def test_distrusting_a_cheat_takes_back_all_that_was_left_to_it(monkeypatch):
    monkeypatch.setattr(sharing, "AUDITED", 0)
    world = with_a_turncoat()
    assert len(world.nodes[0].conflicts()) < 50
    world.distrust("n3")
    world.settle()
    assert len(world.nodes[0].conflicts()) == 50


SMALL = {"workload.writes": 40, "workload.subjects": 15, "workload.per_s": 200, "nodes": 5}


@pytest.mark.parametrize(
    ("planted", "violation"),
    [
        ((backlog, "has_reported_since", lambda *_: True), "that a lone node finds went unreported"),
        ((tasks, "CHECKING_S", 1e9), "never finished"),
    ],
)
def test_a_planted_node_that_believes_too_much_is_found(monkeypatch, planted, violation):
    idle = scenario.load("idle-checkers", SMALL)
    assert play("idle", idle, 1).violations == []
    monkeypatch.setattr(sharing, "AUDITED", 0)
    monkeypatch.setattr(*planted)
    assert violation in "; ".join(play("idle", idle, 1).violations)
