"""Admin keys are added and retired, and the cluster keeps its id and its history."""

import shutil
from datetime import UTC, datetime

import pytest

from sayso import Node, Refused
from sayso.node.memory import joining
from sayso.node.runtime import identity
from sayso.node.runtime.startup import StartOptions
from sayso.store import kinds
from sayso.store.keys import SigningKey
from tests.membership.steps import codes, copy_admin_key, files_with, relay, sees, texts, warns
from tests.support.cluster import LOOPBACK, NO_MODELS, linked, until
from tests.support.processes import NO_MODELS as WITHOUT_MODELS
from tests.support.processes import settle


def test_a_second_key_outlives_the_founder_and_retires_its_key(processes):
    a = processes.found("a", *WITHOUT_MODELS)
    b = processes.join(a, "b", *WITHOUT_MODELS)
    a.json("add", "Written by the founder")
    root, second = a.json("admin", "add", b.path / "admin.key")
    assert a.run("admin", "add", b.path / "admin.key").returncode == 1
    settle(a, b)
    a.kill()
    assert "cannot retire itself" in b.run("admin", "retire", second["id"][:8]).stderr
    assert [bool(each["retired_at"]) for each in b.json("admin", "retire", root["id"][:8])] == [True, False]
    b.json("remove", "a")
    c = processes.join(b, "c", *WITHOUT_MODELS)
    settle(b, c)
    assert [cell["text"] for cell in c.json("list")] == ["Written by the founder"]
    assert c.run("verify").returncode == 0


def test_a_since_before_the_founding_keeps_this_node_and_names_the_others(processes):
    a = processes.found("a", *WITHOUT_MODELS)
    b = processes.join(a, "b", *WITHOUT_MODELS)
    shutil.copy(a.path / "admin.key", b.path / "admin.key")
    a.json("add", "Written by the founder")
    b.json("add", "Written by a member")
    settle(a, b)
    assert "voids the admission of b" in a.run("admin", "replace", "--since", "2020-01-01").stderr
    assert [cell["text"] for cell in a.json("list")] == ["Written by the founder"]
    a.json("remove", "b", "--undo")
    settle(a, b)
    assert (len(a.json("list")), "admin.key has been retired" in b.run("status").stderr) == (2, True)


async def test_a_node_that_has_found_a_rival_tells_it_so_after_that_one_restarts(cluster):
    a, b = await cluster.start_all("a", "b")
    copy_admin_key(cluster, "a", "b")
    await a.cut_off(["b"])
    await a.replace_admin_key()
    await b.replace_admin_key()
    await a.cut_off([])
    await warns(a, "rival_admin")
    await cluster.stop("b")
    await warns(await cluster.start("b"), "rival_admin")


async def test_after_a_replacement_the_old_key_changes_nothing_even_through_a_node_that_had_not_heard(cluster):
    a, b, thief = await cluster.start_all("a", "b", "thief")
    cell = await a.add("The queue is durable", namespace="ops")
    early = await a.invite("early")
    await cluster.settle()
    copy_admin_key(cluster, "a", "thief")
    await a.cut_off(["b", "thief"])
    before = (await a.status()).cluster
    await a.replace_admin_key()
    await a.remove("thief")

    await thief.set_policy({"judges": ["*@thief"]})
    async with Node.open(
        cluster.root / "sybil", join=await thief.invite("sybil"), settings=LOOPBACK | NO_MODELS
    ) as sybil:
        await sybil.add("From the thief's own node", copies=3)
    await thief.forget_namespace("ops")
    await thief.remove("a")
    await cluster.settle(b, thief)
    assert await texts(b) == {"From the thief's own node"}

    await a.cut_off([])
    await sees(b, {cell.text})
    await cluster.settle(a, b)
    for node in (a, b):
        status = await node.status()
        assert (status.cluster, status.removed, await texts(node)) == (before, ["thief"], {cell.text})
        assert (await node.policy())["judges"] == ["owner@*"]
    await cluster.start("early", join=early)
    copy_admin_key(cluster, "thief", "b")
    with pytest.raises(Refused, match="has been retired"):
        await b.invite("another")
    assert not (await b.status()).admin


async def test_of_two_rival_replacements_each_node_keeps_the_first_that_it_heard_and_can_join_again(cluster):
    a, b, thief = await cluster.start_all("a", "b", "thief")
    copy_admin_key(cluster, "a", "thief")
    await a.cut_off(["b", "thief"])
    ours = await a.replace_admin_key()
    await thief.replace_admin_key()
    await thief.set_policy({"judges": ["*@thief"]})
    await b.add("Written on the wrong side")
    await cluster.settle(b, thief)
    await cluster.stop("thief")
    await a.cut_off([])
    for node in (a, b):
        await warns(node, "rival_admin")
    await relay(b, a)
    assert ((await a.policy())["judges"], await linked(a)) == (["owner@*"], set())
    assert [each for each in await a.admin_keys() if not each.retired_at] == ours[1:]

    await cluster.stop("b")
    await a.remove("b")
    options = StartOptions(cluster.root / "b", None, await a.invite("b"), LOOPBACK | NO_MODELS, bring_cells=True)
    async with Node._start(options) as b:
        await cluster.settle(a, b)
        assert ((await b.policy())["judges"], await texts(b)) == (["owner@*"], {"Written on the wrong side"})
        assert await codes(a) == []


async def test_two_admins_who_retire_other_keys_while_apart_are_no_rivals(cluster, tmp_path):
    a, b = await cluster.start_all("a", "b")
    keys = [SigningKey.generate() for _ in range(3)]
    for key in keys:
        await a.add_admin_key(key.public.hex())
    identity.write_key(tmp_path / "b" / "admin.key", keys[0])
    await cluster.settle()
    await a.cut_off(["b"])
    await a.retire_admin_key(keys[1].public.hex())
    await b.retire_admin_key(keys[2].public.hex())
    await a.cut_off([])
    await until(lambda: linked(a))
    await cluster.settle()
    assert [bool(each.retired_at) for each in await b.admin_keys()] == [False, False, True, True]


