"""What `ask`, `check`, `search` and `history` make of a fact that changes, with the scripted detector."""

from datetime import UTC, datetime, timedelta

import pytest

from sayso import Draft, Invalid, Refused
from sayso.store import log
from sayso.testing import Simulation

QUESTION = "What is the port?"


def year(number):
    return datetime(number, 1, 1, tzinfo=UTC)


def told(node, **how):
    answer = node.ask(QUESTION, **how)
    return answer.outcome, sorted(cell.text for cell in answer.cells), [cell.text for cell in answer.earlier]


def moved(node):
    return {each.author: each.score for each in node.trust() if each.score != 0.5}


def write(node, *notes, **how):
    return [node.add(text, agent=agent, wait=True, **how) for agent, text in notes]


def test_an_agent_just_writes_the_new_fact(world, a, b):
    old, new = write(a, ("ana", "The port is 80"), ("ben", "The port is now 90"))
    world.settle()
    assert told(b) == ("answer", [new.text], [old.text])
    assert [(hit.text, hit.outdated) for hit in b.search("The port is 80")] == [(new.text, False), (old.text, True)]
    assert [b.check(claim).verdict for claim in (old.text, "The port is 90")] == ["contradicts", "supports"]
    assert (moved(b), b.review().total, b.conflicts(), b.get(old.id).contradictions) == ({}, 0, [], 1)
    assert [cell.id for cell in b.history(new.id).versions] == [old.id, new.id]
    assert (len(b.cells()), b.promotion(old.id).refusal) == (2, "outdated")


@pytest.mark.parametrize("end", ["retract", "dismiss", "expire"])
def test_being_out_of_date_ends_with_its_cause(world, a, end):
    old = a.add("The port is 80", agent="ana")
    new = a.add("The port is now 90", agent="ben", expires_at=old.written_at + timedelta(1), wait=True)
    {
        "retract": lambda: a.retract(new.id),
        "dismiss": lambda: a.resolve(new.outdates[0].id, "dismiss"),
        "expire": lambda: world.skip(days=2),
    }[end]()
    assert (a.get(old.id).outdated, old.text in told(a)[1], told(a)[0]) == (False, True, "answer")


@pytest.mark.parametrize("second", ["ana", "ben"])
@pytest.mark.parametrize("rounds", [1, 3])
def test_a_fact_that_goes_back_is_current_again(a, second, rounds):
    write(a, *[("ana", "The port is 80"), (second, "The port is now 90")] * rounds)
    (back,) = write(a, ("ana", "The port is 80"))
    assert (back.created, told(a), moved(a)) == (True, ("answer", [back.text], ["The port is now 90"]), {})
    assert (a.search("port")[0].id, a.check(back.text).verdict, a.review().total) == (back.id, "supports", 0)


@pytest.mark.parametrize("how", [{}, {"tags": ["again"]}])
@pytest.mark.parametrize("rounds", [1, 2])
def test_a_fact_goes_back_before_anything_has_been_checked(world, a, how, rounds):
    there_and_back = [Draft("The port is now 90", "ben"), Draft("The port is 80", "ana", **how)]
    a.add_many([Draft("The port is 80", "ana"), *there_and_back * rounds])
    world.settle()
    assert (told(a), moved(a)) == (("answer", ["The port is 80"], ["The port is now 90"]), {})


def test_a_repeat_from_before_the_change_brings_nothing_back(world, a):
    a.add_many([Draft("The port is 80", "ana")] * 2 + [Draft("The port is now 90", "ben")])
    world.settle()
    assert (told(a)[1], len(a.cells())) == (["The port is now 90"], 2)


def test_stating_the_new_fact_flatly_is_no_quarrel_with_the_old(a):
    write(a, ("ana", "The port is 80"), ("ben", "The port is now 90"), ("cy", "The port is 90"))
    assert (told(a)[0], a.review().total, moved(a)) == ("answer", 0, {"ben@a": 0.52})


def test_new_tags_do_not_bring_an_outdated_cell_back(a):
    old, new = write(a, ("ana", "The port is 80"), ("ben", "The port is now 90"))
    tagged = a.revise(old.id, old.text + ".", agent="ana", tags=["net"], wait=True)
    assert (tagged.outdated, told(a)[:2], moved(a)) == (True, ("answer", [new.text]), {})


def test_one_author_s_clash_gives_the_later_and_awaits_review(a):
    write(a, ("ana", "The port is 80"), ("ana", "The port is 90"))
    assert (told(a), a.review().total, moved(a)) == (("answer", ["The port is 90"], ["The port is 80"]), 1, {})


