"""Real nodes share their checks, and count what their classifiers are asked."""

import threading
from random import Random

import msgspec
import pytest

from sayso import Draft, Judgement, Stance
from sayso.detect.protocols import PairRefused
from sayso.gossip.wire import Receipt, Request
from sayso.node.commands import render
from sayso.node.core import sharing
from sayso.store import log
from tests.support.cluster import NO_MODELS, until
from tests.support.standins import NegationClassifier, WordEmbedder

WIDGETS = 15
NO_CLASSIFIER = {"contradiction.enabled": False}


class Counting(NegationClassifier):
    calls = 0

    def classify(self, prior, new):
        self.calls += "widget" in new
        return super().classify(prior, new)


class Blind(NegationClassifier):
    """It passes the self-test under the same name, and then finds nothing."""

    def classify(self, prior, new):
        return Judgement(Stance.NEUTRAL, 0.99) if "widget" in new else super().classify(prior, new)


class Refusing(NegationClassifier):
    def classify(self, prior, new):
        if "widget" in new:
            raise PairRefused("not for this model")
        return super().classify(prior, new)


def notes():
    for number in range(WIDGETS):
        yield Draft(f"The widget w{number} of r{number} is enabled", "ana")
        yield Draft(f"The widget w{number} of r{number} is not enabled", "ben")


async def disputed(node):
    return {frozenset((each.prior.text, each.new.text)) for each in await node.conflicts()}


async def test_four_nodes_find_what_one_does_in_under_twice_the_calls_and_a_fifth_repeats_little(cluster):
    lone = await cluster.start("lone", classifier=(alone := Counting()))
    await lone.add_many(list(notes()))
    await lone.wait()
    expected = await disputed(lone)
    await cluster.stop("lone")

    counted = [Counting() for _ in "abcde"]
    a, *others = [await cluster.start(name, classifier=each) for name, each in zip("abcd", counted, strict=False)]
    await cluster.settle()
    await a.add_many(list(notes()))
    await cluster.settle()
    assert len(expected) == WIDGETS
    assert [await disputed(node) for node in (a, *others)] == [expected] * 4
    assert alone.calls <= sum(each.calls for each in counted) <= 2 * alone.calls

    newcomer = await cluster.start("e", classifier=counted[-1])
    await cluster.settle()
    assert await disputed(newcomer) == expected
    assert counted[-1].calls <= alone.calls / 10


async def test_an_audit_undoes_the_word_of_two_nodes_that_find_nothing(cluster, monkeypatch):
    monkeypatch.setattr(sharing, "AUDITED", 1.5)
    a, _ = [await cluster.start(name, classifier=Blind()) for name in "ab"]
    await a.add_many(list(notes()))
    await cluster.settle()
    c, *_ = await cluster.start_all("c", "d", "e")  # Enough to outvote them.
    await cluster.settle()
    assert len(await disputed(c)) == WIDGETS


@pytest.mark.parametrize("settings", [NO_CLASSIFIER, NO_MODELS])
async def test_a_node_with_no_classifier_has_its_writes_checked_by_a_peer_from_its_first_moment(cluster, settings):
    a = await cluster.start("a")
    claim = await a.add("The widget is enabled", agent="ana", wait=True)
    laptop = await cluster.start("laptop", settings)
    written = await laptop.add("The widget is not enabled", agent="ben", wait=True)
    assert (written.check, [dispute.other.id for dispute in written.disputes]) == ("done", [claim.id])

    await laptop.add_many(list(notes()))
    await laptop.wait()
    assert len(await disputed(laptop)) == WIDGETS + 1

    await cluster.stop("a")
    assert (await laptop.add("The gadget is enabled", wait=True)).check == "off"


async def test_peers_give_no_word_for_pairs_that_they_could_not_read(cluster):
    a, _ = [await cluster.start(name, classifier=Refusing()) for name in "ab"]
    await a.add_many(list(notes())[:10])
    await cluster.settle()
    c = await cluster.start("c")
    await cluster.settle()
    assert (len(await disputed(c)), (await c.status()).warning_codes.count("doubted_checker")) == (5, 0)


