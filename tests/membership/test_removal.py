"""What the cluster held from a removed node stands, and nothing else that it signs counts."""

import logging
from datetime import UTC, datetime

import pytest

from sayso import Draft, Node, Refused
from sayso.node.runtime.startup import StartOptions
from tests.membership.steps import backdate, codes, files_with, relay, sees, texts, warns
from tests.support.cluster import LOOPBACK, NO_MODELS, linked, until


async def test_a_write_through_a_node_that_had_not_heard_counts_nowhere(cluster):
    a, _, c = await cluster.start_all("a", "b", "c")
    honest = await c.add("Written before the loss")
    await cluster.settle()
    for name in "bc":
        await cluster.stop(name)
    await a.remove("c")
    await cluster.stop("a")
    b, c = await cluster.start("b"), await cluster.start("c")
    late = [(await c.add("Written by the thief")).id, await backdate(c, "Dated before the loss")]
    await c.forget(honest.id)
    await sees(b, {"Written by the thief", "Dated before the loss"})
    a = await cluster.start("a")
    await sees(b, {honest.text})
    await cluster.settle(a, b)
    assert await texts(a) == {honest.text}
    assert [(await node.get(each)).status for node in (a, b) for each in late] == ["distrusted"] * 4
    assert await until(lambda: _has_no_warning(b))
    await warns(c, "removed")


async def _has_no_warning(node):
    return not await codes(node)


async def test_a_lost_laptops_past_stands_and_its_name_goes_to_a_new_machine(cluster):
    a, laptop = await cluster.start_all("a", "laptop")
    await laptop.add("The port is 80", key="port")
    newer = await laptop.add("The port is 8080", key="port")
    await cluster.settle()
    await cluster.stop("laptop")
    (cluster.root / "laptop").rename(cluster.root / "lost")
    assert (await a.remove("laptop")).removed == ["laptop"]
    laptop = await cluster.start("laptop")
    fresh = await laptop.add("The new laptop works")
    await cluster.settle()
    assert await texts(a) == {newer.text, fresh.text}
    assert ((await a.status()).removed, await linked(a)) == ([], {"laptop"})
    with pytest.raises(Refused, match="more than one machine"):
        await a.distrust("laptop")
    with pytest.raises(Refused, match=f"laptop:{(await laptop.status()).key[:8]} .a member"):
        await a.remove("laptop", since=newer.written_at)
    assert (await a.remove("laptop")).removed == ["laptop"]


async def test_a_removal_lists_what_only_a_linked_peer_held_and_more_than_one_part(cluster):
    a, b, c = await cluster.start_all("a", "b", "c")
    await a.cut_off(["b", "c"])
    await c.add_many([Draft(f"Note {n}", consent=False) for n in range(500)], copies=2)
    await cluster.stop("c")
    await a.cut_off([])
    await until(lambda: linked(a))
    await a.remove("c")
    d = await cluster.start("d")
    await cluster.settle()
    assert [len(await node.cells(limit=1000, withdrawn=True)) for node in (a, b, d)] == [500] * 3
    assert {cell.status for cell in await d.cells(limit=1000, withdrawn=True)} == {"live"}


@pytest.mark.parametrize("who", ["remove", "b", "ana@b"])
async def test_since_voids_what_is_held_from_then_on_and_undo_restores_it(cluster, who):
    a, b = await cluster.start_all("a", "b")
    await b.add("Before", agent="ana")
    lost_at = datetime.now(UTC)
    await b.add("After", agent="ana")
    await cluster.settle()
    act = (lambda **it: a.remove("b", **it)) if who == "remove" else (lambda **it: a.distrust(who, **it))
    await act(since=lost_at)
    await b.add("Later still", agent="ana")
    await relay(b, a)
    assert await texts(a) == {"Before"}
    await act(undo=True)
    await cluster.settle()
    assert await texts(a) == {"Before", "After", "Later still"}


async def test_a_removed_node_that_joins_again_says_which_cells_only_its_old_self_has(cluster, caplog):
    caplog.set_level(logging.INFO, "sayso")
    a, laptop = await cluster.start_all("a", "laptop")
    await laptop.cut_off(["a"])
    unsent = await laptop.add("Written on the train")
    await a.remove("laptop")
    await relay(a, laptop)
    await cluster.stop("laptop")
    options = StartOptions(
        cluster.root / "laptop", None, await a.invite("laptop"), LOOPBACK | NO_MODELS, bring_cells=True
    )
    async with Node._start(options) as laptop:
        await cluster.settle(a, laptop)
    assert f"{unsent.id[:8]} stays behind, since it is void" in caplog.text
    assert "the only copy of 1 private or void cell" in caplog.text


async def test_a_removed_node_that_joins_again_brings_back_nothing_that_has_gone_meanwhile(cluster):
    a, laptop = await cluster.start_all("a", "laptop")
    await laptop.add("A zebrafish", namespace="acme")
    forgotten, retracted, _ = [await laptop.add(text) for text in ("A quokka", "No longer so", "Still so")]
    await cluster.settle()
    await laptop.cut_off(["a"])
    await laptop.add_many([Draft("A wombat", namespace="acme"), Draft("Written on the train")])
    await cluster.stop("laptop")
    await a.remove("laptop")
    await a.forget_namespace("acme")
    await a.forget(forgotten.id)
    await a.retract(retracted.id)
    token = await a.invite("laptop")
    async with Node._start(
        StartOptions(cluster.root / "laptop", None, token, LOOPBACK | NO_MODELS, bring_cells=True)
    ) as laptop:
        await cluster.settle(a, laptop)
        assert sorted(cell.text for cell in await a.cells()) == ["Still so", "Written on the train"]
        await laptop.compact()
    assert files_with(cluster.root / "laptop", "zebrafish", "quokka", "wombat") == []
