"""Forgotten words leave a node's files without a command."""

import fcntl
import os
import shutil

import pytest
import trio

from sayso import Draft, Node
from sayso.node.runtime import eraser, startup
from sayso.node.runtime.directory import Directory
from sayso.node.tools.maintenance import integrity
from sayso.store.tables import CLEAN, Table
from tests.maintenance.stores import FORGOTTEN, spoil
from tests.support.cluster import LOOPBACK, NO_MODELS, running_cluster, until

SECRET = f"The launch code is {FORGOTTEN} " * 200
SETTINGS = LOOPBACK | NO_MODELS | {"api.enabled": False}


@pytest.fixture
def _soon(monkeypatch):
    monkeypatch.setattr(eraser, "MIN_DELAY_S", 0.05)


def holds(folder, words=FORGOTTEN):
    try:
        # Closing LMDB's lock file would drop the locks of the node, which is in this process.
        files = [file for file in folder.rglob("*") if file.is_file() and not file.name.endswith("-lock")]
        return any(words.encode() in file.read_bytes() for file in files)
    except FileNotFoundError:  # A copy has just been moved into place.
        return holds(folder, words)


async def erased(folder):
    async def gone():
        return not holds(folder)

    await until(gone)


@pytest.mark.usefixtures("_soon")
async def test_the_words_leave_the_files_of_the_node_and_of_its_peer_while_writes_go_on(tmp_path):
    async with running_cluster(tmp_path) as cluster:
        a, b = await cluster.start_all("a", "b")
        for round_ in range(2):
            secret = await a.add(SECRET)
            await cluster.settle()
            assert (holds(tmp_path / "a"), holds(tmp_path / "b")) == (True, True)
            await a.forget(secret.id)
            for number in range(30):
                await b.add(f"Note {round_} {number}")
            await erased(tmp_path)
        await cluster.settle()
        assert [len(await node.cells(limit=99)) for node in (a, b)] == [60, 60]


async def test_many_forgets_cost_one_rewrite_which_a_small_store_gets_as_it_stops(tmp_path, monkeypatch):
    monkeypatch.setattr(eraser, "MIN_DELAY_S", 600)
    async with Node.open(tmp_path, settings=SETTINGS) as node:
        file = (tmp_path / "data.mdb").stat().st_ino
        for cell in await node.add_many([Draft(f"{SECRET} {number}") for number in range(10)]):
            await node.forget(cell.id)
        assert (tmp_path / "data.mdb").stat().st_ino == file
    assert not holds(tmp_path)


async def test_what_a_large_store_or_a_crash_left_is_erased_after_the_next_start(tmp_path, monkeypatch):
    monkeypatch.setattr(eraser, "SMALL_BYTES", 0)
    monkeypatch.setattr(eraser, "BYTES_A_SECOND", 1)
    monkeypatch.setattr(eraser, "MIN_DELAY_S", 0.05)
    async with Node.open(tmp_path, settings=SETTINGS) as node:
        await node.forget((await node.add(SECRET)).id)
    assert holds(tmp_path)
    async with Node.open(tmp_path, settings=SETTINGS):
        await erased(tmp_path)


@pytest.mark.usefixtures("_soon")
async def test_a_directory_with_forgets_and_no_mark_is_erased_once(stopped):
    spoil(stopped, lambda txn: txn.put(Table.BODIES, b"x", SECRET.encode() * 20))
    spoil(stopped, lambda txn: [txn.delete(Table.BODIES, b"x"), txn.delete(Table.META, CLEAN)])
    async with Node.open(stopped, settings=SETTINGS):
        await erased(stopped)
    file = (stopped / "data.mdb").stat().st_ino
    async with Node.open(stopped, settings=SETTINGS):
        pass
    assert (stopped / "data.mdb").stat().st_ino == file


@pytest.mark.usefixtures("_soon")
@pytest.mark.parametrize("cause", ["a backup", "free space"])
async def test_status_says_what_is_in_the_way_and_the_node_tries_again(tmp_path, cause):
    async def warned():
        status = await node.status()
        return dict(zip(status.warning_codes, status.warnings, strict=True)).get("not_erased")

    async def calm():
        return not await warned()

    async with Node.open(tmp_path, settings=SETTINGS) as node:
        folder, full = os.open(tmp_path, os.O_RDONLY), shutil.disk_usage(tmp_path)._replace(free=2**21)
        with pytest.MonkeyPatch.context() as patch:
            if cause == "a backup":
                fcntl.flock(folder, fcntl.LOCK_SH)
            else:
                patch.setattr(shutil, "disk_usage", lambda path: full)
            await node.forget((await node.add(SECRET)).id)
            assert cause in await until(warned)
        os.close(folder)
        await erased(tmp_path)
        await until(calm)


@pytest.mark.usefixtures("_soon")
async def test_a_forget_reaches_the_node_that_was_left_behind_on_joining(tmp_path):
    async with Node.open(tmp_path / "laptop", settings=SETTINGS) as alone:
        await alone.add("Deploys are weekly")
        await alone.revise((await alone.add(f"An earlier version: {FORGOTTEN}", agent="ana")).id, SECRET)
        await alone.retract((await alone.add("A mistake that stays behind")).id)
        await alone.retract((await alone.add(SECRET, agent="ben")).id, agent="ben")
        await alone.retract((await alone.add(f"Withdrawn, and then written anew: {FORGOTTEN}")).id)
    async with Node.open(tmp_path / "team", name="team", settings=SETTINGS) as team:
        plan = startup.StartOptions(tmp_path / "laptop", None, await team.invite("laptop"), SETTINGS, bring_cells=True)
        async with Node._start(plan) as laptop:
            (secret,) = await until(lambda: team.search(FORGOTTEN))
            assert holds(tmp_path / "laptop" / "before-joining")
            await team.forget(secret.id)
            anew = await team.add(f"Withdrawn, and then written anew: {FORGOTTEN}")
            # A cell that is forgotten before it is sent arrives without the words by which its old copy is found.
            await until(lambda: laptop.search("anew"))
            await team.forget(anew.id)
            await erased(tmp_path)
    old = tmp_path / "laptop" / "before-joining"
    async with Node.open(old, settings=SETTINGS) as alone:
        assert {cell.text for cell in await alone.cells(withdrawn=True)} == {
            "Deploys are weekly",
            "A mistake that stays behind",
        }
    assert (await trio.to_thread.run_sync(integrity.verify, Directory(old), str)).ok
