"""Every conflict that a read shows can be ruled on, and a verdict lands only on what its judge saw."""

from datetime import timedelta

import pytest

from sayso import Client, NotFound, Refused
from sayso.node.commands import judging
from tests.support.at_hand import at_hand
from tests.support.standins import NegationClassifier, WordEmbedder


def scores(node):
    return {each.author: each.score for each in node.trust() if each.score != 0.5}


def refusal(call, *arguments, **options):
    with pytest.raises(Refused) as refused:
        call(*arguments, **options)
    return refused.value.reason


@pytest.fixture
def item(world, a):
    a.add("The port is 80", agent="ana")
    a.add("The port is 90", agent="ben")
    world.settle()
    return a.review().items[0]


@pytest.fixture
def real(tmp_path):
    with at_hand(tmp_path / "a", {}, embedder=WordEmbedder(), classifier=NegationClassifier()) as node:
        node.client.add("Deploys are on", agent="ana", namespace="hidden")
        yield node, node.client.add("Deploys are not on", agent="ben", namespace="hidden", wait=True)


@pytest.mark.parametrize("verdict", ["dismiss", "conflict", "replaces"])
@pytest.mark.parametrize("apart", [{"namespace": "team/billing"}, {"namespace": "team", "type": "decision"}])
def test_a_conflict_that_only_ask_sees_can_be_ruled_on(world, a, b, apart, verdict):
    first = a.add("The port is 80", agent="ana", **apart)
    a.add("The port is 90", agent="ben", namespace="team", type="problem")
    world.settle()
    assert a.review().items == []
    (disagreement,) = a.ask("What is the port?", namespace="team").disagreements
    (item,) = a.review().items
    assert (item.id, scores(a)) == (disagreement.dispute, {})
    a.resolve(item.id[:8], verdict, wrong=None if verdict == "dismiss" else first.id, seen=item.state)
    world.settle()
    assert (b.ask("What is the port?", namespace="team").outcome, a.review().items) == ("answer", [])


def test_a_penalty_that_outlasts_its_challenger_can_be_refunded(world, a):
    first = a.add("The port is 80", agent="ana")
    a.add("The port is 90", agent="ben", expires_at=first.written_at + timedelta(1), wait=True)
    world.skip(days=2)
    (item,) = a.review().items
    assert (scores(a), refusal(a.resolve, item.id, "replaces")) == ({"ana@a": 0.45}, "changed")
    a.resolve(item.id, "dismiss")
    assert (scores(a), a.review().items) == ({}, [])


@pytest.mark.parametrize(
    "meanwhile",
    [
        lambda node, it: node.resolve(it.id, "dismiss"),
        lambda node, it: (node.resolve(it.id, "dismiss"), node.resolve(it.id, "reopen")),
        lambda node, it: node.retract(it.dispute.prior.id),
        lambda node, it: node.confirm(it.dispute.prior.id, agent="cy"),
        lambda node, it: node.add("The port is 80", agent="cy"),
        lambda node, it: node.forget(it.dispute.new.id),
    ],
)
def test_a_verdict_on_an_item_that_has_changed_is_refused(world, a, b, item, meanwhile):
    world.settle()
    assert b.review().items[0].state == item.state
    meanwhile(a, item)
    world.settle()
    assert refusal(b.resolve, item.id, "dismiss", seen=item.state) == "changed"


@pytest.mark.parametrize("verdict", ["replaces", "conflict"])
def test_no_ruling_leaves_neither_cell(a, item, verdict):
    a.retract(item.dispute.new.id)
    assert refusal(a.resolve, item.id, verdict, wrong=item.dispute.prior.id) == "changed"
    assert a.get(item.dispute.prior.id).status == "live"


def test_a_ruling_can_be_turned_round(a, item):
    for loser, winner in ((item.dispute.prior, item.dispute.new), (item.dispute.new, item.dispute.prior)):
        a.resolve(item.id, "conflict", wrong=loser.id)
        assert (a.get(loser.id).status, a.get(winner.id).status) == ("wrong", "live")


def test_a_retraction_is_refused_once_another_judge_has_kept_the_cell(a):
    cell = a.add("The port is 80", agent="ana")
    a.retract(cell.id, agent="ben")
    (item,) = a.review().items
    a.keep("retraction", cell.id, seen=item.state)
    assert (refusal(a.retract, cell.id, seen=item.state), a.get(cell.id).status) == ("changed", "live")


@pytest.mark.parametrize("side", ["prior", "new"])
def test_an_item_names_all_who_would_pay_and_how_much(world, a, item, side):
    a.add("The port is 80", agent="cy")
    world.settle()
    (item,), before = a.review().items, {each.author: each.score for each in a.trust()}
    wrong = getattr(item.dispute, side).id
    a.resolve(item.id, "conflict", wrong=wrong)
    lost = {each.author: round(before[each.author] - each.score, 3) for each in a.trust()}
    foretold = {cost.author: cost.amount - cost.paid for cost in item.costs[wrong]}
    assert len(foretold) == (2 if a.get(wrong).text.endswith("80") else 1)
    assert {author: loss for author, loss in lost.items() if loss > 0 or author in foretold} == foretold


def test_the_ledger_ends_with_what_just_happened(world, a, item):
    other = a.add("The size is 3", agent="ben")
    a.confirm(other.id, agent="cy")
    a.resolve(item.id, "conflict", wrong=item.dispute.new.id, reason="The logs say 80")
    confirmed, ruled = a.ledger("ben").entries
    assert (ruled.cause, ruled.reason, ruled.ruled_at > confirmed.at) == ("ruled_wrong", "The logs say 80", True)
    world.distrust("cy@a")
    assert [[each.author for each in a.ledger(who).distrusts] for who in ("ana", "ben", "cy")] == [
        [],
        ["cy@a"],
        ["cy@a"],
    ]
    assert [each.author for each in a.trust() if each.distrusted] == ["cy@a"]


def test_on_a_tie_the_command_asks_which_is_wrong_or_refuses(real, monkeypatch):
    node, later = real
    command = "resolve", later.disputes[0].id, "conflict"
    refused = node.run(*command)
    assert (refused.exit_code, "--wrong" in str(refused.exception), len(node.texts())) == (1, True, 2)
    monkeypatch.setattr(judging, "_may_ask", lambda: True)
    assert (node.run(*command, input="later\n").exit_code, node.texts()) == (0, ["Deploys are on"])


def test_with_unequal_backing_it_need_not_ask(real):
    node, later = real
    node.client.confirm(later.id, agent="cy")
    assert (node.run("resolve", later.disputes[0].id, "conflict").exit_code, node.texts()) == (0, [later.text])


def test_a_hidden_dispute_is_not_found(real):
    node, later = real
    with Client(node.path, token=node.client.create_token("cy", namespaces=["open"]).secret) as cy:
        for some_id in (later.disputes[0].id, later.id):
            with pytest.raises(NotFound) as refused:
                cy.resolve(some_id, "dismiss")
            assert "hidden" not in str(refused.value)
