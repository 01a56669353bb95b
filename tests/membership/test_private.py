"""A private namespace is readable on its holders, and relayed by the rest."""

import io
import logging
import shutil
from functools import partial

import pytest

from sayso import Draft, Forbidden, Node, Refused
from sayso.node.core.peers import Peers
from sayso.node.memory import keeping
from sayso.node.runtime.startup import StartOptions
from sayso.store import codec, intake, keyring, kinds, log, orders, sealing, vectors
from sayso.store.tables import Table
from tests.membership.steps import codes, copy_admin_key, files_with, relay, sees, texts, warns
from tests.support.cluster import LOOPBACK, NO_MODELS, linked, scores, until
from tests.support.processes import STANDINS, sayso, settle

SECRETS = ("zebrafish", "quokka", "wombat", "narwhal", "axolotl", "pangolin", "okapi")
NOTE = {"tags": ["quokka"], "key": "wombat", "metadata": {"owner": "narwhal"}, "source": "axolotl"}


@pytest.fixture
def frames(monkeypatch):
    """All that each node receives, by its name."""
    received, on_frame = {}, Peers.on_frame

    def note(peers, link, frame):
        received.setdefault(peers._context.replica.name, io.BytesIO()).write(frame)
        return on_frame(peers, link, frame)

    monkeypatch.setattr(Peers, "on_frame", note)
    return received


def rows(node, *tables):
    with node._runtime.database.read() as txn:
        return sum(txn.count(table) for table in tables)


async def test_an_outside_node_relays_and_agrees_on_trust_and_holds_no_readable_byte(cluster, frames, caplog):
    caplog.set_level(logging.DEBUG, "sayso")
    outside, b, c = await cluster.start_all("outside", "b", "c")
    await b.cut_off(["c"])
    await outside.make_private("customers", ["b", "c"])
    await c.add_beacon("zebrafish", agent="watcher")
    first = await b.add("The zebrafish account is overdue", agent="ana", namespace="customers/okapi", **NOTE)
    await cluster.settle()
    await c.add("The zebrafish account is not overdue", agent="ben", namespace="customers/okapi")
    await c.add("The zebrafish account is not overdue", agent="cy", namespace="customers/other")
    await cluster.settle()
    (dispute,) = await b.conflicts()
    assert (await b.ask("Is the zebrafish account overdue?", namespace="customers/okapi")).outcome == "conflict"
    assert await scores(outside) == await scores(b) == {"ana@b": 0.45, "ben@c": 0.5, "cy@c": 0.5}
    assert ((await c.get(first.id)).metadata, (await c.get(first.id)).namespace) == (
        NOTE["metadata"],
        "customers/okapi",
    )
    assert first.id in [notice.cell.id for notice in (await c.inbox(agent="watcher")).notices]
    assert (await outside.conflicts(), (await outside.review()).items) == ([], [])
    await c.resolve(dispute.id, "dismiss", reason="the pangolin paid")
    await cluster.settle()
    assert "the pangolin paid" in [event.reason for event in (await b.history(first.id)).events]

    for act in (outside.get, outside.history, outside.retract, outside.confirm):
        with pytest.raises(Refused, match="is private"):
            await act(first.id)
    replies = [await each() for each in (outside.cells, outside.status, outside.arrivals, outside.read_diffs)]
    replies += [await outside.ledger("ana"), await outside.search("zebrafish")]
    said = repr(replies).encode() + frames["outside"].getvalue() + caplog.text.encode()
    assert [word for word in SECRETS if word.encode() in said] == files_with(cluster.root / "outside", *SECRETS) == []
    assert rows(outside, Table.CELLS, Table.VECTORS, Table.UNSORTED, Table.SEGMENTS, Table.KEYRING) == 0
    assert ((await outside.status()).checked, b"requests" in frames["outside"].getvalue()) == (0, False)
    assert "okapi" in files_with(cluster.root / "b", *SECRETS)


