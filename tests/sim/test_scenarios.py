"""The built-in scenarios, scaled down. scripts/figures.py runs them at full size."""

from typing import get_args

import pytest
from msgspec import structs

from sayso.node.sim import heap, scenario
from sayso.node.sim.cluster import Cluster
from sayso.node.sim.run import play
from sayso.node.sim.scenario import Fault, FaultKind, Member
from sayso.node.sim.seeds import play_each
from sayso.store.errors import Invalid
from sayso.store.memory import MemoryStore
from sayso.testing import Simulation


def run(name, seed=1, faults=None, members=None, **changes):
    loaded = scenario.load(name, {key.replace("__", "."): value for key, value in changes.items()})
    loaded = structs.replace(loaded, faults=faults or loaded.faults, members=members or loaded.members)
    outcome = play(name, loaded, seed)
    assert (outcome.violations, outcome.converged, outcome.lost) == ([], True, 0)
    return outcome


def quiet(**changes):
    return run("steady", **{"nodes": 6, "workload__writes": 40, "detection__kind": "off"} | changes)


def scores(outcome, role, field="score"):
    return [getattr(author, field) for author in outcome.authors if author.role == role]


@pytest.mark.parametrize("name", scenario.built_in())
def test_every_scenario_loads_and_runs_small(name):
    assert run(name, nodes=4, workload__writes=6, workload__per_s=20).nodes == 4


def test_a_few_dozen_seeds_of_chaos():
    verdicts = list(play_each("chaos", scenario.load("chaos", {}), range(1, 25), None))
    assert [(verdict.seed, verdict.violations) for verdict in verdicts if verdict.violations] == []
    assert len({verdict.trace_hash for verdict in verdicts}) == 24


@pytest.mark.parametrize("kind", sorted(set(get_args(FaultKind)) - {"skew"}))
def test_each_fault_changes_the_run_and_the_cluster_recovers(kind):
    models = {"detection__kind": "scripted", "workload__subjects": 5} if "model" in kind else {}
    fault = Fault(kind=kind, names=() if kind in scenario.ON_EVERY_LINK else ("n2",), for_s=2)
    faulty, control = quiet(faults=(fault,), **models), quiet(**models)
    assert (faulty.spread, faulty.samples) != (control.spread, control.samples)


@pytest.mark.parametrize(("nodes", "hubs"), [(20, 1), (30, 2)])
def test_more_nodes_behind_nat_than_a_hub_has_links_stop_flapping(nodes, hubs):
    cluster = Cluster(scenario.load("steady", {}), 1, [f"n{number}" for number in range(nodes)])
    cluster.wires.undiallable |= {host.address for host in cluster.hosts[hubs:]}
    cluster.loop.run(120)
    made = cluster.watch.links_made
    cluster.loop.run(120)
    assert cluster.watch.links_made == made
    assert all(len(host.process.gossip.mesh.peers) == hubs for host in cluster.hosts[hubs:])
    assert not cluster.watch.violations


def test_a_body_that_was_closed_to_a_thiefs_key_is_not_hidden_under_another_wrapping():
    assert run("chaos", 1025).violations == []


def test_a_vote_that_a_node_cannot_give_leaves_its_backlog():
    assert run("chaos", 122).violations == []


def test_chaos_overflows_queues():
    assert any(run("chaos", seed, nodes=6).dropped.get("queue_full") for seed in range(1, 9))


def test_a_scenario_says_what_it_could_not_do():
    late, own = Fault(kind="crash", at_s=500), Member(kind="liar", names=("n0",), removed_at_s=1)
    first, second = quiet(faults=(late,), members=(own,)).warnings
    assert ("crash never struck" in first, "n0 was not removed" in second) == (True, True)
    loaded = scenario.load("steady", {"nodes": 3, "workload.writes": 10, "settle_s": 5})
    dead, cut = (
        play("s", structs.replace(loaded, faults=(fault,)), 1)
        for fault in (Fault(kind="crash", share=1, heals=False), Fault(kind="partition", share=0.01, heals=False))
    )
    assert (dead.converged, dead.violations) == (False, ["no node is left running"])
    assert (cut.converged, cut.lost) == (False, 0)


def test_a_skewed_clock_makes_a_liar_s_cells_the_earlier_ones():
    def liar_s_score(*faults):
        liar = Member(kind="liar", names=("n1",))
        changes = {"workload__writes": 12, "workload__subjects": 999, "contradiction__updates": "dispute"}
        return scores(run("steady", nodes=3, members=(liar,), faults=faults, **changes), "liar")  # With no contrarians.

    assert liar_s_score(Fault(kind="skew", names=("n1",), amount=-86_400)) < liar_s_score() == [0.5]


@pytest.mark.parametrize("seed", range(4))
def test_up_to_twice_the_links_every_node_comes_within_two_hops(seed):
    cluster = Cluster(scenario.load("busy", {"gossip.max_links": 6}), seed, [f"n{number}" for number in range(13)])
    cluster.link_up()
    cluster.loop.run(50)
    links = {host.key.public: set(host.process.gossip.mesh.peers) for host in cluster.hosts}
    assert all(near.union(*(links[peer] for peer in near)) == links.keys() for near in links.values())


def test_a_partial_view_carries_everything_with_few_links_and_copies():
    outcome = run("thousand", nodes=200, workload__writes=10)
    assert outcome.most_links == 12
    assert outcome.extra_copies_per_delivery <= 2
    assert outcome.spread["cell"].p99 <= 2


