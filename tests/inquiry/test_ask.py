"""The answer gate, on simulated nodes with the scripted detector."""

from datetime import UTC, datetime

import pytest

from sayso import Invalid
from sayso.node.sim import noisy_labels
from sayso.store import kinds
from sayso.testing import Simulation

QUESTION = "What is the port?"


def outcome(node, question=QUESTION, **how):
    answer = node.ask(question, **how)
    return answer.outcome, sorted(cell.text for cell in answer.cells)


def reasons(node, **how):
    return {each.text: each.reason for each in node.ask(QUESTION, **how).dropped}


def lose_trust(world, agent):
    """Three others each outback the agent once."""
    a = world.nodes[0]
    for number in range(3):
        a.add(f"Gauge {number} is low", agent=agent)
        a.confirm(a.add(f"Gauge {number} is high", agent=f"critic{number}").id, agent="second")
    world.settle()
    assert a.ledger(agent).score == 0.35


def test_it_answers_with_what_is_relevant_and_otherwise_says_unknown(world, a, b):
    assert outcome(a) == ("unknown", [])
    a.add("The port is 80")
    a.add("The owner is Mira")
    world.settle()
    assert outcome(b) == ("answer", ["The port is 80"])
    assert outcome(b, "What is the weather?") == outcome(b, namespace="elsewhere") == ("unknown", [])


def test_a_dispute_is_a_conflict_until_it_is_ruled_on(world, a, b):
    a.add("The port is 80", agent="ana")
    b.add("The port is 90", agent="ben")
    world.settle()
    (dispute,) = a.conflicts()
    assert outcome(a) == outcome(a, limit=1) == ("conflict", ["The port is 80", "The port is 90"])
    assert [each.dispute for each in b.ask(QUESTION).disagreements] == [dispute.id]
    a.resolve(dispute.id, "replaces")
    world.settle()
    assert (outcome(b), reasons(b)) == (("answer", ["The port is 90"]), {"The port is 80": "archived"})
    a.resolve(dispute.id, "dismiss")
    assert outcome(a) == ("answer", ["The port is 80", "The port is 90"])


def test_more_backers_alone_do_not_break_a_dispute_and_nor_does_low_trust_alone(world, a):
    lose_trust(world, "liar")
    honest = a.add("The port is 80", agent="ana")
    a.add("The port is 90", agent="liar", wait=True)
    assert outcome(a)[0] == "conflict"
    a.confirm(honest.id, agent="cy")
    assert (outcome(a), reasons(a)) == (("answer", ["The port is 80"]), {"The port is 90": "set_aside"})
    a.add("The port is 70", agent="dee", wait=True)
    assert outcome(a) == ("conflict", ["The port is 70", "The port is 80"])


def test_the_side_that_wins_is_heard_against_its_own_opponents(world, a):
    lose_trust(world, "liar")
    lie = a.add("The port is 80", agent="liar")
    winner, rival = a.add("The listener is 90", agent="ana"), a.add("The listener is 70", agent="ben", wait=True)
    a.confirm(winner.id, agent="cy")
    a.link(lie.id, "conflicts-with", winner.id)
    assert outcome(a, limit=1) == ("conflict", [rival.text, winner.text])


def test_many_worthless_disputes_do_not_hide_a_real_one(world, a):
    lose_trust(world, "liar")
    cell, real = a.add("The port is 80", agent="ana"), a.add("Nothing listens", agent="ben")
    a.confirm(cell.id, agent="cy")
    for number in range(60):
        a.link(a.add(f"Junk{number}", agent="liar").id, "conflicts-with", cell.id)
    assert outcome(a) == ("answer", [cell.text])
    a.link(real.id, "conflicts-with", cell.id)
    assert outcome(a) == ("conflict", [real.text, cell.text])


def test_a_report_that_the_nodes_rejected_is_no_conflict(world, a, b):
    prior, new = a.add("The port is 80", agent="ana"), a.add("The port is 90", agent="ben", wait=True)
    doubt = kinds.Opinion(bytes.fromhex(new.id), bytes.fromhex(prior.id), False, "test")
    for host in world._cluster.hosts:
        host.sign(lambda change: change.sign("sayso", doubt))
    world.settle()
    assert outcome(b)[0] == "answer"


def test_a_cell_that_falls_by_inheritance_is_not_answered_by_the_other_subject(a):
    base, port = a.add("The db is pg"), a.add("The port is 5432")
    a.link(port.id, "needs", base.id)
    a.add("The db is mysql", supersedes=base.id)
    a.resolve(a.review().items[0].id, "replaces")
    assert (outcome(a), len(a.history(port.id).versions)) == (("unknown", []), 1)


def test_cells_of_two_namespaces_say_why_they_conflict(a):
    a.add("The port is 80", namespace="shop/web")
    a.add("The port is 5432", namespace="shop/db")
    assert "different namespaces" in a.ask(QUESTION, namespace="shop").warnings[0]
    assert outcome(a, namespace="shop/db") == ("answer", ["The port is 5432"])


def test_each_dropped_cell_has_its_reason(world, a):
    a.add("The port is 1", expires_at=datetime(2000, 1, 1, tzinfo=UTC))
    a.retract(a.add("The port is 2").id)
    a.add("The port is 4", supersedes=a.add("The port is 3").id)
    a.add("The port is 5", consent=False)
    a.add("The port is 6", agent="rogue")
    world.distrust("rogue@a")
    assert outcome(a) == ("answer", ["The port is 4"])
    assert reasons(a) == {
        "The port is 1": "expired",
        "The port is 2": "retracted",
        "The port is 3": "superseded",
        None: "no_consent",
        "The port is 6": "distrusted",
    }


