"""The simulator drives the production core: its scheduler, its chores, and operations that take several commits."""

import math

import pytest

from sayso import Draft, Refused, Unavailable
from sayso.node.core import chores, scheduler
from sayso.node.memory import checking, embedding, inboxes
from sayso.node.memory.views import Row
from sayso.node.sim import scenario
from sayso.node.sim.run import play
from sayso.store.memory import MemoryStore
from sayso.testing import Simulation
from tests.support.standins import WordEmbedder

FAILING = """
nodes = 3
quiet_s = 2
settle_s = 60
workload = {writes = 12, subjects = 3, per_s = 10}
fault = [{kind = "model_fails", names = ["n0", "n1", "n2"], at_s = 0.5}]
"""


@pytest.fixture
def violations(tmp_path):
    (tmp_path / "s.toml").write_text(FAILING)

    def found(beacons=0):
        return "; ".join(
            play("s", scenario.load(str(tmp_path / "s.toml"), {"workload.beacons": beacons}), 1).violations
        )

    return found


def test_models_that_fail_for_a_while_break_no_invariant(violations):
    assert violations() == violations(beacons=1) == ""


def test_a_planted_scheduler_that_sleeps_through_its_retries_is_found(violations, monkeypatch):
    monkeypatch.setattr(scheduler.Scheduler, "_first_retry_at", lambda *_: math.inf)
    assert "never finished its backlog" in violations()


def test_a_planted_matcher_that_drops_its_cells_when_the_model_fails_is_found(violations, monkeypatch):
    match = inboxes.Matcher.match_a_batch

    async def give_up(self):
        try:
            return await match(self)
        except Unavailable:
            self._match = lambda *_: []
            raise

    monkeypatch.setattr(inboxes.Matcher, "match_a_batch", give_up)
    assert "told of a matching cell 0 times" in violations(beacons=1)


def test_a_planted_promoter_that_never_wakes_is_found(violations, monkeypatch):
    monkeypatch.setattr(chores.Chores, "_has_eligible_cells", lambda *_: False)
    assert "never finished promoting" in violations()


@pytest.mark.parametrize(("module", "name"), [(checking, "gather"), (embedding, "save_vectors")])
def test_a_planted_bug_that_a_retry_gets_past_is_found(sayso_cluster, monkeypatch, module, name):
    sound, once = getattr(module, name), [KeyError("planted")]

    def stumble(*arguments, **options):
        if once:
            raise once.pop()
        return sound(*arguments, **options)

    monkeypatch.setattr(module, name, stumble)
    sayso_cluster.nodes[0].add("The port is 80")
    with pytest.raises(KeyError, match="planted"):
        sayso_cluster.settle()


def test_a_planted_commit_that_answers_and_stores_nothing_is_found(sayso_cluster, monkeypatch):
    write = MemoryStore.write
    with monkeypatch.context() as patched:
        patched.setattr(MemoryStore, "write", lambda store, work: write(store.copy(), work) and [])
        sayso_cluster.nodes[0].add("The port is 80")
    with pytest.raises(AssertionError, match="1 acknowledged diff"):
        sayso_cluster.settle()


def test_a_full_disk_neither_reruns_a_check_nor_lets_a_contradicted_cell_be_promoted(monkeypatch):
    world, checked = Simulation(1), []
    node, disk, examine = world.nodes[0], world._cluster.founder.store, checking.examine
    claim = node.add("The port is 80", agent="ana", wait=True)
    node.confirm(claim.id, agent="ben")

    def examine_as_the_disk_fills(*case):
        checked.append(1)
        disk.full = True
        return examine(*case)

    monkeypatch.setattr(checking, "examine", examine_as_the_disk_fills)
    world.break_models(node, hang=True)
    node.add("The port is 8080", agent="dee")
    node.confirm(claim.id, agent="cy")
    world.heal()
    world.run(30)
    assert (node.status().warning_codes, checked) == (["cannot_write"], [1])
    disk.full = False
    world.settle()
    assert (node.get(claim.id).layer, len(node.conflicts()), checked) == (0, 1, [1])


class Picky(WordEmbedder):
    calls = 0

    def embed(self, texts):
        self.calls += 1
        if "poison" in texts[0]:
            raise Unavailable("it cannot read that")
        return super().embed(texts)


