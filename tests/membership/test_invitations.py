"""An invitation admits one machine, once, for a while."""

import shutil

import pytest
import trio
from msgspec.structs import replace

from sayso import Forbidden, Invalid, Node, Refused
from sayso.node.core import duties
from sayso.node.memory.joining import join
from sayso.node.runtime import identity, invitation
from sayso.node.runtime.directory import Directory
from sayso.store import codec, kinds
from sayso.store.keys import SigningKey
from sayso.trust import derive
from tests.fuzz import parsers
from tests.membership.steps import codes, copy_admin_key, relay, sees, texts, warns
from tests.support.clock import Clock
from tests.support.cluster import LOOPBACK, NO_MODELS, linked, until
from tests.support.processes import LOOPBACK as FLAGS
from tests.support.processes import NO_MODELS as WITHOUT_MODELS
from tests.support.processes import sayso


def joining(path, token, **options):
    return Node.open(path, join=token, settings=LOOPBACK | NO_MODELS | {"api.enabled": False}, **options)


async def refusal(path, token):
    with pytest.raises(Refused) as refused:
        async with joining(path, token):
            pass
    assert not (path / "node.json").exists()
    return refused.value.reason


async def states(node):
    return {each.name: each.state for each in await node.invitations()}


def test_serve_with_a_used_token_exits_1_and_says_why(processes, tmp_path):
    a = processes.found("a", *WITHOUT_MODELS)
    token = a.run("invite", "c").stdout.strip()
    c = processes._start("c", "--join", token, *WITHOUT_MODELS)
    c.run("stop")
    c.popen.wait()
    again = sayso("serve", "--dir", tmp_path / "thief", "--join", token, *FLAGS, *WITHOUT_MODELS)
    assert (again.returncode, "already been used" in again.stderr) == (1, True)
    a.run("invite", "laptop")
    assert a.json("invitations", "--revoke", "laptop")["state"] == "revoked"
    assert "used" in a.run("invitations").stdout
    c.start("--join", token)


async def test_the_token_holds_no_key_of_the_node(cluster, tmp_path):
    a = await cluster.start("a")
    await cluster.start("b", join=(token := await a.invite("b")))
    seed = identity.load(Directory(tmp_path / "b")).key.seed
    assert seed != invitation.decode(token).token.seed
    assert invitation.decode(token).token.seed not in b"".join(each.read_bytes() for each in (tmp_path / "b").iterdir())


async def test_it_expires_after_a_day_by_the_members_clock(cluster, tmp_path):
    a = await cluster.start("a", clock=(clock := Clock()))
    token, lasting = await a.invite("b"), await a.invite("c", expires_in=3 * 86_400)
    clock.skip(days=1, minutes=1)
    assert await refusal(tmp_path / "b", token) == "invitation_expired"
    await cluster.start("c", join=lasting)
    assert await states(a) == {"b": "expired", "c": "used"}
    await cluster.start("b", join=await a.invite("b"))


async def test_a_revoked_one_is_refused_by_any_member_and_again_revokes(cluster, tmp_path):
    a, _ = await cluster.start_all("a", "b")
    revoked, lost = await a.invite("c"), await a.invite("d")
    await a.revoke_invitation("c")
    with pytest.raises(Refused, match="already invited"):
        await a.invite("d")
    fresh = await a.invite("d", again=True)
    await cluster.settle()
    await cluster.stop("a")
    assert [await refusal(tmp_path / "x", each) for each in (revoked, lost)] == ["invitation_revoked"] * 2
    d = await cluster.start("d", join=fresh)
    await until(lambda: linked(d))


async def test_a_machine_that_reaches_nobody_starts_and_is_admitted_later(cluster):
    token = await (await cluster.start("a")).invite("b")
    await cluster.stop("a")
    await (await cluster.start("b", join=token)).add("Written before anyone knew of b")
    a = await cluster.start("a")
    await until(lambda: texts(a))


async def use_on_both_sides(cluster, tmp_path):
    """The inviter is down, and its two peers never run at once. Returns them, together again."""
    a, *_ = await cluster.start_all("a", "b", "c")
    token = await a.invite("new")
    await cluster.settle()
    await cluster.stop("a")
    for name, stopped in (("b", "c"), ("c", "b")):
        await cluster.stop(stopped)
        member = cluster.nodes.get(name) or await cluster.start(name)
        async with joining(tmp_path / f"through {name}", token) as new:
            await new.add(f"Through {name}")
            await until(lambda member=member: texts(member))
    return await cluster.start("b"), member


