"""The simulator drives the production core: its scheduler, its chores, and operations that take several commits."""

import math

import pytest

from sayso import Draft, Refused, Unavailable
from sayso.node.core import chores, scheduler
from sayso.node.memory import checking, inboxes
from sayso.node.memory.views import Row
from sayso.node.sim import scenario
from sayso.node.sim.run import play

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
    monkeypatch.setattr(scheduler.Scheduler, "_until_a_retry_s", lambda *_: math.inf)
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


def test_a_planted_bug_that_a_retry_gets_past_is_found(violations, monkeypatch):
    gather, once = checking.gather, [KeyError("planted")]

    def stumble(*arguments):
        if once:
            raise once.pop()
        return gather(*arguments)

    monkeypatch.setattr(checking, "gather", stumble)
    with pytest.raises(KeyError, match="planted"):
        violations()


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
