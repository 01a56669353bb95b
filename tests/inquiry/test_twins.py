"""Many agents who make one claim, and many who deny it, are one disagreement."""

from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from sayso.detect.protocols import AuthorAware
from sayso.node.sim.scripted import Scripted
from sayso.testing import Simulation

CLAIM, DENIAL, CHANGE = "The port is 80", "The port is 90", "The port is now 90"


class Counting(Scripted):
    def __init__(self):
        super().__init__(0, 1.0, 0.0)
        self.calls = 0

    def classify(self, prior, new):
        self.calls += 1
        return super().classify(prior, new)


def write(world, text, count, *, side=None, start=0, **fields):
    nodes = world.nodes
    return [
        nodes[at % len(nodes)].add(text, agent=f"{side or ('pro' if text == CLAIM else 'con')}{at}", **fields)
        for at in range(start, start + count)
    ]


def crowds(world, pro, con, text=DENIAL):
    """Each side is checked before the next is written."""
    sides = []
    for each, count in ((CLAIM, pro), (text, con)):
        sides.append(write(world, each, count))
        world.settle()
    return sides


def scores(node):
    return {each.author: each.score for each in node.trust()}


def told(node, cell):
    return [each.kind for each in node.inbox(agent=cell.author.partition("@")[0]).notices]


def home(world, cell):
    return next(node for node in world.nodes if cell.author.endswith(f"@{node.name}"))


def assert_one_disagreement(node, cells):
    (dispute,) = node.conflicts()
    assert [item.id for item in node.review().items] == [dispute.id]
    answer = node.ask("What is the port?")
    assert (answer.outcome, len(answer.cells), len(answer.disagreements)) == ("conflict", 2, 1)
    for cell in cells:
        (opposition,) = node.get(cell.id).disputes
        assert opposition.other.text != cell.text
        assert node.promotion(cell.id).refusal == "disputed"
    return dispute


@pytest.mark.parametrize("order", ["in turn", "interleaved", "apart"])
def test_two_crowds_are_one_disagreement_that_one_ruling_settles(order):
    models = Counting()
    world = Simulation(["a", "b"], seed=1, embedder=models, classifier=models)
    a, b = world.nodes
    if order == "in turn":
        pro, con = crowds(world, 12, 8)
    else:
        if order == "apart":
            world.partition(a)
        pro, con = [], []
        for at in range(0, 12, 2):
            pro += write(world, CLAIM, 2, start=at)
            con += write(world, DENIAL, 2 * (at < 8), start=at)
            world.run(1)
        world.heal()
        world.settle()
    dispute = assert_one_disagreement(b, pro + con)
    assert models.calls <= 2  # One for each order of the two texts.
    assert (dispute.prior_others, dispute.new_others) == (11, 7)
    assert {each.id for cell in pro + con for each in a.get(cell.id).disputes} == {dispute.id}
    assert {a.get(cell.id).layer for cell in pro + con} == {0}
    assert a.brief().text.count("The port") == 2
    assert [each.stance for each in a.check(CLAIM).cells] == ["contradicts", "supports"]
    assert all(told(home(world, cell), cell) == ["dispute"] for cell in pro + con)
    paid = {cell.author for cell in pro + con if any(each.change < 0 for each in a.ledger(cell.author).entries)}
    assert paid == {cell.author for cell in con[:4]}

    (item,) = a.review().items
    assert {each.author for each in item.costs[dispute.prior.id]} == {cell.author for cell in pro}
    assert {each.author for each in item.costs[dispute.new.id]} == {cell.author for cell in con}
    before = scores(a)
    a.resolve(dispute.id, "conflict", wrong=con[-1].id, seen=item.state)
    world.settle()
    assert (b.conflicts(), b.review().total, b.review().hints[0].ruled) == ([], 0, 1)
    assert [b.get(cell.id).status for cell in pro + con] == ["live"] * 12 + ["wrong"] * 8
    for cell in con:
        assert sum(min(0, each.change) for each in b.ledger(cell.author).entries) == -0.05
    assert all(told(home(world, cell), cell) == ["dispute", "ruling"] for cell in pro + con)
    assert [cell.text for cell in b.ask("What is the port?").cells] == [CLAIM]

    b.resolve(dispute.id, "reopen")
    world.settle()
    assert_one_disagreement(a, pro + con)
    assert scores(a) == before


