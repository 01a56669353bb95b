"""Proposals, links, inherited contradictions, history and the queue, each across two nodes."""

from contextlib import nullcontext
from datetime import timedelta

import pytest

from sayso import Forbidden, Invalid, Judgement, Refused
from sayso.node.sim.scripted import Scripted
from sayso.testing import Simulation


def queue(node):
    return [(item.hint, item.cell.text) for item in node.review().items]


def test_a_dismissal_refunds_and_a_ruling_can_be_overridden(world, a, b):
    a.add("The port is 80", agent="ana")
    b.add("The port is 90", agent="ben")
    world.settle()
    (item,) = b.review().items
    scores = []
    for node, verdict, wrong in ((a, "dismiss", None), (b, "conflict", item.dispute.new.id), (a, "reopen", None)):
        node.resolve(item.id, verdict, wrong=wrong)
        world.settle()
        scores.append(([each.score for each in b.trust()], [(each.ruled, each.matched) for each in a.review().hints]))
    assert scores == [([0.5, 0.5], [(1, 0)]), ([0.5, 0.45], [(1, 1)]), ([0.45, 0.5], [])]


def test_in_review_mode_a_finding_waits_for_a_judge(world, a, b):
    world.set_policy({"contradiction.mode": "review"})
    prior = a.add("The port is 80", agent="ana")
    b.add("The port is 90", agent="ben")
    world.settle()
    (item,) = b.review().items
    assert (item.dispute.stage, a.get(prior.id).contradictions, a.ledger("ana").score) == ("suspect", 0, 0.5)
    assert a.ask("What is the port?").outcome == "conflict"
    b.resolve(item.id, "conflict")
    world.settle()
    assert (a.get(prior.id).contradictions, a.ledger("ana").score) == (1, 0.45)


@pytest.mark.parametrize("accepted", [True, False])
def test_another_agent_s_retraction_is_a_proposal(world, a, b, accepted):
    cell = a.add("The port is 80", agent="ana")
    world.settle()
    for _ in range(2):
        proposed = b.retract(cell.id, agent="ben", reason="It moved")
    world.settle()
    (item,) = a.review().items
    assert (proposed.status, "proposal" in proposed.warnings[0]) == ("live", True)
    assert (item.hint, item.id, item.raised_by, item.reason) == ("retract", cell.id, "ben@b", "It moved")
    with pytest.raises(Invalid, match="sayso keep retraction"):
        a.resolve(item.id, "dismiss")
    with pytest.raises(Forbidden):
        b.keep("retraction", cell.id, agent="ben")
    a.retract(cell.id) if accepted else a.keep("retraction", cell.id, agent="ana")
    world.settle()
    assert (queue(b), b.get(cell.id).status) == ([], "retracted" if accepted else "live")
    with pytest.raises(Refused, match="not marked") if accepted else nullcontext():
        a.keep("retraction", cell.id, undo=True)
    assert len(queue(a)) == (not accepted)


@pytest.mark.parametrize("by_link", [True, False])
def test_another_agent_s_supersession_is_a_proposal(world, a, b, by_link):
    world.set_policy({"contradiction.updates": "replace" if by_link else "dispute"})
    old = a.add("The owner is Mira", agent="ana")
    world.settle()
    new = b.add("The team is platform", agent="ben", supersedes=None if by_link else old.id)
    assert "proposal" in (b.link(new.id, "replaces", old.id, agent="ben") if by_link else new).warnings[0]
    world.settle()
    assert (queue(a), a.conflicts(), a.get(old.id).status) == ([("supersede", old.text)], [], "live")
    a.resolve(a.review().items[0].id, "replaces")
    world.settle()
    assert [(each.id, each.status) for each in b.history(new.id).versions] == [(old.id, "archived"), (new.id, "live")]


def test_a_proposal_does_not_keep_the_detector_from_the_pair(a):
    old = a.add("The port is 80", agent="ana", type="constraint")
    assert [each.stage for each in a.add("The port is 90", agent="ben", supersedes=old.id, wait=True).disputes] == [
        "open"
    ]