async def test_replacing_a_key_on_a_drive_replaces_it_there(cluster, tmp_path):
    a = await cluster.start("a")
    (tmp_path / "drive").mkdir()
    on_the_drive = shutil.move(tmp_path / "a" / "admin.key", tmp_path / "drive" / "admin.key")
    (tmp_path / "a" / "admin.key").symlink_to(on_the_drive)
    before = on_the_drive.read_bytes()
    await a.replace_admin_key()
    assert ((tmp_path / "a" / "admin.key").is_symlink(), on_the_drive.read_bytes() != before) == (True, True)
    await cluster.start("b")


async def test_since_voids_what_the_old_key_opened_and_not_what_it_shut(cluster):
    a, _, _ = await cluster.start_all("a", "b", "laptop")
    await a.make_private("customers", ["a", "laptop"])
    await cluster.settle()
    stolen_at = datetime.now(UTC)
    await a.remove("laptop")
    await a.make_private("suppliers", ["a"])
    await a.make_private("suppliers", ["a", "b"])
    await a.replace_admin_key(since=stolen_at)
    status = await a.status()
    assert (status.removed, [each.nodes for each in status.private]) == (["laptop"], [["a"], ["a"]])


@pytest.mark.parametrize("decision", ["private", "undo"])
async def test_a_namespace_whose_order_proves_void_stays_closed_until_an_admin_decides(cluster, decision):
    a, b, outside = await cluster.start_all("a", "b", "outside")
    root, _ = await a.add_admin_key((key := SigningKey.generate()).public.hex())
    identity.write_key(cluster.root / "b" / "admin.key", key)
    await cluster.settle()
    await b.cut_off(["a", "outside"])
    await a.add("A zebrafish", namespace="customers")
    await a.make_private("customers", ["a"])
    await b.retire_admin_key(root.id)
    await b.cut_off([])
    await warns(outside, "holders")
    await cluster.settle()
    with pytest.raises(Refused, match="has been retired"):
        await a.add("A quokka", namespace="customers")
    assert files_with(cluster.root / "outside", "zebrafish") == files_with(cluster.root / "b", "zebrafish") == []
    await (b.undo_private("customers") if decision == "undo" else b.make_private("customers", ["a"]))
    await cluster.settle()
    await a.add("A quokka", namespace="customers")
    await sees(outside, {"A zebrafish", "A quokka"} if decision == "undo" else set())
    assert (len(await texts(a)), await codes(a)) == (2, [])


async def test_what_was_sealed_under_an_order_that_is_undone_can_be_erased_by_its_namespace(cluster):
    a, b = await cluster.start_all("a", "b")
    root, _ = await a.add_admin_key((key := SigningKey.generate()).public.hex())
    identity.write_key(cluster.root / "b" / "admin.key", key)
    await cluster.settle()
    await b.cut_off(["a"])
    await a.make_private("customers", ["a", "b"])
    await a.add("A zebrafish", namespace="customers/acme")
    await b.retire_admin_key(root.id)
    await b.cut_off([])
    await sees(b, {"A zebrafish"})
    await b.undo_private("customers")
    assert (await b.forget_namespace("customers/acme")).cells == 1
    await sees(a, set())


async def test_a_second_admin_that_had_not_heard_does_not_sign_a_thiefs_orders_anew(cluster):
    a, b, thief = await cluster.start_all("a", "b", "thief")
    await a.add_admin_key((key := SigningKey.generate()).public.hex())
    identity.write_key(cluster.root / "b" / "admin.key", key)
    copy_admin_key(cluster, "a", "thief")
    await cluster.settle()
    await thief.cut_off(["a", "b"])
    await a.make_private("customers", ["a", "b"])
    await a.add("A quokka", namespace="customers/acme")
    await cluster.settle(a, b)
    await b.cut_off(["a", "thief"])
    await a.replace_admin_key()

    def admit_through_b(change):
        token, machine = SigningKey.generate(), SigningKey.generate()
        facts = kinds.Member(token.public, "sybil", "invite", inviter=b._runtime.replica.key.public)
        change.write([joining.join(change.sign_as_admin(facts), token, machine, change.now_us)])

    await thief._session.commit(admit_through_b)
    await thief.forget_namespace("customers/acme")
    await relay(thief, b)
    await warns(b, "not_erased")
    await relay(b, a)
    assert (await texts(a), "sybil" in [each.name for each in (await a.status()).peers]) == ({"A quokka"}, False)


async def test_what_a_holder_sealed_under_a_thiefs_order_reaches_the_others_once_an_admin_has_named_them(cluster):
    a, b, thief = await cluster.start_all("a", "b", "thief")
    await a.make_private("customers", ["a", "b"])
    copy_admin_key(cluster, "a", "thief")
    await cluster.settle()
    await a.cut_off(["b", "thief"])
    await thief.make_private("customers", ["b", "thief"])
    await cluster.settle(b, thief)
    await b.add("A zebrafish", namespace="customers/acme")
    await cluster.stop("thief")
    await a.replace_admin_key()
    await relay(b, a)
    with pytest.raises(Refused, match="let it meet b"):
        await a.remove("b")
    await a.cut_off([])
    await until(lambda: linked(a))
    await cluster.settle()
    assert (await texts(a), await codes(a)) == (set(), ["holders"])
    await a.make_private("customers", ["a", "b"])
    await sees(a, {"A zebrafish"})
    assert await codes(a) == []
    assert (await a.remove("b")).removed == ["b"]