def test_many_old_versions_do_not_crowd_out_the_current_one(a):
    last = None
    for version in range(60):
        last = a.add(f"The port is {version}", supersedes=last).id
    assert outcome(a) == ("answer", ["The port is 59"])


def test_a_revision_answers_in_place_of_the_cell_that_matched(a):
    a.add("We moved it to 90", supersedes=a.add("The port is 80").id)
    assert outcome(a) == ("answer", ["We moved it to 90"])


def test_the_stricter_policies(world, a, b):
    cell = a.add("The port is 80", agent="ana")
    assert reasons(a, policy="provenance") == reasons(a, verified=True) == {cell.text: "unverified"}
    a.confirm(cell.id, agent="ben")
    assert outcome(a, policy="strict")[0] == "answer"
    assert reasons(a, min_trust=0.6) == {cell.text: "low_trust"}
    world.skip(days=91)
    assert (outcome(a, policy="provenance")[0], reasons(a, policy="strict")) == ("answer", {cell.text: "too_old"})
    a.keep("stale", cell.id, agent="ana")
    assert outcome(a, policy="strict")[0] == "unknown"
    a.confirm(cell.id, agent="ben")
    assert outcome(a, policy="strict")[0] == "answer"
    assert a.ledger("ana").score == 0.52


def test_an_age_or_trust_limit_does_not_break_a_tie(world, a):
    a.add("The port is 80", agent="ana")
    world.skip(days=10)
    a.add("The port is 90", agent="ben", wait=True)
    assert outcome(a, max_age_days=5)[0] == outcome(a, min_trust=0.5)[0] == "conflict"


def test_an_unverified_opponent_is_dropped_only_when_asked_and_is_still_named(a):
    a.confirm(a.add("The port is 80", agent="ana").id, agent="cy")
    rumour = a.add("The port is 90", agent="ben", wait=True)
    answer = a.ask(QUESTION, verified=True)
    assert (answer.outcome, outcome(a)[0]) == ("answer", "conflict")
    assert rumour.id[:8] in answer.warnings[0]


def test_cross_checking_needs_two_authors_who_agree_on_the_labels(a):
    def verdict():
        return reasons(a, policy="cross-checked").get("The port is 80", "passes")

    a.confirm(a.add("The port is 80", agent="ana").id, agent="cy")
    assert verdict() == "one_source"
    copy = a.add("The port is 80", agent="ben")
    assert verdict() == "passes"
    a.retract(copy.id, agent="ben")
    assert verdict() == "labels_differ"
    a.add("The port is 80", agent="dee")
    assert verdict() == "passes"
    lone = a.confirm(a.add("The port is 90", agent="fay").id, agent="cy")
    assert outcome(a, policy="cross-checked")[0] == "conflict"
    a.retract(lone.id)
    a.add("The port is 80", agent="eve", consent=False)
    assert outcome(a, policy="cross-checked") == ("unknown", [])


def test_a_problem_is_answered_on_the_word_of_its_author_or_a_judge(a):
    problem = a.add("The port is blocked", type="problem", agent="ana")
    fix = a.add("The port is open", type="resolution", agent="ben", wait=True)
    assert (fix.disputes, outcome(a), a.review().total) == ([], ("answer", [fix.text]), 0)
    assert "proposal" in a.link(fix.id, "answers", problem.id, agent="ben").warnings[0]
    assert (outcome(a)[0], [item.hint for item in a.review().items]) == ("answer", ["answers"])
    assert reasons(a) == {problem.text: "outdated"}
    a.link(fix.id, "answers", problem.id, agent="ana")
    assert a.review().total == 0
    assert (outcome(a), reasons(a)) == (("answer", [fix.text]), {problem.text: "answered"})


def test_an_answer_says_what_awaits_review(a):
    base, cell = a.add("The host is alpha", agent="ana"), a.add("The port is 80", agent="ana")
    a.link(cell.id, "builds-on", base.id)
    assert a.ask(QUESTION).warnings == []
    a.add("The host is beta", agent="ana", supersedes=base.id)
    a.retract(cell.id, agent="ben")
    assert ["depends on" in each or "proposes" in each for each in a.ask(QUESTION).warnings] == [True, True]


def test_with_no_models_it_goes_by_keywords_and_says_what_it_cannot_see():
    (node,) = Simulation(1, detector="off").nodes
    first, second = node.add("The billing port is 80"), node.add("The billing port is 90")
    answer = node.ask("What is the billing port?")
    assert (len(answer.cells), "detection is off" in answer.warnings[0]) == (2, True)
    node.link(first.id, "conflicts-with", second.id)
    assert outcome(node, "What is the billing port?")[0] == "conflict"
    assert outcome(node, "What is the capital of France?") == ("unknown", [])


@pytest.mark.parametrize(
    "how", [{"policy": "lax"}, {"limit": 0}, {"min_trust": 2}, {"max_age_days": float("nan")}, {"namespace": "/"}]
)
def test_bad_arguments_are_refused(a, how):
    with pytest.raises(Invalid):
        a.ask(QUESTION, **how)


def test_true_labels_give_no_unsafe_memory_and_flipped_ones_do():
    def counts(flipped, copies):
        return noisy_labels.play(noisy_labels.Store(noisy_labels.Experiment(nodes=2), 1, flipped, copies, range(24)))[0]

    true, noisy = counts(0, 1), counts(0.2, 1)
    assert true["refuse-on-conflict"] == {"answered": 8, "conflict": 16}
    assert true["provenance"] == {"answered": 16, "conflict": 8}
    assert noisy["provenance, conflicts ignored"]["unsafe"] > 0
    assert noisy["refuse-on-conflict"]["unreported"] == 0
    assert counts(0, 3)["cross-checked, 3 authors"] == {"answered": 16, "conflict": 8}