async def test_a_node_with_no_classifier_waits_for_no_peer_that_cannot_read_or_is_distrusted(cluster):
    async def has_checks(expected):
        return (await laptop.add("Backups run nightly", wait=True)).check == expected

    a = await cluster.start("a", classifier=Refusing())
    b = await cluster.start("b", classifier=Refusing())
    await a.add("The widget is enabled", agent="ana", wait=True)
    laptop = await cluster.start("laptop", NO_CLASSIFIER)
    assert (await laptop.add("The widget is not enabled", agent="ben", wait=True)).check == "unreadable"

    await cluster.stop("a")
    a = await cluster.start("a", NO_CLASSIFIER)
    await a.distrust("b")
    await cluster.settle(a, b)
    await until(lambda: has_checks("off"))
    await a.distrust("b", undo=True)
    await until(lambda: has_checks("done"))


async def test_status_shows_the_cluster_s_backlog_and_who_checks(cluster, capsys):
    go_on = threading.Event()

    class Held(NegationClassifier):
        def classify(self, prior, new):
            assert "widget" not in new or go_on.wait(60)
            return super().classify(prior, new)

    async def heard(field, least):
        status = await laptop.status()
        return status if status.peers and (getattr(status.peers[0], field) or 0) >= least else None

    await cluster.start("a", {"gossip.heartbeat_s": 0.1}, classifier=Held())
    laptop = await cluster.start("laptop", NO_MODELS)
    await laptop.add_many(list(notes()))
    status = await until(lambda: heard("backlog", WIDGETS))
    go_on.set()
    assert (status.backlog, status.cluster_backlog) == (0, status.peers[0].backlog)
    render.status(msgspec.to_builtins(await until(lambda: heard("checked", 2 * WIDGETS))))
    shown = capsys.readouterr().out
    assert f"{2 * WIDGETS} by a" in shown
    assert "connected, shares checks" in shown


async def test_an_import_does_not_hold_up_the_check_of_the_next_write(cluster):
    class Stuck(NegationClassifier):
        """One pair of the import goes through each time that the test looks, so the import cannot end."""

        turns = threading.Semaphore(0)

        def classify(self, prior, new):
            assert "widget" not in new or self.turns.acquire(timeout=60)
            return super().classify(prior, new)

    async def checked():
        Stuck.turns.release()
        return (await a.get(written.id)).check == "done"

    a = await cluster.start("a", classifier=Stuck(), embedder=WordEmbedder(width=4096))
    await a.add("Backups run nightly", agent="ana", wait=True)
    await a.add_many([Draft(f"widget batch item w{number}") for number in range(1000)])
    written = await a.add("Backups never run nightly", agent="ben")
    await until(checked)
    assert (len(await a.conflicts()), (await a.status()).backlog > 900) == (1, True)
    Stuck.turns.release(100)


async def test_a_write_straight_after_a_small_batch_still_meets_all_of_it(cluster):
    a = await cluster.start("a")
    batch = await a.add_many([Draft(f"The widget w{number} is enabled", "ana") for number in range(100)])
    written = await a.add("The widget w99 is not enabled", agent="ben", wait=True)
    assert [dispute.other.id for dispute in written.disputes] == [batch[-1].id]


async def test_a_peer_s_nonsense_about_checks_harms_nothing(cluster):
    a, b = await cluster.start_all("a", "b")
    await a.add_many(list(notes())[:10])
    await cluster.settle()
    rng, core = Random(1), b._runtime.core
    with core.context.store.read() as txn:
        real = [*log.positions(txn), *(bytes.fromhex(each.id) for each in await a.conflicts())]

    def place():
        return rng.choice([rng.choice(real), rng.choice(real)[-rng.randint(32, 40) :], rng.randbytes(40)])

    requests = [Request(n, place(), tuple(place() for _ in range(rng.choice([0, 1, 5])))) for n in range(500)]
    claims = [Receipt(n, rng.randrange(5), (0, 7, 2**62), (rng.randbytes(32),) * (n % 2), (n % 3,)) for n in range(500)]
    core.peers.tell({link: [*requests, *claims] for link in core.peers.gossip.mesh.peers.values()})
    await b.add_many(list(notes())[10:20])
    await cluster.settle()
    assert len(await disputed(a)) == 10
