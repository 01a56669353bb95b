"""Store, gossip, detection and trust, driven together through the public API."""

import pytest

from sayso import Forbidden, Refused
from sayso.detect.loading import NeutralClassifier
from tests.support.cluster import metric, scores


async def a_claim_contradicted_and_confirmed(cluster, **options):
    a, b, c = await cluster.start_all("a", "b", "c", **options)
    claim = await a.add("The orders database must use Postgres", agent="ana")
    await b.add("The orders database must not use Postgres", agent="ben")
    await cluster.settle()
    before_confirming = [await scores(node) for node in (a, b, c)]
    for agent in ("cy", "dee"):
        await c.confirm(claim.id, agent=agent)
    await cluster.settle()
    return claim, before_confirming


async def test_a_disputed_claim_is_not_promoted(cluster):
    claim, before_confirming = await a_claim_contradicted_and_confirmed(cluster)
    assert before_confirming == [{"ana@a": 0.45, "ben@b": 0.5}] * 3
    for node in cluster.nodes.values():
        (dispute,) = await node.conflicts()
        assert (dispute.prior.id, dispute.new.author, dispute.new_words) == (claim.id, "ben@b", ["not"])
        assert (dispute.prior.layer, dispute.prior.backers) == (0, ["cy@c", "dee@c"])
        with pytest.raises(Refused, match=r"open dispute .* with ben@b") as refused:
            await node.promote(claim.id)
        assert refused.value.reason == "disputed"


async def test_with_the_neutral_classifier_the_same_claim_is_promoted(cluster):
    claim, before_confirming = await a_claim_contradicted_and_confirmed(cluster, classifier=NeutralClassifier())
    assert before_confirming == [{"ana@a": 0.5, "ben@b": 0.5}] * 3
    assert sum(metric(node, "candidates_considered_total") for node in cluster.nodes.values()) > 0
    for node in cluster.nodes.values():
        assert await node.conflicts() == []
        assert (await node.get(claim.id)).layer == 1
        assert (await node.promote(claim.id)).layer == 1


async def test_a_dismissal_refunds_the_penalty_and_the_gate_opens_by_itself(cluster):
    claim, _ = await a_claim_contradicted_and_confirmed(cluster)
    a, b, _ = cluster.nodes.values()
    (dispute,) = await b.conflicts()
    with pytest.raises(Forbidden, match="only a judge"):
        await b.resolve(dispute.id, "dismiss", agent="ben")
    await b.resolve(dispute.id[:6], "dismiss")
    await cluster.settle()
    assert (await scores(a))["ben@b"] == 0.5
    assert (await b.get(claim.id)).layer == 1


async def test_a_contradiction_travels_with_half_as_much_energy_again_as_its_stronger_cell(cluster):
    a = await cluster.start("a")
    b = await cluster.start("b", {"contradiction.enabled": False})
    await cluster.settle()
    await a.add("Backups run nightly", agent="ana", type="task")
    await a.add("Backups never run nightly", agent="ben", type="decision", salience=0.25)
    await cluster.settle()
    arrived = [
        (arrival.kind, arrival.peer, arrival.energy) for arrival in await b.arrivals() if arrival.kind != "member"
    ]
    assert sorted(arrived) == [("cell", "a", 2.121), ("cell", "a", 10.0), ("contradiction", "a", 15.0)]


async def test_a_conflict_written_across_a_partition_is_found_once_it_heals(cluster):
    a, b, c = await cluster.start_all("a", "b", "c")
    await c.cut_off(["a", "b"])
    await a.add("Billing does use Postgres", agent="ana", wait=True)
    assert (await c.add("Billing does not use Postgres", agent="cy", wait=True)).disputes == []
    await c.cut_off([])
    await cluster.settle()
    hits = await b.search("billing")
    assert {hit.text: [each.other.text for each in hit.disputes] for hit in hits} == {
        "Billing does use Postgres": ["Billing does not use Postgres"],
        "Billing does not use Postgres": ["Billing does use Postgres"],
    }


async def test_the_same_words_across_a_partition_confirm_once_and_entailment_confirms_too(cluster):
    a, b = await cluster.start_all("a", "b")
    await b.cut_off(["a"])
    first = await a.add("CI runs on Debian", agent="ana")
    await b.add("CI runs on Debian", agent="ben")
    await b.cut_off([])
    await cluster.settle()
    assert await scores(b) == {"ana@a": 0.52, "ben@b": 0.5}
    await b.add("On Debian, CI runs.", agent="cy")
    await cluster.settle()
    assert (await a.get(first.id)).backers == ["ben@b", "cy@b"]


async def test_policy_set_on_the_founder_applies_everywhere_and_to_all_history(cluster):
    a, b = await cluster.start_all("a", "b")
    await b.add("The cache is shared", agent="ana")
    await b.add("The cache is not shared", agent="ben", wait=True)
    with pytest.raises(Refused, match="admin key"):
        await b.set_policy({"trust.contradiction_penalty": -0.08})
    await a.set_policy({"trust.contradiction_penalty": -0.08})
    await cluster.settle()
    assert (await b.policy())["trust.contradiction_penalty"] == -0.08
    assert [(entry.cause, entry.change, entry.score) for entry in (await b.ledger("ana")).entries] == [
        ("contradicted", -0.08, 0.42)
    ]
