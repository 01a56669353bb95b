"""`forget --ns` erases a namespace everywhere, and says who has confirmed."""

import pytest

from sayso import Draft, Node, Refused
from sayso.node.runtime.startup import StartOptions
from tests.membership.steps import codes, copy_admin_key, files_with, sees, texts, warns
from tests.support.clock import Clock
from tests.support.cluster import LOOPBACK, linked, until
from tests.support.cluster import NO_MODELS as WITHOUT_MODELS
from tests.support.processes import NO_MODELS, settle


async def test_withdrawn_cells_and_late_arrivals_go_and_later_cells_stay(cluster):
    a, _, late = await cluster.start_all("a", "b", "late")
    ahead = await cluster.start("ahead", clock=Clock(days=2), join=await a.invite("ahead", expires_in=1e6))
    await ahead.add("An okapi from the future", namespace="acme")
    await a.retract((await a.add("A quokka", namespace="acme/old")).id, reason="the wombat left")
    await a.add("Another customer", namespace="acme-two")
    await cluster.settle()
    await late.cut_off(["a", "b", "ahead"])
    await late.add("A zebrafish that nobody has seen", namespace="acme")
    assert (await a.forget_namespace("acme", dry_run=True)).cells == 2
    done = await a.forget_namespace("acme")
    assert (done.cells, done.confirmed, done.outstanding) == (2, ["a", "ahead", "b"], ["late"])
    words = ("okapi", "quokka", "wombat", "zebrafish")
    assert files_with(cluster.root / "b", *words) == []
    await a.add("They are back", namespace="acme")
    await late.cut_off([])
    await until(lambda: linked(late))
    new = await cluster.start("new")
    await cluster.settle()
    assert await texts(late) == await texts(new) == {"Another customer", "They are back"}
    assert ((await a.erasures())[0].outstanding, files_with(cluster.root, *words)) == ([], [])


async def test_beneath_a_private_root_no_other_node_learns_the_name(cluster):
    a, b, outside = await cluster.start_all("a", "b", "outside")
    await outside.cut_off(["a", "b"])
    await a.make_private("customers", ["a"])
    await a.add("A quokka", namespace="customers/okapi/orders")
    await a.make_private("customers", ["a", "b"])
    await b.add("A wombat", namespace="customers/okapi")
    await b.add("Another customer", namespace="customers/other")
    await cluster.settle(a, b)
    await outside.add("A zebrafish from a node that had not heard", namespace="customers/okapi")
    assert (await a.forget_namespace("customers/okapi")).cells == 2
    assert files_with(cluster.root / "a", "okapi") == files_with(cluster.root / "b", "okapi") == []
    assert [each.namespace for each in await b.erasures()] == ["customers/…"]
    await outside.cut_off([])
    await until(lambda: linked(outside))
    await cluster.settle()
    await sees(b, {"Another customer"})
    with pytest.raises(Refused, match="admin key"):
        await b.forget_namespace("customers")


def test_ten_thousand_cells_take_one_command(processes):
    a = processes.found("a", *NO_MODELS)
    b = processes.join(a, "b", *NO_MODELS)
    a.call("add_many", drafts=[Draft(f"Order {n} of the zebrafish", namespace="acme") for n in range(10_000)])
    settle(a, b)
    assert b.run("forget", "--ns", "acme").returncode == 1
    assert a.run("forget", "abcd", "--ns", "acme").returncode == 2
    assert a.json("forget", "--ns", "acme")["cells"] == 10_000
    settle(a, b)
    assert (a.json("erasures")[0]["confirmed"], b.json("list")) == (["a", "b"], [])
    assert files_with(a.path, "zebrafish") == files_with(b.path, "zebrafish") == []
    assert b.run("verify").returncode == 0


