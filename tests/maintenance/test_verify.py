import os

import pytest
import trio

from sayso import Client, Draft, Unavailable
from sayso.store import log, postings
from sayso.store.tables import OWN_TABLES, Table
from tests.maintenance.stores import FORGOTTEN, KEPT, contents, flipped, rows, spoil
from tests.support.cluster import running_cluster
from tests.support.processes import NO_MODELS


def kept_cell(directory):
    return next(key for key, body in rows(directory)[Table.BODIES] if KEPT.encode() in body)[8:]


def flip_first(table, at=-1):
    def work(txn):
        key, value = next(txn.scan(table))
        txn.put(table, key, flipped(value, at))

    return work


def test_a_sound_store_passes_and_is_left_as_it_was(stopped, command):
    before = contents(stopped)
    done = command(stopped, "verify", "--json")
    assert (done.returncode, done.json["flaws"], done.json["warnings"]) == (0, [], [])
    assert done.json["diffs"] == len(rows(stopped)[Table.HEADERS])
    assert contents(stopped) == before


@pytest.mark.parametrize(
    ("table", "at", "cause"),
    [
        (Table.HEADERS, 5, "its signature is wrong"),
        (Table.HEADERS, 64, "its header does not have that id"),
        (Table.HEADERS, -40, "its header does not have that id"),
        (Table.BODIES, 0, "its body is not the one that was signed"),
        (Table.BODIES, 30, "its body is not the one that was signed"),
        (Table.BODIES, None, "its body is missing, and no sound diff forgets it"),
        (Table.HEADERS, None, "its header is missing"),
    ],
)
def test_a_damaged_diff_is_named_and_never_rebuilt_on(stopped, command, table, at, cause):
    cell = kept_cell(stopped)
    (key,) = (key for key, _ in rows(stopped)[table] if key.endswith(cell))
    if at is None:
        spoil(stopped, lambda txn: txn.delete(table, key))
    else:
        spoil(stopped, lambda txn: txn.put(table, key, flipped(txn.get(table, key), at)))
    done = command(stopped, "verify", "--json")
    assert (done.returncode, done.json["flaws"]) == (1, [{"kind": "diff", "where": cell.hex(), "cause": cause}])
    before = contents(stopped)
    assert f"{cell.hex()[:8]} is damaged" in command(stopped, "rebuild").stderr
    assert contents(stopped) == before


def test_a_byte_flipped_in_the_file_itself_is_caught(stopped, command):
    file = stopped / "data.mdb"
    file.write_bytes(file.read_bytes().replace(KEPT.encode(), flipped(KEPT.encode(), 4)))
    done = command(stopped, "verify")
    assert (done.returncode, "1 damaged diff(s): restore a backup" in done.stderr) == (1, True)


@pytest.mark.parametrize("keep", [0, 100, 8192, 0.5])
def test_a_file_that_is_cut_short_is_reported_without_a_crash(stopped, command, tmp_path, keep):
    file = stopped / "data.mdb"
    os.truncate(file, int(keep * file.stat().st_size) if keep < 1 else keep)
    assert set(command(stopped, "verify", "--json").json["totals"]) == {"file"}
    for arguments in (["rebuild"], ["backup", tmp_path / "file"], ["compact"]):
        done = command(stopped, *arguments)
        assert (done.returncode, "data.mdb is" in done.stderr) == (1, True), done.stderr


@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (lambda data: data[: len(data) // 2], "cut short"),
        (lambda data: b"", "empty"),
        (lambda data: b"not a database" * 1000, "damaged"),
    ],
)
def test_no_node_starts_on_such_a_file_and_it_is_left_as_it_was(stopped, harm, cause):
    file = stopped / "data.mdb"
    file.write_bytes(spoilt := harm(file.read_bytes()))
    settings = {"node.listen": "127.0.0.1:0", "api.enabled": False}
    settings |= {"embedding.enabled": False, "contradiction.enabled": False}
    refused = pytest.raises(Unavailable, match=f"data.mdb is {cause}.*restore a backup")
    with refused, Client.embed(stopped, settings=settings):
        pass
    assert file.read_bytes() == spoilt