async def test_used_on_both_sides_of_a_partition_neither_counts_until_the_admin_chooses(cluster, tmp_path):
    b, c = await use_on_both_sides(cluster, tmp_path)
    await cluster.settle()
    assert (await texts(b), await texts(c), await codes(b)) == (set(), set(), ["invitation_reused"] * 2)
    a = await cluster.start("a")
    await cluster.settle()
    honest, other = (identity.load(Directory(tmp_path / f"through {name}")).key.public.hex()[:8] for name in "bc")
    with pytest.raises(Refused, match=f"new:{honest}"):
        await a.remove("new", undo=True)
    await a.remove(f"new:{honest}", undo=True)
    await a.remove(f"new:{other}")
    await cluster.settle()
    assert (await texts(c), await codes(c)) == ({"Through b"}, [])


async def test_a_machine_that_was_shut_out_takes_a_new_invitation_and_keeps_its_cells(cluster, tmp_path):
    await use_on_both_sides(cluster, tmp_path)
    await cluster.settle()  # Or the inviter may hear of one use alone, and let it stand.
    a = await cluster.start("a")
    await cluster.settle()
    async with joining(tmp_path / "through c", None) as new:
        await warns(new, "not_admitted")
    async with joining(tmp_path / "through c", await a.invite("new")):
        assert await until(lambda: texts(a)) == {"Through c"}


async def test_once_the_inviter_has_seen_it_used_a_later_use_unseats_nobody(cluster, tmp_path):
    a = await cluster.start("a")
    b = await cluster.start("b", join=(token := await a.invite("b")))
    await b.add("The honest one's")
    await cluster.settle()
    for name in "ab":
        await cluster.stop(name)
    async with joining(tmp_path / "thief", token) as thief:
        await thief.add("The thief's")
        a = await cluster.start("a")
        await relay(thief, a)
        assert (await texts(a), await linked(a)) == ({"The honest one's"}, set())


async def test_a_revocation_shuts_out_a_machine_that_the_inviter_let_in_before_it_heard(cluster):
    a, b = await cluster.start_all("a", "b")
    copy_admin_key(cluster, "a", "b")
    token = await a.invite("laptop")
    await cluster.settle()
    await b.cut_off(["a"])
    await b.revoke_invitation("laptop")
    await cluster.stop("b")
    stranger = await cluster.start("laptop", join=token)
    await stranger.add("A stranger's")
    await cluster.settle(a, stranger)
    assert await texts(a) == {"A stranger's"}
    await cluster.stop("laptop")
    b = await cluster.start("b")
    await sees(a, set())
    await cluster.settle(a, b)
    assert ([peer.name for peer in (await b.status()).peers], await texts(b)) == (["a"], set())


async def test_a_member_that_missed_a_join_takes_the_inviters_word_after_the_expiry(cluster):
    a, _ = await cluster.start_all("a", "b")
    token = await a.invite("laptop")
    await cluster.settle()
    await cluster.stop("b")
    laptop = await cluster.start("laptop", join=token)
    await cluster.settle()
    await cluster.stop("a")
    b = await cluster.start("b", clock=Clock(days=2))
    assert await until(lambda: linked(b)) == {(await laptop.status()).node}


async def test_an_inviter_that_was_restored_does_not_shield_two_uses_of_a_token(cluster, tmp_path):
    a, b = await cluster.start_all("a", "b")
    token = await a.invite("laptop")
    await cluster.stop("a")
    shutil.copytree(cluster.root / "a", tmp_path / "backup")
    await cluster.start("a")
    await cluster.start("laptop", join=token)
    await cluster.settle()
    for name in ("laptop", "b", "a"):
        await cluster.stop(name)
    shutil.copytree(tmp_path / "backup", cluster.root / "a", dirs_exist_ok=True)
    a = await cluster.start("a")
    async with joining(tmp_path / "stranger", token) as stranger:
        await cluster.settle(a, stranger)
    b = await cluster.start("b")
    await warns(b, "invitation_reused")
    assert await codes(b) == ["invitation_reused"] * 2


async def test_fifty_workers_join_and_leave_with_the_founder_down(cluster, tmp_path):
    a, b = await cluster.start_all("a", "b")
    port = (await b.status()).listen.rpartition(":")[2]
    token = await a.invite("ci", fleet=50, seeds=[f"localhost:{port}"])
    parts = invitation.decode(token).token
    only_by_name = tuple(type(seed)(seed.key, seed.addresses[:1]) for seed in parts.seeds)
    token = invitation.encode(invitation.Token(parts.seed, parts.authority, parts.diffs, only_by_name))
    await cluster.settle()
    await cluster.stop("a")
    names, at_once = set(), trio.CapacityLimiter(10)

    async def work(number):
        async with at_once, joining(tmp_path / f"worker {number}", token) as worker:
            await worker.add(f"Job {number} passed", copies=2)
            names.add(worker.name)

    async with trio.open_nursery() as nursery:
        for number in range(50):
            nursery.start_soon(work, number)
    assert (len(names), len(await texts(b)), {name[:3] for name in names}) == (50, 50, {"ci-"})
    assert await refusal(tmp_path / "one too many", token) == "invitation_used"

    async def only_the_founder_is_missed():
        return [peer.name for peer in (await b.status()).peers] == ["a"] and len(
            b._core.peers.gossip.mesh.membership.known()
        ) == 1

    await until(only_the_founder_is_missed)
    a = await cluster.start("a")
    await cluster.settle()
    assert (len(await texts(a)), (await a.invitations())[-1].joined) == (50, 50)