async def test_a_write_from_outside_is_refused_and_a_batch_goes_on(cluster):
    a, _ = await cluster.start_all("a", "b")
    await a.make_private("customers", ["b"])
    with pytest.raises(Forbidden, match="'customers' is private to b"):
        await a.add("A note", namespace="customers/acme")
    outcomes = await a.add_each([Draft("One", namespace="customers"), Draft("Two", namespace="customers-of-others")])
    assert [each.error and each.error.code for each in outcomes] == ["forbidden", None]


async def test_an_outside_node_says_why_it_cannot_answer_or_forget(cluster):
    a, b = await cluster.start_all("a", "b")
    await a.make_private("customers", ["b"])
    public = await a.add("Invoices go out monthly")
    await cluster.settle()
    private = await b.add("Acme pays late", namespace="customers/acme", key="pays")
    await b.link(public.id, "needs", private.id)
    await cluster.settle()
    for read in (partial(a.ask, "Who pays late?"), partial(a.search, "late"), partial(a.lookup, "pays"), a.cells):
        with pytest.raises(Forbidden, match="'customers' is private to b, so this node cannot read it"):
            await read(namespace="customers/acme")
    with pytest.raises(Refused, match="use a holder"):
        await a.forget(private.id, only=True)
    assert (await a.links(public.id), len(await b.links(public.id))) == ([], 1)


async def test_cells_that_were_there_already_leave_other_nodes_and_reach_a_new_holder_through_them(cluster, frames):
    a, b, late = await cluster.start_all("a", "b", "late")
    old = await a.add("The zebrafish account is overdue", namespace="customers/acme", **NOTE)
    await a.retract((await a.add("An okapi", namespace="customers")).id, reason="the pangolin said so")
    await cluster.settle()
    await late.cut_off(["a", "b"])
    await late.add("Written by a narwhal that had not heard", namespace="customers/acme")
    assert (await a.make_private("customers", ["b"])).outstanding == ["late"]
    assert files_with(cluster.root / "a", *SECRETS) == []
    await late.cut_off(["b"])
    await until(lambda: linked(late))
    await cluster.settle()
    assert (await a.private_namespaces())[0].outstanding == []
    assert files_with(cluster.root / "a", *SECRETS) == files_with(cluster.root / "late", *SECRETS) == []
    wanted = {old.text, "Written by a narwhal that had not heard"}
    assert (await texts(a), await texts(late), await texts(b)) == (set(), set(), wanted)

    await cluster.stop("b")
    d = await cluster.start("d")
    await cluster.settle()
    assert (await a.make_private("customers", ["b", "d"])).awaiting_history == ["d"]
    await d.cut_off(["b"])
    b = await cluster.start("b")
    await sees(d, wanted)
    assert [word for word in SECRETS if word.encode() in frames["d"].getvalue()] == []
    await d.add("The zebrafish account is not overdue", agent="ben", namespace="customers/acme")
    await cluster.settle()
    assert [each.prior.id for each in await b.conflicts()] == [old.id]


async def test_a_dropped_holder_erases_what_it_had_and_its_key_opens_nothing_on_its_disk(cluster):
    a, b = await cluster.start_all("a", "b")
    await b.add("A zebrafish from before", namespace="customers")
    await a.make_private("customers", ["a", "b"])
    await b.add("A quokka", namespace="customers/okapi")
    await cluster.settle()
    await a.make_private("customers", ["a"])
    later = await a.add("A wombat", namespace="customers/okapi")
    await cluster.settle()
    assert (await texts(b), files_with(cluster.root / "b", *SECRETS), len(await texts(a))) == (set(), [], 3)
    assert rows(b, Table.PATHS) == 0
    with b._runtime.database.read() as txn:
        known = keeping.secrets_open_to(txn, b._runtime.identity.key)
        bodies = [(each, body) for each in log.headers(txn) if (body := log.body_of(txn, each))]
        assert (len(known), len(bodies), vectors.embedded(txn), any(keyring.every(txn).values())) == (1, 3, [], False)
        assert all((sealing.wrapped_to(body) or header.seal.epoch) not in known for header, body in bodies)
    await a.make_private("customers", ["a", "b"])
    await sees(b, await texts(a))
    assert (await b.get(later.id)).namespace == "customers/okapi"


