"""Detection is off the write path, and loses nothing."""

import threading

import pytest
import trio

from sayso import Draft, Judgement, Node, Refused, Stance, Unavailable
from tests.support.cluster import LOOPBACK, NO_MODELS, metric, until
from tests.support.standins import NegationClassifier, WordEmbedder

PAIRS = 40


class Troubled(NegationClassifier):
    """Passes its self-test, and then has `trouble` with every pair about a widget until it is mended."""

    def __init__(self, trouble):
        self.trouble = trouble
        self.mended = threading.Event()
        self.inside = self.most_inside = 0
        self.lock = threading.Lock()

    def classify(self, prior, new):
        with self.lock:
            self.inside += 1
            self.most_inside = max(self.most_inside, self.inside)
        try:
            if "widget" in new and self.trouble == "stuck":
                self.mended.wait()
            elif "widget" in new and not self.mended.is_set():
                raise RuntimeError("the model fell over")
            return super().classify(prior, new)
        finally:
            with self.lock:
                self.inside -= 1


def burst():
    for number in range(PAIRS):
        yield Draft(f"The widget w{number} is enabled", "ana")
        yield Draft(f"The widget w{number} is not enabled", "ben")


@pytest.mark.parametrize("trouble", ["stuck", "failing"])
async def test_a_troubled_classifier_holds_up_no_write_and_every_check_is_made_in_the_end(cluster, trouble):
    classifier = Troubled(trouble)
    node = await cluster.start("a", {"contradiction.max_concurrent_checks": 3}, classifier=classifier)
    first, second, *rest = burst()
    try:
        await node.add_many([first, second])
        await until(lambda: in_trouble(node, classifier))
        async with trio.open_nursery() as writers:
            for draft in rest:
                writers.start_soon(node.add_many, [draft])
        assert (await node.status()).cells == 2 * PAIRS
        assert (await node.search(f"w{PAIRS - 1}"))[0].text.startswith(f"The widget w{PAIRS - 1} is")
        assert await node.conflicts() == []
        with pytest.raises(Refused, match="in the backlog"):
            await node.wait(timeout=0.05)
    finally:
        classifier.mended.set()
    status = await node.wait()
    assert len(await node.conflicts()) == PAIRS
    assert not any("failed" in warning for warning in status.warnings)
    assert classifier.most_inside <= 3


async def in_trouble(node, classifier):
    return classifier.inside or any("the model fell over" in warning for warning in (await node.status()).warnings)


async def test_the_backlog_outlives_a_node_whose_classifier_is_stuck(cluster):
    classifier = Troubled("stuck")
    node = await cluster.start("a", classifier=classifier)
    try:
        await node.add_many(list(burst()))
        await until(lambda: in_trouble(node, classifier))
        await cluster.stop("a")
    finally:
        classifier.mended.set()
    node = await cluster.start("a")
    await node.wait()
    assert len(await node.conflicts()) == PAIRS


async def test_cells_written_with_detection_off_are_checked_when_it_is_switched_on(cluster):
    node = await cluster.start("a", NO_MODELS)
    written = await node.add_many(list(burst())[:2])
    assert ((await node.wait()).backlog, written[1].check) == (0, "off")
    await cluster.stop("a")
    node = await cluster.start("a")
    await node.wait()
    assert (len(await node.conflicts()), (await node.get(written[1].id)).check) == (1, "done")


async def test_when_the_embedder_fails_on_one_cell_the_rest_go_on_and_it_is_retried(cluster):
    class Choosy(WordEmbedder):
        broken = True

        def embed(self, texts):
            if self.broken and any("never" in text for text in texts):
                raise ValueError("cannot embed that")
            return super().embed(texts)

    embedder = Choosy()
    node = await cluster.start("a", embedder=embedder)
    cells = await node.add_many(
        [Draft("Builds are cached"), Draft("Logs are never kept"), Draft("Logs are kept", "ben")]
    )

    async def one_left():
        status = await node.status()
        return status.backlog == 1 and status.warnings

    assert "the embedder failed on 1 cell(s), and will retry: ValueError: cannot embed that" in await until(one_left)
    assert [(await node.get(cell.id)).check for cell in cells] == ["done", "pending", "done"]
    assert (await node.search("never"))[0].id == cells[1].id
    embedder.broken = False
    await node.wait()
    assert len(await node.conflicts()) == 1


@pytest.mark.parametrize("width", [256, 64])
async def test_another_embedder_embeds_everything_again_and_checks_nothing_twice(cluster, width):
    node = await cluster.start("a")
    await node.add_many(list(burst()))
    await node.add("Releases are signed", agent="ana", wait=True)
    await node.wait()
    await cluster.stop("a")
    node = await cluster.start("a", embedder=WordEmbedder("other", width))
    assert len((await node.add("Releases are not signed", agent="ben", wait=True)).disputes) == 1
    assert "unvalidated for the embedder other" in (await node.wait()).warnings[0]
    assert metric(node, "check_seconds_count") == 1
    assert (await node.search("Releases are signed"))[0].similarity == 1


async def test_cells_dispute_only_within_a_namespace_and_only_while_live(cluster):
    node = await cluster.start("a")
    await node.add("Tests are slow", agent="ana", namespace="team")
    assert (await node.add("Tests are not slow", agent="ben", namespace="team/web", wait=True)).disputes == []
    await node.retract((await node.add("Tests are slow", agent="ana")).id, agent="ana")
    assert (await node.add("Tests are not slow", agent="ben", wait=True)).disputes == []
    (dispute,) = (await node.add("Tests are not slow", agent="ben", namespace="team", wait=True)).disputes
    assert (dispute.other.text, dispute.other.author) == ("Tests are slow", "ana@a")


class Agreeable:
    name = "agreeable"

    def classify(self, prior, new):
        return Judgement(Stance.ENTAILS, 1.0)


@pytest.mark.parametrize(
    ("settings", "classifier", "cause"),
    [
        ({}, Agreeable(), "failed its self-test"),
        ({"contradiction.model": "/no/such/folder"}, None, "/no/such/folder"),
        ({"contradiction.classifier": "no_such_module:make"}, None, "no_such_module"),
    ],
)
async def test_a_node_that_cannot_detect_refuses_to_start_and_founds_nothing(tmp_path, settings, classifier, cause):
    with pytest.raises(Unavailable, match=cause):
        async with Node.open(tmp_path, settings=LOOPBACK | settings, embedder=WordEmbedder(), classifier=classifier):
            pass
    assert not (tmp_path / "node.json").exists()


async def test_a_cell_that_a_model_always_fails_on_holds_up_no_promotion(cluster):
    node = await cluster.start("a", classifier=Troubled("failing"))
    await node.add_many(list(burst())[:2])
    await until(lambda: in_trouble(node, Troubled("failing")))
    claim = await node.add("Tabs are wide", agent="ana")
    await node.add("Tabs are wide and blue", agent="ana")
    for agent in ("ben", "cy"):
        await node.confirm(claim.id, agent=agent)
    assert (await node.promote(claim.id)).layer == 1