async def test_a_fleet_node_is_no_judge_even_with_software_that_says_so(cluster, tmp_path):
    a = await cluster.start("a")
    cell = await a.add("The queue is durable", agent="ana")
    async with joining(tmp_path / "worker", await a.invite("ci", fleet=2)) as worker:
        await until(lambda: texts(worker))
        await worker.retract(cell.id)
        await worker._session.commit(lambda change: change.sign("owner", kinds.Tombstone(bytes.fromhex(cell.id))))
        other = await worker.add("The queue is not durable", copies=2)
        with pytest.raises(Forbidden, match="never judges"):
            await worker.resolve((await until(worker.conflicts))[0].id, "dismiss")
    assert await texts(a) == {cell.text, other.text}


async def test_a_token_of_release_1_is_not_used_twice(cluster, tmp_path):
    """It holds the node's own key, so only sayso's own software is stopped."""
    a = await cluster.start("a")
    admin, own = identity.admin_key(Directory(tmp_path / "a")), identity.load(Directory(tmp_path / "a"))
    seeds = invitation.decode(await a.invite("unused")).token.seeds
    token = parsers.first_token(admin, own.authority, "old", seeds)
    async with joining(tmp_path / "old", token) as old:
        await old.add("Written by the true one", copies=2)
    assert await refusal(tmp_path / "thief", token) == "invitation_used"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"fleet": -1}, "a fleet has"),
        ({"expires_in": 0}, "more than 0"),
        ({"expires_in": float("nan")}, "more than 0"),
        ({"seeds": ["no port"]}, "not an address"),
        ({"seeds": "host:1"}, "a list"),
    ],
)
async def test_a_bad_invitation_is_refused_and_none_is_made(cluster, options, cause):
    a = await cluster.start("a")
    with pytest.raises(Invalid, match=cause):
        await a.invite("b", **options)
    assert await a.invitations() == []


def joins(token, *keys):
    invited = invitation.decode(token)
    return [join(invited.last, SigningKey(invited.token.seed), key, 0) for key in keys]


async def test_a_token_cannot_give_another_name_or_another_nodes_key(cluster):
    a, b = await cluster.start_all("a", "b")
    (true,) = joins(token := await a.invite("c"), SigningKey.generate())
    signer = codec.Signer(true.header.cluster, SigningKey(invitation.decode(token).token.seed), "admin")
    changes = ({"name": "backup"}, {"key": b._runtime.identity.key.public})
    false = [signer.sign("invitation", 5, replace(true.header.payload, **each)) for each in changes]
    taken = await a.add_diffs([codec.encode(each) for each in (*false, true)])
    assert (taken.stored, taken.dropped) == (1, {"not_admitted": 2})


async def test_a_worker_cannot_push_others_out_with_backdated_joins(cluster, tmp_path):
    a = await cluster.start("a")
    token = await a.invite("ci", fleet=3)
    async with joining(tmp_path / "honest", token) as honest:
        await honest.add("Job 1 passed", copies=2)
    async with joining(tmp_path / "bad", token) as bad:
        await until(lambda: linked(bad))
        await bad.add_diffs([codec.encode(each) for each in joins(token, *(SigningKey.generate() for _ in range(3)))])
        await bad.add("After the false joins")
        await sees(a, {"Job 1 passed", "After the false joins"})
    assert (await a.revoke_invitation("ci")).joined == 3


async def test_the_inviter_admits_a_machine_once_its_admin_key_is_back(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(duties, "RETRY_S", 0.05)
    a = await cluster.start("a")
    token = await a.invite("b")
    (tmp_path / "a" / "admin.key").rename(tmp_path / "drive")
    await (await cluster.start("b", join=token)).add("The honest one's")
    await cluster.settle()
    before = (await a.status()).diffs
    (tmp_path / "drive").rename(tmp_path / "a" / "admin.key")

    async def has_signed():
        return (await a.status()).diffs > before

    await until(has_signed)
    await a.add_diffs([codec.encode(each) for each in joins(token, SigningKey.generate())])
    assert await texts(a) == {"The honest one's"}


async def test_a_false_join_or_a_revocation_derives_nothing_again(cluster, monkeypatch):
    a = await cluster.start("a")
    token = await a.invite("b")
    await a.revoke_invitation("b")
    monkeypatch.delattr(derive, "rebuild")
    assert (await a.add_diffs([codec.encode(each) for each in joins(token, SigningKey.generate())])).stored == 1
    await a.invite("c")
    assert (await a.revoke_invitation("c")).state == "revoked"