def test_a_busy_cluster_batches_and_stays_quick():
    outcome = run("busy", workload__writes=300)
    assert outcome.frames_per_write < 20
    assert outcome.spread["cell"].p50 < 0.4
    assert outcome.spread["cell"].max < 0.6


def test_in_congestion_the_bonus_is_what_lets_a_contradiction_overtake():
    small = {"nodes": 4, "workload__writes": 1200, "workload__agents": 40, "links__megabits": 0.3}
    boosted, plain = (run("congested", gossip__contradiction_bonus=bonus, **small).spread for bonus in (1.5, 1))
    assert boosted["contradiction"].p50 < plain["contradiction"].p50 / 2


@pytest.mark.parametrize("name", ["half-down", "lossy", "silent-relays", "churn"])
def test_the_rest_converge(name):
    assert run(name, nodes=30, workload__writes=70, detection__kind="off").writes > 30


def test_the_halves_of_a_long_partition_rejoin_though_each_has_links_enough():
    cut = Fault(kind="partition", share=0.5, for_s=100)
    run("steady", nodes=40, faults=(cut,), workload__writes=12, workload__per_s=0.1, detection__kind="off")


@pytest.mark.parametrize(
    ("name", "role"), [("liars", "liar"), ("colluders", "colluder"), ("false-updates", "false_updater")]
)
def test_liars_end_under_the_floor_and_honest_authors_do_not(name, role):
    outcome = run(name, nodes=3, workload__writes=300, workload__subjects=30)
    assert max(scores(outcome, role)) < 0.4 <= min(scores(outcome, "honest"))


def test_true_changes_cost_nobody_and_honest_agents_object_only_to_false_ones():
    small = {
        "nodes": 4,
        "detection__kind": "scripted",
        "workload__writes": 40,
        "workload__per_s": 1,
        "workload__changes": 0.4,
    }
    honest = run("lossy", **small)
    assert honest.spread["contradiction"].diffs > 5
    assert (min(scores(honest, "honest", "lowest")), honest.disputes, "link" in honest.spread) == (0.5, 0, False)
    assert min(scores(run("lossy", contradiction__updates="dispute", **small), "honest")) < 0.5
    lied_to = run("lossy", members=(Member(kind="false_updater"),), **small)
    assert lied_to.spread["link"].diffs > 0
    assert scores(lied_to, "false_updater")[0] < min(scores(lied_to, "honest"))


def test_a_false_reporter_never_takes_an_honest_author_under_the_floor():
    small = {"nodes": 5, "workload__writes": 80, "workload__subjects": 40}
    outcome = run("false-reporter", **small)
    assert min(scores(outcome, "honest")) >= 0.5
    assert outcome.disputes == 0
    # With the classifiers off, nobody can refute it, and the floor alone holds.
    assert min(scores(run("false-reporter", detection__kind="off", **small), "honest", "lowest")) == 0.4
    taken_at_its_word = run("false-reporter", detection__kind="off", contradiction__witnesses=1, **small)
    assert min(scores(taken_at_its_word, "honest")) < 0.4


def test_a_flood_does_not_hold_up_the_others():
    flooder = Member(kind="flooder", per_s=400)
    outcome = run("flood", nodes=4, members=(flooder, Member(kind="liar")), workload__writes=30, machine__check_s=0.02)
    assert outcome.spread["cell"].max < 0.5
    assert outcome.spread["contradiction"].diffs > 0
    assert outcome.settled_in_s > 10  # The flood itself is still being checked.


def test_forgeries_are_dropped_and_inflated_energy_is_harmless():
    outcome = quiet(members=(Member(kind="forger", count=3), Member(kind="inflater")))
    assert outcome.dropped.keys() >= {"bad_signature", "bad_body", "not_admitted"}


def test_a_distrusted_member_stops_counting_and_a_removed_one_adds_nothing():
    def disputes(**sanction):
        return quiet(members=(Member(kind="false_reporter", per_s=5, **sanction),)).disputes

    assert disputes(distrusted_at_s=2.0) == 0 < disputes(removed_at_s=2.0) < disputes()


def test_starting_a_node_reads_no_more_of_a_larger_cluster_s_admissions(monkeypatch):
    def reads_to_start(nodes):
        cluster, reads = Cluster(scenario.load("thousand", {}), 1, [f"n{number}" for number in range(nodes)]), []
        scan, host = MemoryStore.scan, cluster.hosts[-1]
        with monkeypatch.context() as patched:
            patched.setattr(MemoryStore, "scan", lambda *a, **k: (reads.append(row) or row for row in scan(*a, **k)))
            host.start()
        assert len(host.process.gossip.held) == nodes
        return len(reads), sum(map(len, host.store._rows.values()))

    assert reads_to_start(150) == reads_to_start(600)


def test_what_only_a_large_run_does_changes_no_result(monkeypatch):
    faults = (Fault(kind="restore", count=2, for_s=1), Fault(kind="crash", at_s=1.5, for_s=1))
    small = quiet(faults=faults)
    monkeypatch.setattr(heap, "LARGE", 1)
    monkeypatch.setattr("sayso.node.sim.cluster.SHARED_ROWS", 1)
    assert quiet(faults=faults) == small


def test_a_size_past_the_limits_is_refused_before_anything_is_made():
    for name, nodes, cause in (
        ("thousand", 10_001, "10000"),
        ("busy", 10_000, "2,000 diffs"),
        ("flood", 5000, "5,050"),
    ):
        with pytest.raises(Invalid, match=cause):
            scenario.load(name, {"nodes": nodes})
    with pytest.raises(Invalid, match="at most 10,000 nodes"):
        Simulation(10**12)