@pytest.mark.parametrize(
    ("kind", "tamper"),
    [
        ("derived", flip_first(Table.ACCOUNTS)),  # The state hash is a running sum, and does not show these.
        ("derived", flip_first(Table.DISPUTES)),
        ("derived", flip_first(Table.STATE)),
        ("derived", lambda txn: txn.clear(Table.LEDGER)),
        ("derived", lambda txn: txn.put(Table.UNSETTLED, bytes(32), b"\xc3")),
        ("index", lambda txn: txn.clear(Table.ORDER)),
        ("index", lambda txn: txn.put(Table.ADMITTED, bytes(32) + b"stranger", bytes(40))),
        ("index", lambda txn: txn.put(Table.BODIES, log.place(txn, txn.first(Table.FORGETS)[:32]), FORGOTTEN.encode())),
        ("index", flip_first(Table.UNSORTED, 3)),
        ("index", flip_first(Table.ROWS)),
        ("index", flip_first(Table.NAMESPACES)),
        ("index", flip_first(Table.VECTORS, 0)),
        ("index", lambda txn: txn.clear(Table.KEYS)),
        ("index", lambda txn: txn.delete(Table.META, b"rows")),
    ],
)
def test_a_tampered_row_is_caught_and_a_rebuild_mends_it(stopped, command, kind, tamper):
    sound = command(stopped, "verify", "--json").json["state_hash"]
    spoil(stopped, tamper)
    done = command(stopped, "verify", "--json")
    assert (done.returncode, set(done.json["totals"])) == (1, {kind})
    assert "sayso rebuild" in done.stderr
    assert command(stopped, "rebuild", "--json").json["state_hash"] == sound
    assert command(stopped, "verify").returncode == 0


def test_a_rebuild_keeps_what_no_diff_speaks_of_and_the_node_works_on_it(stopped, command):
    kept = [table for table in OWN_TABLES if table is not Table.META] + [Table.SLOT_OF]
    before = rows(stopped, kept)
    assert before[Table.TOKENS]
    assert "as before" in command(stopped, "rebuild").stdout
    assert rows(stopped, kept) == before

    async def use():
        async with running_cluster(stopped.parent) as cluster:
            node = await cluster.start("ana")
            hit = (await node.search("port 8007", namespace="ports"))[0]
            assert (hit.text, hit.similarity is None) == ("Service 7 listens on port 8007", False)
            assert (await node.add("Deploys never go out on Tuesdays", wait=True)).disputes

    trio.run(use)
    assert command(stopped, "verify").returncode == 0


def test_how_postings_came_to_be_sorted_makes_no_difference(tmp_path, command, monkeypatch):
    monkeypatch.setattr(postings, "SEGMENT_ROWS", 16)

    async def write():
        async with running_cluster(tmp_path) as cluster:
            node = await cluster.start("ana")
            cells = await node.add_many([Draft(f"Note number{n} is short") for n in range(40)])
            for cell in (cells[15], cells[31], cells[39]):
                await node.forget(cell.id)

    trio.run(write)
    assert command(tmp_path / "ana", "verify").returncode == 0
    spoil(tmp_path / "ana", flip_first(Table.SEGMENTS))
    assert command(tmp_path / "ana", "verify", "--json").json["totals"] == {"index": 1}


def test_a_set_that_another_process_wrote_is_no_flaw(processes, command):
    a = processes.found("a", *NO_MODELS)
    for agent in "bcdefghi":
        a.call("distrust", who=f"{agent}@a")
    assert command(a.path, "verify").returncode == 0


def test_another_releases_layout_is_no_flaw(stopped, command):
    spoil(stopped, lambda txn: [txn.put(Table.META, name, b"0") for name in (b"derived", b"catalog")])
    spoil(stopped, lambda txn: [txn.clear(table) for table in (Table.LEDGER, Table.CELLS)])
    done = command(stopped, "verify", "--json")
    assert (done.returncode, len(done.json["warnings"])) == (0, 2)


async def test_a_node_whose_database_is_moved_away_gets_it_back_from_a_peer(tmp_path, caplog):
    async with running_cluster(tmp_path) as cluster:
        ana, _ = await cluster.start_all("ana", "ben")
        cell = await ana.add(KEPT)
        await cluster.settle()
        await cluster.stop("ana")
        (tmp_path / "ana" / "data.mdb").rename(tmp_path / "damaged.mdb")
        assert "is missing" not in caplog.text
        ana = await cluster.start("ana")
        assert "data.mdb is missing, so this node starts empty" in caplog.text
        await cluster.settle()
        assert (await ana.get(cell.id)).text == KEPT
