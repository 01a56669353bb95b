import pytest

from sayso import Draft, Judgement, Stance
from sayso.detect.loading import NeutralClassifier
from tests.support.standins import NegationClassifier


class Jumpy(NegationClassifier):
    def classify(self, prior, new):
        return Judgement(Stance.CONTRADICTS, 0.99) if "widget" in new else super().classify(prior, new)


async def two_notes_that_only_a_disputes(cluster, **others):
    a = await cluster.start("a", classifier=Jumpy())
    b, _ = await cluster.start_all("b", "c", **others)
    await b.add_many([Draft("The widget is blue", "ana"), Draft("The widget is round", "ben")])
    await cluster.settle()
    return [(dispute.stage, dispute.prior.trust) for dispute in await a.conflicts()]


async def test_the_other_nodes_overrule_a_report_that_their_classifier_does_not_bear_out(cluster):
    assert await two_notes_that_only_a_disputes(cluster) == []
    kinds = [arrival.kind for arrival in await cluster.nodes["a"].arrivals()]
    assert (kinds.count("contradiction"), kinds.count("opinion")) == (1, 2)


@pytest.mark.parametrize(
    "others",
    [
        {"classifier": NeutralClassifier()},
        {"settings": {"node.dissent": False}},
        {"settings": {"contradiction.enabled": False}},
    ],
)
async def test_a_node_that_cannot_or_should_not_judge_takes_its_peer_s_word(cluster, others):
    assert await two_notes_that_only_a_disputes(cluster, **others) == [("open", 0.45)]