async def test_removing_a_holder_starts_a_new_key_and_an_honest_one_erases(cluster):
    a, b = await cluster.start_all("a", "b")
    await a.make_private("customers", ["a", "b"])
    await a.add("A zebrafish", namespace="customers/okapi")
    await cluster.settle()
    assert (await a.remove("b")).private[0].nodes == ["a"]
    await sees(b, set())
    await a.add("A quokka", namespace="customers")
    await relay(a, b)
    await b.compact()
    assert (await texts(b), files_with(cluster.root / "b", *SECRETS)) == (set(), [])


async def test_the_last_holder_is_not_dropped_by_accident(cluster):
    a, b, _ = await cluster.start_all("a", "b", "c")
    await a.make_private("customers", ["b"])
    await b.add("A zebrafish", namespace="customers")
    await cluster.settle()
    await cluster.stop("b")
    await a.make_private("customers", ["b", "c"])
    for act in (lambda: a.make_private("customers", ["c"]), lambda: a.remove("b")):
        with pytest.raises(Refused, match="no holder that can read all"):
            await act()
    await cluster.start("b")
    await sees(cluster.nodes["c"], {"A zebrafish"})
    await cluster.settle()
    assert (await a.make_private("customers", ["c"])).nodes == ["c"]
    with pytest.raises(Refused, match="cannot lie within"):
        await a.make_private("customers/acme", ["a"])


async def test_two_admins_changes_stop_writes_until_a_third_and_lose_nothing(cluster):
    a, b, c = await cluster.start_all("a", "b", "c")
    copy_admin_key(cluster, "a", "b")
    await a.make_private("customers", ["a", "b"])
    await a.cut_off(["b", "c"])
    await a.make_private("customers", ["a"])
    await b.make_private("customers", ["a", "b", "c"])
    await a.add("Only for a", namespace="customers")
    await c.add("From c", namespace="customers")
    await a.cut_off([])
    await warns(c, "holders")
    await cluster.settle()
    with pytest.raises(Refused, match="at once"):
        await a.add("More", namespace="customers")
    assert await texts(c) == {"From c"}
    await a.make_private("customers", ["a"])
    await cluster.settle()
    assert (await texts(a), await texts(c), await codes(a)) == ({"Only for a", "From c"}, set(), [])


async def test_a_false_wrapping_is_noticed_by_a_holder_and_fetched_again(cluster):
    a, b = await cluster.start_all("a", "b")
    await b.cut_off(["a"])
    cell = await a.add("A zebrafish", namespace="customers")
    await a.make_private("customers", ["a", "b"])
    diffs = [codec.parse(data) for data in (await a.read_diffs()).diffs]
    epoch = next(each.header for each in diffs if each.header.kind == 15)
    false = sealing.wrap(sealing.encrypt, epoch.id, epoch.payload.public, bytes.fromhex(cell.id), b"not the body")
    await b.add_diffs([codec.encode(type(it)(it.header, it.signature, it.body and false)) for it in diffs])
    with b._runtime.database.read() as txn:
        assert intake.needs_mending(txn, bytes.fromhex(cell.id))
    await b.cut_off([])
    await sees(b, {cell.text})


def test_backups_and_bundles_of_an_outside_node_hold_nothing_and_a_holders_restores_it(processes, tmp_path):
    a = processes.found("a", *STANDINS)
    b = processes.join(a, "b", *STANDINS)
    a.json("add", "A zebrafish from before", "--ns", "customers", "--tag", "quokka")
    assert "back that node up" in a.run("private", "customers", "--nodes", "b").stderr
    b.json("add", "A wombat", "--ns", "customers/okapi")
    settle(a, b)
    assert a.run("add", "A note", "--ns", "customers/acme").returncode == 1
    assert [each["nodes"] for each in a.json("private")] == [["b"]]
    for node in (a, b):
        (out := tmp_path / f"{node.path.name} saved").mkdir()
        assert [node.run(*each).returncode for each in (("backup", out / "backup"), ("verify",))] == [0, 0]
        assert node.run("export", "--format", "bundle", out / "bundle").returncode == 0
    assert files_with(tmp_path / "a saved", *SECRETS) == files_with(a.path, *SECRETS) == []
    assert not [word for word in SECRETS if word.encode() in (out / "bundle").read_bytes() + a.log.read_bytes()]
    b.kill()
    shutil.rmtree(b.path)
    assert sayso("restore", out / "backup", "--dir", b.path).returncode == 0
    assert b.run("rebuild").returncode == 0
    found = b.start().json("list")
    assert {(each["namespace"], each["text"][2:8]) for each in found} == {
        ("customers", "zebraf"),
        ("customers/okapi", "wombat"),
    }