def test_the_diffs_grow_in_step_with_the_crowds():
    def diffs(count):
        world = Simulation(["a"], seed=1)
        for at in range(count):
            write(world, CLAIM, 1, start=at, wait=True), write(world, DENIAL, 1, start=at, wait=True)
        assert sum(cell.contradictions for cell in world.nodes[0].cells()) == 16
        return world.nodes[0].status().diffs

    assert diffs(15) - diffs(5) == 20 * 5  # A cell, and its confirmations of the four in front.


def test_a_late_twin_is_disputed_before_it_is_checked(world, a):
    crowds(world, 5, 1)
    world.break_models("a", "b", hang=True)
    late = a.add(CLAIM, agent="late")
    assert ([each.id for each in late.disputes], told(a, late)) == ([a.conflicts()[0].id], ["dispute"])


@pytest.mark.parametrize("act", ["retract", "forget"])
def test_others_step_up_when_the_front_goes(world, a, b, act):
    pro, con = crowds(world, 10, 10)
    for cell in (*pro[:5], *con[:5]):
        options = {"only": True} if act == "forget" else {}
        getattr(home(world, cell), act)(cell.id, **options)
    world.settle()
    dispute = assert_one_disagreement(b, pro[5:] + con[5:])
    assert min(scores(a)[cell.author] for cell in pro[5:] + con[5:]) == 0.5
    a.resolve(dispute.id, "conflict", wrong=pro[-1].id)
    assert {a.get(cell.id).status for cell in pro[5:]} == {"wrong"}


def test_a_front_that_expires_leaves_no_twin_undisputed(world, a):
    soon = a.add("The clock is right").written_at + timedelta(1)
    write(world, CLAIM, 5, expires_at=soon)
    pro = write(world, CLAIM, 6, start=5)
    con = write(world, DENIAL, 5, expires_at=soon)
    con = write(world, DENIAL, 6, start=5, expires_at=datetime(2999, 1, 1, tzinfo=UTC))
    world.settle()
    world.skip(2)
    assert_one_disagreement(a, pro + con)


def test_others_step_up_when_the_front_is_distrusted(world, a, b):
    pro = [b.add(CLAIM, agent=f"pro{at}") for at in range(4)]
    world.settle()
    pro = [a.add(CLAIM, agent=f"pro{at}") for at in range(6)]
    con = a.add(DENIAL, agent="con", wait=True)
    a.distrust("b")
    world.settle()
    assert_one_disagreement(a, [*pro, con])


def test_cells_that_are_outdated_for_a_while_still_meet_a_later_note():
    world = Simulation(["a"], seed=1)
    (a,) = world.nodes
    pro, con = crowds(world, 6, 6)
    write(world, "The port is now 70", 6, side="news", expires_at=pro[0].written_at + timedelta(1))
    world.settle()
    last = a.add("The port is now 60", agent="last", wait=True)
    world.skip(2)
    world.settle()
    cells = [a.get(cell.id) for cell in pro + con]
    assert all(cell.outdated or last.id in {each.other.id for each in cell.disputes} for cell in cells)


@pytest.mark.parametrize("withdrawn", [1, 4])
def test_a_dismissal_holds_for_those_who_step_up(world, a, withdrawn):
    pro, con = crowds(world, 6, 6)
    a.resolve(a.conflicts()[0].id, "dismiss")
    for cell in pro[:withdrawn] + con[:withdrawn]:
        a.retract(cell.id)
    world.settle()
    assert (a.conflicts(), a.get(pro[-1].id).disputes, a.ask("What is the port?").outcome) == ([], [], "answer")


def test_an_update_of_a_promoted_crowd_waits_for_one_ruling(world, a):
    pro, con = crowds(world, 8, 8, CHANGE)
    dispute = assert_one_disagreement(a, pro + con)
    before = scores(a)
    a.resolve(dispute.id, "replaces")
    world.settle()
    assert ({a.get(cell.id).status for cell in pro}, scores(a)) == ({"archived"}, before)
    assert [cell.text for cell in a.ask("What is the port?").cells] == [CHANGE]