@pytest.mark.parametrize(
    ("first", "second", "outcome"),
    [
        ({"source": "AGENTS.md:3"}, {"source": "AGENTS.md:40"}, "conflict"),
        ({"source": "AGENTS.md:3"}, {"source": "CLAUDE.md:40"}, "answer"),
        ({"source": "ticket:3"}, {"source": "ticket:40"}, "answer"),
        ({"said_at": year(2020)}, {"said_at": year(2020)}, "conflict"),
    ],
)
def test_notes_with_no_order_in_time_are_a_conflict(a, first, second, outcome):
    a.add("The port is 80", **first)
    a.add("The port is 90", wait=True, **second)
    assert (told(a)[0], a.review().total, moved(a)) == (outcome, 1, {})


@pytest.mark.parametrize("how", [{"key": "port"}, {}])
def test_another_author_s_revision_is_an_update(a, how):
    old = a.add("The port is 80", agent="ana", **how)
    a.revise(old.id, "The port is 90", agent="ben", wait=True)
    assert (told(a), a.review().total, moved(a)) == (("answer", ["The port is 90"], [old.text]), 0, {})


def test_a_key_does_not_displace_a_constraint(a):
    a.add("The port is 80", agent="ana", key="port", type="constraint")
    a.add("The port is 90", agent="eve", key="port", wait=True)
    assert (told(a)[0], a.review().total, moved(a)) == ("conflict", 1, {})
    assert (a.check("The port is 90").verdict, len(a.search("port")), a.lookup("port").author) == (
        "contradicts",
        2,
        "eve@a",
    )
    a.retract(a.add("Never mind", agent="eve", key="port").id, agent="eve")
    assert told(a)[:2] == ("answer", ["The port is 80"])


def test_an_objection_restores_a_cell_that_lost_its_key(a):
    old = a.add("The port is 80", agent="ana", key="port")
    a.add("Never mind", agent="eve", key="port", wait=True)
    assert [hit.id for hit in a.search("80", by="keywords")] == []
    a.confirm(old.id, agent="ana")
    assert ([hit.id for hit in a.search("80", by="keywords")], told(a)[0]) == ([old.id], "conflict")


def test_a_backdated_write_does_not_take_a_key(a):
    a.add("The port is 80", agent="ana", key="port")
    a.add("The port is now 90", agent="eve", key="port", said_at=year(2020), wait=True)
    assert (told(a)[:2], a.lookup("port").author) == (("answer", ["The port is 80"]), "ana@a")


@pytest.mark.parametrize("rebuke", ["objection", "ruling"])
def test_a_lie_gains_nothing_by_being_reworded(a, rebuke):
    old, lie = write(a, ("ana", "The port is 80"), ("eve", "The port is now 90"))
    if rebuke == "objection":
        a.confirm(old.id, agent="ana")
    else:
        a.resolve(lie.outdates[0].id, "conflict", wrong=lie.id)
    write(a, ("eve", "The port is now 91"))
    assert (told(a)[0], a.get(old.id).outdated) == ("conflict", False)


def test_a_fact_goes_back_and_forth_between_many_authors(a):
    for number in range(6):
        (last,) = write(a, (f"agent{number}", f"The port is now {80 + number % 2}{' (seen)' * (number > 3)}"))
        assert (told(a)[:2], moved(a), a.review().total) == (("answer", [last.text]), {}, 0)


def test_correcting_an_update_does_not_bring_back_what_it_ended(a):
    _, new = write(a, ("ana", "The port is 80"), ("ben", "The port is now 90"))
    a.revise(new.id, "The port is 91", agent="ben", wait=True)
    assert (told(a)[:2], moved(a)) == (("answer", ["The port is 91"]), {})


def test_a_much_changed_fact_comes_back_when_a_passing_change_expires(world, a):
    *_, before, last = write(a, *(("ana", f"The port is now {number}") for number in range(40)))
    assert told(a)[2][0] == before.text
    a.add("The port is now 99", expires_at=last.written_at + timedelta(1), wait=True)
    world.skip(days=2)
    assert told(a)[:2] == ("answer", [last.text])


def test_rewording_a_note_about_the_past_leaves_it_there(a):
    old = a.add("The port is 80", said_at=year(2020))
    a.add("The port is 90", said_at=year(2022), wait=True)
    a.revise(old.id, "The port is 80 (per the wiki)", wait=True)
    assert told(a)[:2] == ("answer", ["The port is 90"])