@pytest.mark.parametrize("own_root", [False, True])
async def test_an_admin_that_had_not_heard_of_a_private_root_erases_beneath_it(cluster, own_root):
    a, b = await cluster.start_all("a", "b")
    copy_admin_key(cluster, "a", "b")
    await cluster.settle()
    await a.cut_off(["b"])
    await b.make_private("customers", ["a", "b"])
    await b.add_many([Draft("A quokka", namespace="customers/acme/old"), Draft("Another", namespace="customers/other")])
    if own_root:
        await a.make_private("customers/acme", ["a"])
    await a.forget_namespace("customers/acme")
    await a.cut_off([])
    await until(lambda: linked(a))
    await cluster.settle()
    assert await texts(a) == await texts(b) == {"Another"}
    (erasure,) = await a.erasures(namespace="customers/acme")
    assert (erasure.namespace, erasure.confirmed) == ("customers/acme", ["a", "b"])


async def test_nobody_has_confirmed_while_a_late_cell_awaits_an_admin_key(cluster, monkeypatch):
    monkeypatch.setattr("sayso.node.core.duties.RETRY_S", 0.05)
    a, late = await cluster.start_all("a", "late")
    await late.cut_off(["a"])
    await late.add("A zebrafish", namespace="customers/acme")
    await a.make_private("customers", ["a"])
    await a.forget_namespace("customers/acme")
    drive = (key := cluster.root / "a" / "admin.key").rename(cluster.root / "drive")
    await late.cut_off([])
    await warns(a, "not_erased")
    await cluster.settle()
    assert [each.outstanding for each in await a.erasures()] == [["a", "late"]]
    drive.rename(key)
    await sees(a, set())
    await cluster.settle()
    assert ([each.outstanding for each in await a.erasures()], await codes(a)) == ([[]], [])


async def test_a_holder_does_not_confirm_an_erasure_that_missed_a_cell_of_its_own(cluster):
    a, b, outside = await cluster.start_all("a", "b", "outside")
    await a.make_private("customers", ["b"])
    await b.add("A zebrafish", namespace="customers/acme")
    await cluster.settle()
    await cluster.stop("b")
    await a.make_private("customers", ["a", "b"])
    await a.forget_namespace("customers/acme")
    await cluster.stop("a")
    b = await cluster.start("b")
    await warns(b, "not_erased")
    await cluster.settle()
    assert [each.outstanding for each in await outside.erasures()] == [["b"]]
    await cluster.start("a")
    await sees(b, set())
    await cluster.settle()
    assert [each.outstanding for each in await outside.erasures()] == [[]]


async def test_the_listing_of_a_namespace_has_those_beneath_it_and_above(cluster):
    a = await cluster.start("a")
    for namespace in ("customers/acme", "customers-of-others"):
        await a.forget_namespace(namespace)
    for namespace in ("customers", "customers/acme/old"):
        assert [each.namespace for each in await a.erasures(namespace=namespace)] == ["customers/acme"]


def test_an_import_brings_nothing_back_to_a_private_namespace_whose_name_has_gone(processes, tmp_path):
    a = processes.found("a", *NO_MODELS)
    a.json("private", "customers", "--nodes", "a")
    for name in ("first.md", "copy.md", "elsewhere.md"):
        (tmp_path / name).write_text("- They pay late every month\n")
    a.json("import", tmp_path / "first.md", "--ns", "customers/acme")
    assert a.json("forget", "--ns", "customers/acme")["cells"] == 1
    a.json("import", tmp_path / "copy.md", "--ns", "customers/acme")
    a.json("import", tmp_path / "elsewhere.md", "--ns", "customers")
    assert [each["namespace"] for each in a.json("list")] == ["customers"]


async def test_a_node_from_another_cluster_brings_its_cells_to_a_namespace_that_was_erased(cluster, tmp_path):
    a = await cluster.start("a")
    async with Node._start(StartOptions(tmp_path / "own", None, None, LOOPBACK | WITHOUT_MODELS)) as alone:
        await alone.add("My own note")
    await a.forget_namespace("default")
    options = StartOptions(tmp_path / "own", None, await a.invite("b"), LOOPBACK | WITHOUT_MODELS, bring_cells=True)
    async with Node._start(options):
        await sees(a, {"My own note"})
