"""Nothing that an author does to its own cell, short of changing what it says, moves a penalty or undoes a ruling."""

from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sayso import Refused
from sayso.store.catalog import bare_text
from sayso.testing import Simulation

ACTS = ["full stop", "capitals", "tag", "type", "expiry", "say again", "retract and say again", "upsert", "value"]
RULINGS = [None, ("dismiss", None), ("conflict", "ana"), ("conflict", "ben")]


def scores(node):
    return {each.author: each.score for each in node.trust() if each.score != 0.5}


def act_on(node, cell, act, step):
    agent = cell.author.partition("@")[0]
    if act == "retract and say again":
        node.retract(cell.id, agent=agent)
    if act == "value":
        return node.add(cell.text, agent=agent, key=f"{agent}{step}", value=step)
    if act in ("say again", "retract and say again", "upsert"):
        key = f"{agent}'s" if act == "upsert" else None
        return node.add(cell.text, agent=agent, tags=[f"again{step}"], key=key)
    text = {
        "full stop": cell.text.removesuffix(".") + "." * (not cell.text.endswith(".")),
        "capitals": cell.text.upper(),
    }
    fields = {
        "tag": {"tags": [f"t{step}"]},
        "type": {"type": "risk"},
        "expiry": {"expires_at": cell.written_at + timedelta(99)},
    }
    try:
        return node.revise(cell.id, text.get(act, cell.text), agent=agent, **fields.get(act, {}))
    except Refused:
        assert node.get(cell.id).status == "wrong"
        return cell


@settings(max_examples=60)
@given(
    backed=st.sampled_from([None, "ana", "ben"]),
    ruling=st.sampled_from(RULINGS),
    acts=st.lists(st.tuples(st.sampled_from(["ana", "ben"]), st.sampled_from(ACTS)), min_size=1, max_size=5),
)
def test_saying_it_again_changes_nothing(backed, ruling, acts):
    world = Simulation(["a", "b"], seed=1)
    homes = dict(zip(("ana", "ben"), world.nodes, strict=True))
    a, cells = world.nodes[0], {}
    for agent, port in (("ana", 80), ("ben", 90)):
        cells[agent] = homes[agent].add(f"The port is {port}", agent=agent)
        world.settle()
    (dispute,) = a.conflicts()
    if backed:
        a.confirm(cells[backed].id, agent="cy")
    if ruling:
        a.resolve(dispute.id, ruling[0], wrong=ruling[1] and cells[ruling[1]].id)
    world.settle()

    def standing(node):
        answer = node.ask("What is the port?")
        said = {bare_text(cell.text) for cell in answer.cells}
        return scores(node), [each.id for each in node.conflicts()], answer.outcome, said

    before = standing(a)
    for step, (agent, act) in enumerate(acts):
        cells[agent] = act_on(homes[agent], cells[agent], act, step)
        world.settle()
        assert standing(a) == standing(homes["ben"]) == before


@pytest.fixture
def dispute(world, a):
    a.add("The port is 80", agent="ana")
    a.add("The port is 90", agent="ben")
    world.settle()
    return a.conflicts()[0]


def test_changing_what_it_says_is_a_new_dispute(world, a, dispute):
    a.revise(dispute.prior.id, "The port is 85", agent="ana")
    world.settle()
    assert ([each.id == dispute.id for each in a.conflicts()], scores(a)) == ([False], {"ben@a": 0.45})


def test_a_restatement_takes_its_original_s_place_in_the_dispute_and_in_a_ruling(world, a, dispute):
    again = a.revise(dispute.prior.id, "The port is 80.", agent="ana")
    assert ([each.id for each in again.disputes], a.get(dispute.prior.id).disputes) == ([dispute.id], [])
    a.confirm(again.id, agent="cy")
    assert (a.get(again.id).backers, scores(a)) == (["cy@a"], {"ana@a": 0.52, "ben@a": 0.45})
    a.resolve(dispute.id, "conflict", wrong=again.id)
    assert (a.get(again.id).status, scores(a)) == ("wrong", {"ana@a": 0.47})
    a.resolve(dispute.id, "reopen")
    assert a.get(again.id).status == "live"


def test_words_that_were_wrong_can_be_said_anew_once_the_winner_is_gone(a, dispute):
    a.resolve(dispute.id, "conflict", wrong=dispute.prior.id)
    assert "ruled these words wrong" in a.add("The port is 80", agent="ana").warnings[0]
    a.retract(dispute.new.id)
    assert a.add("The port is 80", agent="ana").status == "live"


def test_archiving_a_duplicate_leaves_the_other_way_of_saying_it(a):
    first, second = (a.add("The port is 80", agent="ana", tags=[tag], wait=True) for tag in "xy")
    a.link(second.id, "replaces", first.id, agent="ben")
    a.resolve(a.review().items[0].id, "replaces")
    assert [a.get(each.id).status for each in (first, second)] == ["archived", "live"]


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("Deploys are on", ' "deploys,  are ON!" ', True),
        ("数据库已满", "数据库已满。", True),
        ("web-app's port is 80", "Web app\u2019s port is **80**", True),
        ("Lint *.py and *.js", "Lint .py and .js", False),
        ("The limit is 1.5", "The limit is 15", False),
        ("Use -v", "Use -V", False),
        ("a != b", "a = b", False),
        ("Commit .env", "Commit env", False),
        ("???", "!!!", False),
    ],
)
def test_what_counts_as_the_same_words(one, other, same):
    assert (bare_text(one) == bare_text(other)) == same