def test_many_cells_that_a_model_fails_on_are_tried_slowly_and_do_not_stop_the_rest():
    world = Simulation(1, embedder=(embedder := Picky()))
    node = world.nodes[0]
    node.add_many([Draft(f"poison {number}") for number in range(scheduler.MANY_FAILURES + 1)])
    world.run(60)
    before = embedder.calls
    world.run(10 * scheduler.PAUSE_S)
    assert embedder.calls - before == 10
    assert node.add("The port is 80", wait=True).check == "done"


def test_a_node_that_is_cut_off_must_still_converge(sayso_cluster):
    a, b, c = sayso_cluster.nodes
    c.cut_off([a.name, b.name])
    a.add("The port is 80")
    with pytest.raises(AssertionError, match="the same diffs"):
        sayso_cluster.settle(within_s=5)


def test_time_does_not_run_back_after_an_action_that_outlasts_the_run(sayso_cluster):
    node = sayso_cluster.nodes[0]
    sayso_cluster.after(0.5, lambda: node.inbox(timeout=10))
    start = node.add("The port is 80").written_at
    sayso_cluster.run(1)
    assert (node.add("The host is db1").written_at - start).total_seconds() > 10


@pytest.mark.parametrize("hang", [False, True])
def test_a_conflict_written_while_the_models_are_broken_is_found_once_they_are_back(sayso_cluster, hang):
    a, b, c = sayso_cluster.nodes
    sayso_cluster.break_models(a, b, c, hang=hang)
    a.add("The database is Postgres", agent="ana")
    assert b.add("The database is MySQL", agent="ben", wait=True).check == "pending"
    assert len(c.search("database")) == 2  # By keywords.
    assert (c.status().backlog, "model_failing" in c.status().warning_codes) == (2, not hang)
    with pytest.raises(Refused, match="backlog"):
        c.wait(timeout=5)
    sayso_cluster.heal()
    sayso_cluster.settle()
    assert (len(c.conflicts()), c.wait().warnings) == (1, [])


def test_a_crash_between_the_commits_of_an_import_is_made_good_by_the_next(sayso_cluster):
    node = sayso_cluster.nodes[0]

    def read(text, run):
        return node.import_notes([Draft(text)], [Row()], run=run, origin="notes.md")

    read("Builds run on every push to main", "first")
    sayso_cluster.settle()
    sayso_cluster.after(0.001, lambda: sayso_cluster.restart(node))  # The first commit is on disk, and unanswered.
    with pytest.raises(Unavailable, match="is down"):
        read("Builds run on every push to trunk", "second")
    assert len(node.cells()) == 2
    assert read("Builds run on every push to trunk", "third").changed == 1
    assert [cell.text for cell in node.cells()] == ["Builds run on every push to trunk"]


def test_a_search_finds_a_vector_whose_commit_is_not_yet_announced(sayso_cluster):
    node = sayso_cluster.nodes[0]
    node.add("The port is 80")
    sayso_cluster.run(0.001)
    assert len(node.search("unrelated", by="vectors")) == 1


def test_a_beacon_hears_of_a_cell_from_another_node(sayso_cluster):
    a, b, _ = sayso_cluster.nodes
    b.add_beacon("database", agent="ben")
    cell = a.add("The database is Postgres", agent="ana")
    assert [(each.kind, each.cell.id) for each in b.inbox(agent="ben", timeout=10).notices] == [("match", cell.id)]


def test_a_beacon_hears_of_a_cell_whose_reporter_is_distrusted_before_it_is_embedded(sayso_cluster):
    a, b, _ = sayso_cluster.nodes
    b.add_beacon("database", agent="ben")
    sayso_cluster.break_models(b)
    texts = [a.add(f"The database is {name}", agent=name, wait=True).text for name in ("postgres", "mysql")]
    sayso_cluster.distrust("sayso@n0")
    sayso_cluster.run(1)
    sayso_cluster.heal()
    sayso_cluster.settle()
    assert sorted(each.cell.text for each in b.inbox(agent="ben").notices) == sorted(texts)


def test_a_sweep_comes_by_itself_after_its_hours(sayso_cluster):
    node = sayso_cluster.nodes[0]
    node.add("The database is Postgres")
    sayso_cluster.run(chores.LONGEST_NAP_S)
    assert node.checkup().sweep is None
    sayso_cluster.skip(days=1)
    sayso_cluster.run(chores.LONGEST_NAP_S)
    assert node.checkup().sweep.cells == 1


def test_what_needs_a_real_machine_is_refused(sayso_cluster):
    node = sayso_cluster.nodes[0]
    for attempt in (node.compact, node.sign_in, lambda: node.invite("d")):
        with pytest.raises(Refused):
            attempt()
