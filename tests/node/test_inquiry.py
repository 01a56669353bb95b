"""What needs a real node: a backlog that lags, a sweep across restarts, consent over HTTP, and the file itself."""

import threading

import pytest
import trio

from sayso import Draft, Judgement, NotFound, Stance, Unavailable
from sayso.detect.relevance import Wording
from sayso.node.core.operations import OPERATIONS
from sayso.node.doors import dispatch
from sayso.node.memory.access import Access
from tests.support.cluster import until
from tests.support.standins import NegationClassifier, WordEmbedder

QUESTION = "Are canary deploys on?"


class Neutral:
    name = "blind"

    def classify(self, prior, new):
        if "service" in prior or "cache" in prior:  # The self-test at start.
            return NegationClassifier().classify(prior, new)
        return Judgement(Stance.NEUTRAL, 0.9)


async def test_ask_notices_a_disagreement_that_the_backlog_has_not_reached(cluster, monkeypatch):
    gate = threading.Event()

    class Stuck(WordEmbedder):
        def embed(self, texts):
            if "First in line" in texts:
                gate.wait()
            return super().embed(texts)

    node = await cluster.start("a", embedder=Stuck())
    try:
        await node.add_many(
            [Draft("First in line"), Draft("Canary deploys are on"), Draft("Canary deploys are not on", "ben")]
        )
        answer = await node.ask(QUESTION)
        # The other side does not match this question, and is heard because nothing has checked it.
        monkeypatch.setattr(Wording, "answers", lambda self, question, note: float("not" in note))
        assert (await node.ask(QUESTION)).outcome == "conflict"
        assert (await node.conflicts(), (await node.status()).backlog) == ([], 3)
    finally:
        gate.set()
    assert (answer.outcome, len(answer.cells)) == ("conflict", 2)
    await node.wait()
    assert [each.id for each in await node.conflicts()] == [answer.disagreements[0].dispute]


async def test_a_classifier_that_fails_gives_no_answer_rather_than_one_side(cluster):
    class Failing(NegationClassifier):
        def classify(self, prior, new):
            if "Canary" in new:
                raise RuntimeError(new)
            return super().classify(prior, new)

    node = await cluster.start("a", classifier=Failing())
    await node.add_many([Draft("Canary deploys are on"), Draft("Canary deploys are not on", "ben")])
    with pytest.raises(Unavailable, match=r"no safe answer: RuntimeError$"):
        await node.ask(QUESTION)


async def test_a_sweep_is_bounded_resumes_and_remembers_until_the_model_changes(cluster):
    few = {"scan.max_pairs": 4}
    node = await cluster.start("a", few, classifier=Neutral())
    cells = await node.add_many(
        [Draft(f"Canary deploys are {word}") for word in ("on", "not on", "slow", "cheap", "new")]
    )
    await node.link(cells[2].id, "about", cells[3].id)
    await node.retract(cells[4].id)
    first = (await node.scan()).sweep
    await cluster.stop("a")
    node = await cluster.start("a", few, classifier=Neutral())
    second, third = (await node.scan()).sweep, (await node.scan()).sweep
    assert [(each.judged, each.complete) for each in (first, second, third)] == [(4, False), (1, True), (0, True)]
    assert (third.nominated, third.judged_before, third.already_linked, third.archived) == (0, 5, 1, 4)

    await cluster.stop("a")
    node = await cluster.start("a")
    found = await node.scan()
    (hidden,) = found.nominations
    assert (found.sweep.judged, hidden.hint, hidden.stage, hidden.paying) == (5, "contradicts", "suspect", None)
    assert (await node.ask(QUESTION)).outcome == "conflict"