def test_a_contradiction_is_not_queued_as_a_mere_proposal(a):
    old = a.add("The port is 80", agent="ana", type="constraint")
    a.add("The port is 90", agent="ben", supersedes=old.id, wait=True)
    assert queue(a) == [("contradicts", old.text)]
    with pytest.raises(Invalid, match=a.conflicts()[0].id[:8]):
        a.resolve(old.id, "replaces")


def test_the_likeliest_come_first_and_an_expired_pair_leaves_unless_someone_pays():
    class Graded(Scripted):
        def classify(self, prior, new):
            """The later note gives the confidence."""
            return Judgement(super().classify(prior, new).stance, int(new[-2:]) / 100)

    world = Simulation(1, classifier=Graded(0, 1, 0))
    (node,) = world.nodes
    for subject, confidence in (("Port", 75), ("Size", 60), ("Age", 95), ("Rate", 85)):
        first = node.add(f"{subject} is 10", agent="ana")
        node.add(
            f"{subject} is {confidence}",
            agent="ben",
            wait=True,
            expires_at=first.written_at + timedelta(days=confidence),
        )
    assert [(each.hint, each.stage) for each in node.scan().nominations] == [("doubtful", "nominated")]
    assert [item.dispute.confidence for item in node.review().items] == [0.95, 0.85, 0.75, 0.6]
    world.skip(days=80)
    assert [item.dispute.confidence for item in node.review().items] == [0.95, 0.85, 0.75]


@pytest.mark.parametrize("verdict", ["dismiss", "conflict"])
def test_one_ruling_settles_every_copy_of_the_two_texts(world, a, b, verdict):
    for number in range(3):
        wrong = a.add("The port is 80", agent=f"ana{number}")
        b.add("The port is 90", agent=f"ben{number}")
    world.settle()
    (item,) = a.review().items
    (side,) = (each.id for each in (item.dispute.new, item.dispute.prior) if each.text == wrong.text)
    assert [(each.id, each.new_others, each.prior_others) for each in a.conflicts()] == [(item.id, 2, 2)]
    assert sum(cell.contradictions for cell in a.cells()) == 9
    a.resolve(item.id, verdict, wrong=side if verdict == "conflict" else None)
    world.settle()
    assert (b.conflicts(), len(b.cells())) == ([], 6 if verdict == "dismiss" else 3)
    b.resolve(item.id, "reopen")
    assert (len(b.conflicts()), sum(cell.contradictions for cell in b.cells())) == (1, 9)


def test_an_author_s_replaces_link_supersedes_until_it_is_removed(world, a, b):
    old, new = (a.add(text, agent="ana") for text in ("The owner is Mira", "The team is platform"))
    link = a.link(new.id, "replaces", old.id, agent="ana")
    assert a.link(new.id, "replaces", old.id, agent="ana").id == link.id
    with pytest.raises(Refused, match="no longer live"):
        a.link(old.id, "replaces", new.id, agent="ana")
    world.settle()
    assert (b.get(old.id).status, [each.verb for each in b.links(old.id)]) == ("superseded", ["replaces"])
    with pytest.raises(Forbidden):
        b.unlink(link.id, agent="ben")
    b.unlink(link.id)
    world.settle()
    assert (a.get(old.id).status, a.links(old.id)) == ("live", [])


def test_a_conflicts_with_link_is_a_suspect_that_moves_nothing(a):
    one, other = a.add("Tabs are required", agent="ana"), a.add("Spaces are required", agent="ben")
    a.link(other.id, "conflicts-with", one.id, agent="ben")
    assert [(each.stage, each.hint, each.paying) for each in a.conflicts()] == [("suspect", "conflicts-with", None)]
    assert a.get(one.id).contradictions == 0


def test_links_that_make_no_sense_are_refused(a):
    one, other = a.add("One"), a.add("Other", namespace="elsewhere")
    for arguments in ((one.id, "needs", one.id), (one.id, "likes", other.id), (one.id, "conflicts-with", other.id)):
        with pytest.raises(Invalid):
            a.link(*arguments)