async def test_a_namespace_is_not_left_to_a_holder_that_may_be_lost(cluster):
    a, _ = await cluster.start_all("a", "b")
    await a.make_private("customers", ["a", "b"])
    await cluster.stop("b")
    await until(lambda: _is_alone(a))
    for namespace in ("customers", "suppliers"):
        with pytest.raises(Refused, match="is connected"):
            await a.make_private(namespace, ["b"])
    assert (await a.make_private("suppliers", ["b"], force=True)).nodes == ["b"]


async def _is_alone(node):
    return not await linked(node)


async def test_a_claim_to_have_handed_keys_on_counts_only_from_a_holder(cluster):
    a, _, _, other = await cluster.start_all("a", "b", "new", "other")
    await a.make_private("customers", ["b"])
    await cluster.stop("b")
    await a.make_private("customers", ["b", "new"])
    with other._runtime.database.read() as txn:
        first, second = orders.of(txn, kinds.Private)
    await other._session.commit(lambda change: change.sign("sayso", kinds.Keys(second.id, (first.id,), b"junk")))
    await cluster.settle()
    assert (await a.private_namespaces())[0].awaiting_history == ["new"]


async def test_keeping_a_crowded_subject_confirms_no_guess(cluster):
    a = await cluster.start("a")
    notes = [f"The zebrafish lawsuit stage{n}" for n in range(30)] + [f"Other{n} thing{n}" for n in range(90)]
    await a.add_many([Draft(note, namespace="customers/acme") for note in notes])

    async def subject():
        return [each.id for each in (await a.checkup()).findings if each.kind == "crowded"]

    (guessable,) = await subject()
    await a.make_private("customers", ["a"])
    (blinded,) = await subject()
    await a.keep("crowded", blinded)
    assert (blinded != guessable, await subject()) == (True, [])


@pytest.mark.parametrize("order", ["private", "forget"])
async def test_what_a_node_had_before_it_joined_again_goes_too(cluster, order):
    a, b = await cluster.start_all("a", "b")
    await a.retract((await a.add("A zebrafish", namespace="customers/acme")).id, reason="the wombat left")
    await b.add("A quokka", namespace="customers/acme")
    await b.add("An okapi", namespace="other")
    await cluster.settle()
    await cluster.stop("b")
    await a.remove("b")
    async with Node._start(
        StartOptions(cluster.root / "b", None, await a.invite("b"), LOOPBACK | NO_MODELS, bring_cells=True)
    ) as b:
        await cluster.settle(a, b)
        done = await (a.make_private("customers", ["a"]) if order == "private" else a.forget_namespace("customers"))
        assert (done.outstanding, files_with(cluster.root / "b", *SECRETS)) == ([], ["okapi"])


async def test_a_holder_with_no_classifier_waits_only_for_another_holder(cluster):
    a, b = await cluster.start_all("a", "b")
    bot = await cluster.start("bot", NO_MODELS, embedder=None, classifier=None)
    await cluster.settle()
    await a.make_private("ours", ["bot"])
    await a.make_private("shared", ["b", "bot"])
    await b.add("The account is overdue", namespace="shared")
    await cluster.settle()
    assert (await bot.add("The account is not overdue", namespace="shared", wait=True)).disputes
    assert (await bot.add("The account is closed", namespace="ours", wait=True)).check == "unreadable"
    await cluster.settle()
    assert ((await a.status()).checked, "account" in (await a.brief()).text) == (0, False)
