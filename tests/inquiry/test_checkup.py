"""The claim check, the sweep, the lists that need no model, and the audit."""

from datetime import UTC, datetime

import pytest

from sayso import Draft, Forbidden


def verdict(node, claim):
    checked = node.check(claim)
    return checked.verdict, [(cell.stance, cell.text) for cell in checked.cells]


def listed(found, kind):
    return [each.cells[0].text for each in found.findings if each.kind == kind]


def test_a_claim_is_supported_contradicted_retracted_or_unheard_of(world, a):
    a.add("The port is 80")
    a.retract(a.add("The owner is Mira").id)
    a.add("The password is hunter2", consent=False)
    world.settle()
    before = world.nodes[0].status().diffs
    assert verdict(a, "The port is 80 (I think)") == ("supports", [("supports", "The port is 80")])
    assert verdict(a, "The port is 90") == ("contradicts", [("contradicts", "The port is 80")])
    assert verdict(a, "The owner is Mira (I think)") == ("retracted", [("retracted", "The owner is Mira")])
    # A retracted cell is no evidence against a claim either.
    assert verdict(a, "The owner is Noor") == verdict(a, "The password is hunter2") == ("silent", [])
    assert world.nodes[0].status().diffs == before


def test_one_side_of_a_dispute_is_not_simply_supported(a):
    a.add("The port is 80", agent="ana")
    a.add("The port is 90", agent="ben", wait=True)
    assert verdict(a, "The port is 80") == (
        "contradicts",
        [("contradicts", "The port is 90"), ("supports", "The port is 80")],
    )


def test_a_sweep_nominates_duplicates_and_answered_problems_once_for_the_cluster(world, a, b):
    a.add("The port is 80", agent="ana")
    a.add("The port is 80 (from the logs)", agent="ana")
    problem = a.add("The disk is full", type="problem")
    fix = a.add("The disk is larger now", type="resolution")
    a.link(fix.id, "about", problem.id)
    assert sorted(each.hint for each in a.scan().nominations) == ["answers", "duplicate"]
    world.settle()
    assert (b.scan().sweep.already_raised, b.conflicts(), b.ask("What is the port?").outcome) == (2, [], "answer")
    answers, duplicate = b.review().items
    assert (answers.cell.id, answers.links) == (problem.id, ["about"])
    b.link(fix.id, "answers", problem.id)
    b.resolve(duplicate.id, "replaces")
    world.settle()
    after = a.review()
    assert (after.total, [(each.hint, each.matched) for each in after.hints]) == (0, [("answers", 1), ("duplicate", 1)])


def test_staleness_goes_by_type_and_by_the_last_confirmation(world, a, b):
    task, fact, backed, disputed = (
        a.add(text, type=kind, agent="ana")
        for text, kind in (("Rotate keys", "task"), ("Lone", "fact"), ("Backed", "fact"), ("The port is 80", "fact"))
    )
    a.confirm(backed.id, agent="ben")
    world.skip(days=20)
    assert (listed(a.checkup(), "stale"), a.get(task.id).stale, a.get(fact.id).stale) == ([task.text], True, False)
    world.skip(days=200)
    a.add("The port is 90", agent="ben", wait=True)
    triage = {each.id: each.triage for each in a.checkup().findings if each.kind == "stale"}
    assert triage == {task.id: "isolated", fact.id: "isolated", backed.id: "reconfirm", disputed.id: "contradicted"}
    a.confirm(backed.id, agent="ben")
    a.keep("stale", fact.id, agent="ana")
    world.settle()
    assert listed(b.checkup(), "stale") == [disputed.text, task.text]
    assert b.get(fact.id).backers == []
    assert listed(b.checkup(stale_days=1000), "stale") == []


def test_the_lists_that_need_no_model_and_keeping_an_entry(world, a, b):
    bare = a.add("We deploy with Nomad", type="decision", agent="ana")
    a.add("We pin versions because upgrades broke us", type="decision", tags=["build"])
    linked, why = a.add("We host in Frankfurt", type="decision"), a.add("Customers are in Germany")
    a.link(linked.id, "because", why.id)
    verbs = ("retries", "signs", "logs", "batches", "throttles", "encrypts", "expires", "mirrors")
    a.add_many([Draft(f"The payment gateway {verb} requests", tags=["pay"]) for verb in verbs])
    found = a.checkup()
    (crowd,) = (each for each in found.findings if each.kind == "crowded")
    assert listed(found, "unreasoned") == listed(found, "island") == [bare.text]
    assert (crowd.terms, crowd.why) == (["payment", "gateway", "requests"], "8 cells in default share this subject")
    with pytest.raises(Forbidden):
        a.keep("crowded", crowd.id, agent="ana")
    a.keep("crowded", crowd.id[:6])
    a.keep("island", bare.id, agent="ana")
    a.add("The payment gateway audits refunds", tags=["pay"])
    world.settle()
    assert ([each.kind for each in b.checkup().findings], b.checkup().kept) == (["unreasoned"], 2)
    b.keep("island", bare.id, undo=True)
    assert listed(b.checkup(), "island") == [bare.text]


def test_the_audit_lists_labels_that_the_evidence_does_not_bear_out(world, a, b):
    a.confirm(a.add("Sound", agent="ana").id, agent="ben")
    assert a.audit().findings == []
    a.confirm(a.add("Vouched for by a rogue", agent="ana").id, agent="rogue")
    world.distrust("rogue@a")
    a.add("The port is 80", agent="ana")
    a.confirm(a.add("The port is 90", agent="ben").id, agent="cy")
    a.add("Said twice", agent="ana")
    a.retract(a.add("Said twice", agent="ben").id, agent="ben")
    a.add("Personal", agent="ana")
    a.add("Personal", agent="ben", consent=False)
    lapsed = a.add("A trial licence", expires_at=datetime(2000, 1, 1, tzinfo=UTC))
    a.link(a.add("Built on it").id, "needs", lapsed.id)
    world.skip(10, "b")
    b.add("Post-dated")
    world.settle()
    assert {each.kind: each.cells[0].text for each in a.audit().findings} == {
        "weakly_verified": "Vouched for by a rogue",
        "outbacked": "The port is 80",
        "withdrawn_elsewhere": "Said twice",
        "unfounded": "Built on it",
        "consent_differs": "Personal",
        "from_the_future": "Post-dated",
    }


def test_an_island_is_a_note_that_has_nothing_to_do_with_the_rest(a):
    a.add_many([Draft(text) for text in ("Backups run nightly", "Backups are encrypted", "Restores need backups")])
    stray = a.add("Otters hold hands")
    a.add_many([Draft(text, namespace="odds") for text in ("Otters hold hands", "Tea is hot", "Paris is large")])
    assert [each.id for each in a.checkup().findings if each.kind == "island"] == [stray.id]


def test_a_problem_that_its_fix_has_outdated_is_still_nominated_to_be_closed(a):
    problem = a.add("The disk is full", type="problem")
    fix = a.add("The disk is larger", type="resolution", wait=True)
    assert ([each.hint for each in a.scan().nominations], a.get(problem.id).outdated) == (["answers"], True)
    a.link(fix.id, "answers", problem.id)
    assert (a.review().total, a.get(problem.id).outdated) == (0, True)