def test_an_update_that_prevails_outdates_every_twin_for_as_long_as_one_of_its_own_stands():
    world = Simulation(["a"], seed=1, policy={"promotion.layer1_confirmers": 50, "promotion.layer2_confirmers": 50})
    (a,) = world.nodes
    pro, con = crowds(world, 10, 9, CHANGE)
    assert_one_disagreement(a, pro + con)
    con += write(world, CHANGE, 1, start=9)
    world.settle()
    assert (a.conflicts(), {a.get(cell.id).outdated for cell in pro}) == ([], {True})
    assert Counter(told(a, cell)[-1] for cell in pro) == {"outdated": 10}
    write(world, CHANGE, 3, start=10)
    a.retract(con[0].id)
    world.settle()
    assert {a.get(cell.id).outdated for cell in pro} == {True}


def test_an_update_that_will_expire_outdates_every_twin_until_then():
    world = Simulation(["a"], seed=1, policy={"promotion.layer1_confirmers": 50, "promotion.layer2_confirmers": 50})
    (a,) = world.nodes
    pro = write(world, CLAIM, 7)
    change = a.add(CHANGE, agent="news", expires_at=pro[0].written_at + timedelta(1), wait=True)
    for at in range(7):
        a.confirm(change.id, agent=f"witness{at}")
    world.settle()
    assert {a.get(cell.id).outdated for cell in pro} == {True}
    late = a.add(CLAIM, agent="late", wait=True)
    assert [each.other.id for each in late.disputes] == [change.id]
    world.skip(2)
    con = a.add(DENIAL, agent="con", wait=True)
    assert all(con.id in {each.other.id for each in a.get(cell.id).disputes} for cell in (*pro, late))


def test_the_front_may_revise_its_cells_and_keep_their_words(world, a):
    pro, con = crowds(world, 4, 1)
    for _ in range(2):
        pro = [home(world, cell).revise(cell.id, CLAIM, agent=cell.author.partition("@")[0]) for cell in pro]
    world.settle()
    assert [node.status().backlog for node in world.nodes] == [0, 0]
    assert_one_disagreement(a, pro + con)


def test_a_follower_that_changes_its_mind_outdates_only_its_own_cell(world, a):
    pro, _ = crowds(world, 7, 5)
    a.add(DENIAL, agent="pro6")
    world.settle()
    assert [a.get(cell.id).outdated for cell in pro] == [False] * 6 + [True]
    assert len(a.conflicts()) == 1


def test_agents_who_each_speak_of_themselves_are_not_one_crowd():
    class OfPeople(Scripted, AuthorAware):
        def classify(self, prior, new, two_authors=False):
            return super().classify("", new) if two_authors else super().classify(prior, new)

    models = OfPeople(0, 1.0, 0.0)
    world = Simulation(["a"], seed=1, embedder=models, classifier=models)
    (a,) = world.nodes
    tea = write(world, "My drink is tea", 7, side="user")
    write(world, "My drink is coffee", 6, side="user")
    world.settle()
    assert [len(a.get(cell.id).disputes) for cell in tea] == [1] * 6 + [0]
    assert [(each.prior.author, each.prior_others) for each in a.conflicts()] == [(cell.author, 0) for cell in tea[:6]]
    a.resolve(a.conflicts()[0].id, "replaces")
    assert [a.get(cell.id).status for cell in tea] == ["archived"] + ["live"] * 6


@settings(max_examples=5)
@given(st.randoms(use_true_random=True))
def test_whatever_happens_every_twin_of_a_contradicted_claim_is_disputed(rng):
    world, cells = Simulation(["a", "b"], seed=1), []
    for at in range(24):
        node = rng.choice(world.nodes)
        cells.append((node, node.add(rng.choice([CLAIM, DENIAL]), agent=f"agent{at}")))
        if rng.random() < 0.3:
            node, cell = cells.pop(rng.randrange(min(3, len(cells))))
            node.retract(cell.id)
        rng.choice([world.heal, lambda: world.partition("a"), lambda: world.run(2), lambda: None])()
    world.heal()
    world.settle()
    assume(len({cell.text for _, cell in cells}) == 2)
    assert_one_disagreement(world.nodes[0], [cell for _, cell in cells])
