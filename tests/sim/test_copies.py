"""`copies=N`: a write that is answered is on N disks, and one that is not says what became of it."""

from functools import partial

import pytest

from sayso import Draft, Invalid, Refused, TooFewCopies
from sayso.gossip import holders
from sayso.node.memory.views import Row
from sayso.node.sim import scenario
from sayso.node.sim.run import play
from sayso.store import log
from sayso.testing import Simulation


def disks(simulation, diff_id):
    return {host.name for host in simulation._cluster.hosts if log.holds(host.store, bytes.fromhex(diff_id))}


def host(simulation, name):
    return simulation._cluster.host(name)


def now(simulation):
    return simulation._cluster.loop.now


@pytest.fixture
def three():
    simulation = Simulation(3, detector="off")
    yield simulation
    assert not any(each.gossip.holders._by_position for each in simulation._cluster.running())


def test_every_kind_of_write_is_on_the_disks_when_it_is_answered(three):
    node = three.nodes[0]
    assert disks(three, node.add("Without copies.").id) == {"n0"}
    cell = node.add("The port is 1.", copies=3)
    assert len(disks(three, cell.id)) == 3
    assert len(disks(three, node.revise(cell.id, "The port is 2.", copies=3, wait=True).id)) == 3
    assert len(disks(three, node.add_each([Draft(""), Draft("One of two.")], copies=3)[1].cell.id)) == 3
    cells = node.add_many([Draft(f"Note {number}.") for number in range(3 * holders.SINGLY)], copies=3)
    assert {len(disks(three, each.id)) for each in cells} == {3}


def test_an_import_waits_for_the_diffs_that_replace_its_edited_notes_and_for_notes_already_held(three):
    def take(text, run, copies):
        return three.nodes[0].import_notes([Draft(text)], [Row()], run=run, origin="file", copies=copies)

    host(three, "n1").store.full = True
    take("The port of the web server is 1.", "first", 1)
    with pytest.raises(TooFewCopies):
        take("The port of the web server is 1.", "again", 3)
    host(three, "n1").store.full = False
    assert take("The port of the web server is 2.", "edited", 3).changed == 1
    latest = next(log.positions(host(three, "n0").store, reverse=True))
    assert len(disks(three, latest[8:].hex())) == 3


def test_a_bundle_waits_for_its_diffs_whether_or_not_they_are_new_here(three):
    three.partition("n0")
    cell = three.nodes[0].add("The port is 1.")
    bundle = three.nodes[0].read_diffs().diffs
    with pytest.raises(TooFewCopies):
        three.nodes[0].add_diffs(bundle, copies=2)
    assert three.nodes[1].add_diffs(bundle, copies=2).stored == 1
    assert len(disks(three, cell.id)) == 3


def test_a_peer_with_a_full_disk_acknowledges_the_frame_and_is_no_copy(three):
    host(three, "n2").store.full = True
    with pytest.raises(TooFewCopies, match=r"stored locally.* 2 of the 3 nodes.* no confirmation from n2") as short:
        three.nodes[0].add("The port is 1.", copies=3)
    (cell_id,) = short.value.cells
    assert cell_id in str(short.value)
    assert (short.value.copies, disks(three, cell_id)) == (2, {"n0", "n1"})

    three.after(3, lambda: setattr(host(three, "n2").store, "full", False))
    again = three.nodes[0].add("The port is 1.", copies=3)
    assert (again.id, again.created, len(disks(three, cell_id))) == (cell_id, False, 3)


def test_a_repeat_of_a_request_waits_for_the_first_cell(three):
    three.partition("n0")
    first = three.nodes[0].add("The port is 1.", request_id="once")
    with pytest.raises(TooFewCopies) as short:
        three.nodes[0].add("The port is 1.", request_id="once", copies=2)
    assert (short.value.cells, short.value.copies) == ([first.id], 1)


def test_a_peer_that_starts_during_the_wait_counts(three):
    three.crash("n2")
    three.run(1)
    three.after(4, partial(three.restart, "n2"))
    assert len(disks(three, three.nodes[0].add("The port is 1.", copies=3).id)) == 3


def test_a_peer_that_restarts_counts_once(three):
    three.crash("n2")
    for at_s in (1, 4):
        three.after(at_s, partial(three.restart, "n1"))
    with pytest.raises(TooFewCopies, match="has 1 linked peer") as short:
        three.nodes[0].add("The port is 1.", copies=3)
    assert short.value.copies == 2