def test_the_displaced_author_objects_in_one_call_and_can_take_that_back(a):
    old, new = write(a, ("ana", "The port is 80"), ("eve", "The port is now 90"))
    a.confirm(old.id, agent="ana")
    a.confirm(old.id, agent="ana")
    (objection,) = a.links(old.id)
    assert (told(a)[0], a.review().total) == ("conflict", 1)
    a.unlink(objection.id, agent="ana")
    assert (told(a)[:2], moved(a)) == (("answer", [new.text]), {})
    with pytest.raises(Refused, match="only another author"):
        a.confirm(new.id, agent="eve")


@pytest.mark.parametrize("policy", [{"contradiction.updates": "dispute"}, {"contradiction.mode": "review"}])
@pytest.mark.parametrize("second", ["ana", "ben"])
def test_under_these_policies_no_finding_outdates_anything(policy, second):
    (a,) = Simulation(["a"], policy=policy).nodes
    old, _ = write(a, ("ana", "The port is 80"), (second, "The port is now 90"))
    assert (told(a)[0], a.get(old.id).outdated, a.review().total) == ("conflict", False, 1)


def test_an_update_is_seen_before_the_backlog_reaches_it(a):
    a.add_many([Draft("The port is 80", "ana"), Draft("The port is now 90", "ben")])
    assert told(a) == ("answer", ["The port is now 90"], ["The port is 80"])


@pytest.mark.parametrize("how", [{"key": "port"}, {}])
def test_when_it_was_said_orders_two_notes_and_not_arrival(a, how):
    for number, port in ((2022, 90), (2018, 70), (2020, 80)):
        a.add(f"The port is {port}", said_at=year(number), wait=True, **how)
    assert told(a)[:2] == ("answer", ["The port is 90"])
    assert [told(a, as_of=year(number))[1] for number in (2017, 2019, 2021)] == [
        [],
        ["The port is 70"],
        ["The port is 80"],
    ]
    assert [(hit.text, hit.outdated) for hit in a.search("port", as_of=year(2019))] == [("The port is 70", False)]
    assert [cell.said_at for cell in a.cells(as_of=year(2019))] == [year(2018)]


def test_as_of_reads_what_has_since_been_withdrawn(world, a):
    first = a.add("The port is 80")
    world.skip(days=2)
    second = a.revise(first.id, "The port is 90")
    world.skip(days=2)
    a.retract(second.id)
    seen = [told(a, as_of=first.written_at + timedelta(days))[1] for days in (1, 3, 5)]
    assert seen == [[first.text], [second.text], []]
    a.forget(first.id)
    assert a.cells(as_of=first.written_at + timedelta(1)) == []


def test_a_time_must_have_a_zone_and_must_have_come(a):
    with pytest.raises(Invalid, match="in the future"):
        a.add("The port is 80", said_at=year(9000))
    with pytest.raises(Invalid, match="before 1970"):
        a.add("The port is 80", said_at=year(1950))
    with pytest.raises(Invalid, match="timezone"):
        a.ask(QUESTION, as_of=year(2020).replace(tzinfo=None))


def test_unknown_comes_with_the_nearest_cells(a):
    a.add("The port of billing is 80")
    answer = a.ask("What is the owner of billing?")
    assert (answer.outcome, answer.cells, [cell.text for cell in answer.near]) == (
        "unknown",
        [],
        ["The port of billing is 80"],
    )


def test_a_contrarian_s_word_alone_is_no_answer(a):
    for number in range(3):
        write(a, (f"honest{number}", f"Flag{number} is on"), ("eve", f"Flag{number} is off"))
    (alone,) = write(a, ("eve", "The port is 80"))
    answer = a.ask(QUESTION)
    assert (moved(a), answer.outcome, answer.near[0].id) == ({"eve@a": 0.35}, "unknown", alone.id)
    assert ("0.35" in answer.warnings[0], a.check(alone.text).verdict) == (True, "silent")
    assert told(a, min_trust=0)[0] == "answer"
    a.confirm(alone.id, agent="ana")
    assert told(a)[0] == "answer"


@pytest.mark.parametrize("how", [{"key": "port"}, {}])
def test_ask_reads_no_more_after_many_updates_than_after_few(monkeypatch, how):
    def cells_read(updates):
        world = Simulation(["a"])
        (a,) = world.nodes
        a.add_many([Draft(f"The port is now {number}", "ab"[number % 2], **how) for number in range(updates)])
        world.settle()
        read, cell = set(), log.cell
        with monkeypatch.context() as patch:
            patch.setattr(log, "cell", lambda txn, cell_id: read.add(cell_id) or cell(txn, cell_id))
            assert told(a)[:2] == ("answer", [f"The port is now {updates - 1}"])
        assert a.search("port")[0].text == f"The port is now {updates - 1}"
        return len(read)

    assert cells_read(400) <= 1.3 * cells_read(150)