async def test_a_sweep_finds_a_pair_that_the_nearest_neighbours_hid(cluster):
    class Unlike(WordEmbedder):
        """A negation puts a text far from all others."""

        def embed(self, texts):
            return super().embed(["far away" if "not" in text else text for text in texts])

    node = await cluster.start("a", embedder=Unlike())
    await node.add_many(
        [Draft(f"far away filler{number}") for number in range(20)] + [Draft("Zanzibar builds nightly")]
    )
    assert (await node.add("Zanzibar builds not nightly", wait=True)).disputes == []
    assert [each.prior.text for each in (await node.scan()).nominations] == ["Zanzibar builds nightly"]


async def test_the_sweep_runs_by_itself(cluster):
    node = await cluster.start("a", {"scan.every_hours": 0.1 / 3600})
    await node.add_many([Draft("Builds are green"), Draft("Green are builds")])

    async def queued():
        return (await node.review()).items

    assert [item.hint for item in await until(queued)] == ["duplicate"]


async def test_no_read_shows_an_agent_a_cell_without_consent(cluster):
    node = await cluster.start("a")
    public = await node.add("Mira is on leave", agent="ben", type="decision")
    old = await node.add("Mira is not on leave hunter2", agent="ana", consent=False)
    secret = await node.add("Mira is not on leave", agent="ana", consent=False, supersedes=old.id, key="k", wait=True)
    successor = await node.add("Mira is back", agent="ana", supersedes=old.id)
    await node.link(public.id, "needs", secret.id)
    await node.link(secret.id, "conflicts-with", public.id)
    await node.retract(secret.id, agent="ben", reason="private")
    values = {
        "query": "Mira leave",
        "question": "Is Mira on leave?",
        "claim": "Mira is on leave",
        "author": "ana",
        "key": "k",
    }

    def as_cy(name, given):
        return dispatch.call(node._core, node._core.session(Access("cy@a")), OPERATIONS[name], given)

    reads = [name for name, route in OPERATIONS.items() if route.method == "GET" and not route.owner_only]
    for operation in [*reads, "search", "ask", "check", "scan"]:
        wanted = OPERATIONS[operation].arguments.__struct_fields__
        for cell in (public, successor, secret):
            given = {
                name: value
                for name, value in (values | {"cell_id": cell.id, "withdrawn": True}).items()
                if name in wanted
            }
            try:
                shown = repr(await as_cy(operation, given))
            except NotFound:
                assert cell is secret or operation == "lookup"
            else:
                hidden = ("not on leave", secret.id[:8], "hunter2", f"id='{old.id}")
                assert not any(each in shown for each in hidden), operation
    with pytest.raises(NotFound):
        await as_cy("confirm", {"cell_id": secret.id})
    assert (await node.get(secret.id)).text == secret.text
    assert secret.id not in [each.id for each in (*await node.search("not on leave"), *await node.cells())]
    assert ((await node.ask("Is Mira on leave?")).outcome, await node.conflicts()) == ("answer", [])


async def test_after_compact_nothing_of_a_forgotten_cell_is_in_any_file(cluster):
    a, b = await cluster.start_all("a", "b")
    text = "The launch code is zq7-xylophone " * 200
    await a.add_many([Draft(f"Note {number}") for number in range(100)])
    secret = await a.add(text, tags=["zq7-xylophone"])
    await cluster.settle()
    await a.forget(secret.id)
    await cluster.settle()
    traces = [b"xylophone", WordEmbedder().embed([text]).astype("<f4").tobytes()]

    def found_in(name):
        return [any(trace in file.read_bytes() for file in (cluster.root / name).iterdir()) for trace in traces]

    before = await b.status()
    assert any(found_in("b"))
    async with trio.open_nursery() as nursery:
        nursery.start_soon(b.compact)
        nursery.start_soon(b.search, "note")
    assert (found_in("b"), (await b.status()).state_hash) == ([False, False], before.state_hash)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(a.compact)
        for number in range(20):
            nursery.start_soon(a.add, f"Meanwhile {number}")
    await cluster.stop("a")
    a = await cluster.start("a")
    assert (found_in("a"), len(await a.cells(limit=999))) == ([False, False], 120)