def test_two_machines_with_one_key_count_once(three):
    three.crash("n2")
    three._faults.clone([host(three, "n1")])
    with pytest.raises(TooFewCopies) as short:
        three.nodes[0].add("The port is 1.", copies=3)
    assert sum(log.holds(each.store, bytes.fromhex(short.value.cells[0])) for each in three._cluster.hosts) == 3


def test_a_peer_that_is_removed_during_the_wait_stops_counting():
    simulation = Simulation(4, detector="off")
    for name in ("n2", "n3"):
        simulation.crash(name)
    simulation.after(1, lambda: host(simulation, "n0").perform(lambda node: node.remove("n1")))
    simulation.after(2, partial(simulation.restart, "n2"))
    with pytest.raises(TooFewCopies) as short:
        simulation.nodes[0].add("The port is 1.", copies=3)
    assert (short.value.copies, disks(simulation, short.value.cells[0])) == (2, {"n0", "n1", "n2"})


def test_copies_that_cannot_be_are_refused_before_anything_is_written(three):
    for copies in (0, -1, True, 1.0, "2"):
        with pytest.raises(Invalid, match="whole number"):
            three.nodes[0].add("The port is 1.", copies=copies)
    with pytest.raises(Refused, match=r"nothing was written.*the cluster has 3 nodes") as refusal:
        three.nodes[0].add("The port is 1.", copies=4)
    assert refusal.value.reason == "too_few_nodes"
    three.remove("n2")
    with pytest.raises(Refused, match="the cluster has 2 nodes"):
        three.nodes[0].add_many([Draft("The port is 1.")], copies=3)
    assert three.nodes[0].cells() == []


def test_more_copies_than_a_node_has_links_are_refused():
    simulation = Simulation(16, detector="off")
    with pytest.raises(Refused, match=r"gossip\.max_links"):
        simulation.nodes[5].add("The port is 1.", copies=15)
    assert len(disks(simulation, simulation.nodes[5].add("The port is 1.", copies=8).id)) >= 8


def test_a_crowd_of_writers_on_every_node_shares_its_questions_and_waits_for_no_quiet(three, monkeypatch):
    questions, word, answered = [], holders._question, []
    monkeypatch.setattr(holders, "_question", lambda positions: questions.append(positions) or word(positions))

    async def write(text, node):
        began, cell = now(three), await node.add(text, copies=3)
        answered.append((len(disks(three, cell.id)), now(three) - began < 0.5))

    for number in range(300):
        three.after(number / 300, partial(host(three, f"n{number % 3}").perform, partial(write, f"Note {number}.")))
    three.run(2)
    assert answered == [(3, True)] * 300
    assert len(questions) < 300  # Each write needs two peers' word.


def test_a_write_without_copies_asks_nothing(three, monkeypatch):
    monkeypatch.setattr(holders.Holders, "ask_once", pytest.fail)
    three.nodes[0].add("The port is 1.")
    three.run(5)
    assert host(three, "n0").process.gossip.holders.unsent == set()


def test_a_write_that_waits_for_copies_overtakes_a_queue(three):
    three.nodes[0].add_many([Draft(f"Note {number}. " + "x" * 2000) for number in range(300)])
    cell = three.nodes[0].add("The port is 1.", copies=2, type="task")
    assert len(disks(three, cell.id)) >= 2
    assert log.count(host(three, "n1").store) < 150


FAULTS = """
nodes = 4
workload = {writes = 20, per_s = 5, copies = 3}
detection = {kind = "off"}
fault = [
    {kind = "full_disk", names = ["n1", "n2"], at_s = 0.5, for_s = 1},
    {kind = "partition", names = ["n0"], at_s = 2, for_s = 12},
    {kind = "power_cut", names = ["n3"], at_s = 3, for_s = 2},
]
"""


def test_a_run_checks_every_claim_of_copies_and_finds_a_planted_one_that_needs_no_proof(tmp_path, monkeypatch):
    def violations():
        return "; ".join(play("s", scenario.load(str(tmp_path / "s.toml"), {}), 1).violations)

    def take_any_answer(self, link, ranges, now):
        self._prove(link, self.inquiries[link].asked)
        return on_answer(self, link, ranges, now)

    (tmp_path / "s.toml").write_text(FAULTS)
    assert violations() == ""
    on_answer = holders.Holders.on_answer
    monkeypatch.setattr(holders.Holders, "on_answer", take_any_answer)
    assert "copies, and fewer nodes had it" in violations()