@pytest.mark.parametrize("verb", ["builds-on", "needs", "because", "answers", "about"])
@pytest.mark.parametrize("how", ["contradicted", "superseded"])
def test_a_contradiction_travels_along_three_verbs(world, a, b, verb, how):
    base = a.add("The database is Postgres", agent="ana")
    dependent = a.add("Backups use pg_dump", agent="cy", namespace="ops")
    a.link(dependent.id, verb, base.id)
    new = a.add("The database is MySQL", agent="ana", supersedes=base.id if how == "superseded" else None)
    world.settle()
    inherited = [item for item in b.review().items if item.hint == "inherited"]
    expected = [(dependent.id, new.id, base.id)] if verb in ("builds-on", "needs", "because") else []
    assert [(item.cell.id, item.dispute.new.id, item.through.id) for item in inherited] == expected
    assert b.get(dependent.id).disputes == []
    world.set_policy({"contradiction.carried_by": "about"})
    assert ("inherited", dependent.text) in queue(a) if verb == "about" else len(queue(a)) == (how == "contradicted")


def test_it_travels_on_with_each_ruling_and_stops_at_a_dismissal(world, a, b):
    texts = ("The database is Postgres", "Backups use pg_dump", "Restores need pg_restore")
    base, middle, top = (a.add(text, agent="ana") for text in texts)
    a.link(middle.id, "builds-on", base.id)
    a.link(top.id, "needs", middle.id)
    a.add("The database is MySQL", agent="ben", wait=True)
    dispute, inherited = a.review().items
    assert [each.id for each in dispute.dependents] == [middle.id]
    a.resolve(dispute.id, "dismiss")
    assert queue(a) == []
    a.resolve(dispute.id, "replaces")
    a.resolve(inherited.id, "dismiss")
    assert queue(a) == []
    a.resolve(inherited.id, "replaces")
    world.settle()
    assert (queue(b), b.get(middle.id).status) == ([("inherited", top.text)], "archived")
    assert [(each.hint, each.matched) for each in b.review().hints] == [("contradicts", 1), ("inherited", 1)]
    assert b.resolve(inherited.id, "reopen").stage == "nominated"
    assert queue(b) == [("inherited", middle.text)]


def test_history_has_every_version_and_what_happened(world, a, b):
    first = a.add("The port is 80", agent="ana")
    a.confirm(first.id, agent="cy")
    second = a.add("The port is 90", agent="ana", supersedes=first.id)
    third = a.add("The port is 91", agent="ana", supersedes=second.id)
    a.retract(third.id, agent="ana", reason="A typo")
    a.forget(second.id, only=True)
    world.settle()
    history = b.history(second.id)
    assert [(each.text, each.status) for each in history.versions] == [
        (first.text, "superseded"),
        ("", "forgotten"),
        (third.text, "retracted"),
    ]
    assert [(each.what, each.reason) for each in history.events if each.what != "written"] == [
        ("confirmed", None),
        ("retracted", "A typo"),
        ("forgotten", None),
    ]
    assert history == b.history(first.id) == b.history(third.id)


def test_writing_a_retracted_claim_again_warns(world, a, b):
    gone = a.retract(a.add("The port is 80", agent="ana").id, agent="ana")
    world.settle()
    again, reworded = b.add(gone.text, agent="ben"), b.add("The port is 80 (from the logs)", agent="cy", wait=True)
    assert again.retracted == reworded.retracted == [gone.id]
    assert "which was retracted" in again.warnings[0]
    assert (
        b.add("The port is 90", wait=True).retracted == b.add(gone.text, namespace="other", wait=True).retracted == []
    )


@pytest.mark.parametrize(("verdict", "left"), [("conflict", 0), ("dismiss", 1)])
def test_a_note_that_contradicts_several_is_one_item_at_a_time(a, verdict, left):
    a.add("The port is 80", agent="ana")
    a.add("The port is 80 (from the logs)", agent="ben")
    lie = a.add("The port is 90", agent="eve", wait=True)
    (item,) = a.review().items
    assert len(a.conflicts()) == 2
    a.resolve(item.id, verdict, wrong=lie.id if verdict == "conflict" else None)
    assert a.review().total == left
