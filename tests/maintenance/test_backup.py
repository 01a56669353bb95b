import io
import shutil
import stat
import subprocess
import tracemalloc

import pytest

from sayso import Invalid, Refused
from sayso.node.runtime.directory import Directory
from sayso.node.tools.maintenance import backup
from sayso.store import archive, inbox, snapshot
from sayso.store.inbox import Notice
from sayso.store.tables import Table, name_digest
from tests.maintenance.stores import FORGOTTEN, KEPT, contents, flipped, rows, spoil, writing_to
from tests.support.processes import NO_MODELS, SAYSO, eventually, settle


@pytest.fixture
def saved(stopped, tmp_path):
    backup.to_file(Directory(stopped), tmp_path / "saved")
    return tmp_path / "saved"


def _but_the_cursor(directory):
    held = rows(directory)
    return held | {Table.FORGOTTEN: [], Table.META: [row for row in held[Table.META] if row[0] != b"notices"]}


def test_a_restore_gives_back_every_row_and_key_privately(stopped, command, tmp_path):
    before, file, new = contents(stopped), tmp_path / "file", tmp_path / "deep" / "new"
    done = command(stopped, "backup", file, "--json")
    assert (done.returncode, done.json["bytes"], done.json["admin"]) == (0, file.stat().st_size, True)
    assert "admin key" in done.stderr
    assert contents(stopped) == before
    assert command(new, "restore", file, "--json").json["state_hash"] == done.json["state_hash"]
    assert _but_the_cursor(new) == _but_the_cursor(stopped)
    assert all(contents(new)[name] == before[name] for name in ("node.json", "node.key", "node.crt", "admin.key"))
    assert {stat.S_IMODE(path.stat().st_mode) for path in (file, *new.iterdir())} == {0o600}
    assert stat.S_IMODE(new.stat().st_mode) == 0o700
    assert command(new, "verify").returncode == command(tmp_path / "nowhere", "verify", file).returncode == 0


def test_a_backup_holds_nothing_of_a_forgotten_cell_that_the_file_still_does(stopped, tmp_path):
    for change in (
        lambda txn: txn.put(Table.BODIES, b"x", FORGOTTEN.encode() * 9999),
        lambda txn: txn.delete(Table.BODIES, b"x"),
    ):
        spoil(stopped, change)
    assert FORGOTTEN.encode() in (stopped / "data.mdb").read_bytes()
    backup.to_file(Directory(stopped), tmp_path / "file")
    assert KEPT.encode() in (tmp_path / "file").read_bytes()
    assert FORGOTTEN.encode() not in (tmp_path / "file").read_bytes()


def test_neither_direction_holds_the_store_in_memory(stopped, tmp_path):
    spoil(stopped, lambda txn: [txn.put(Table.JUDGED, n.to_bytes(2), bytes(100_000)) for n in range(400)])
    tracemalloc.start()
    try:
        size = backup.to_file(Directory(stopped), tmp_path / "file").size
        with (tmp_path / "file").open("rb") as file:
            backup.restore(Directory(tmp_path / "new"), file, "file")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < size / 3


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda data: b"", "cut short"),
        (lambda data: data[: len(data) // 2], "cut short"),
        (lambda data: data[:-1], "cut short"),
        (lambda data: flipped(data, data.index(KEPT.encode())), "is damaged"),
        (lambda data: data + b"\n", "something follows its end"),
        (lambda data: data[:13] + b"\0\3" + data[15:], "backup format 3"),
        (lambda data: b'{"text": "an export"}\n', "not a file that `sayso backup` wrote"),
    ],
)
def test_a_bad_backup_is_refused_and_leaves_nothing(saved, command, tmp_path, change, words):
    saved.write_bytes(change(saved.read_bytes()))
    for verb in ("restore", "verify"):
        done = command(tmp_path / "deep" / "new", verb, saved)
        assert (done.returncode, words in done.stderr) == (1, True), done.stderr
    assert not (tmp_path / "deep").exists()


def test_no_byte_of_a_backup_can_change_unnoticed(saved):
    head, _ = archive.read(io.BytesIO(saved.read_bytes()), "saved")
    output = io.BytesIO()
    archive.write(
        output, head, [archive.SavedFile("token", b"secret"), archive.SavedRows("meta", [(b"key", b"value")])]
    )
    data = output.getvalue()
    for bad in [*(flipped(data, at) for at in range(len(data))), *(data[:at] for at in range(len(data)))]:
        with pytest.raises(Invalid):
            list(archive.read(io.BytesIO(bad), "bad")[1])


@pytest.mark.parametrize(
    ("part", "words"),
    [
        (archive.SavedFile("../outside", b""), "no file of a node's"),
        (archive.SavedFile("node.json", b'{"format": 99}'), "upgrade sayso"),
        (archive.SavedFile("node.key", b"not a key"), "its node.key is missing or damaged"),
        (archive.SavedRows("headers", [(b"\0", b"")]), "out of order"),
    ],
)
def test_a_well_formed_backup_of_the_wrong_things_is_refused(saved, command, tmp_path, part, words):
    head, parts = archive.read(io.BytesIO(saved.read_bytes()), "saved")
    with saved.open("wb") as output:
        archive.write(output, head, [*parts, part])
    assert words in command(tmp_path / "new", "restore", saved).stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["ana", "saved"]


def test_nothing_is_ever_overwritten(stopped, saved, command):
    before = contents(stopped), saved.read_bytes()
    assert "overwrites nothing" in command(stopped, "restore", saved).stderr
    assert "already exists" in command(stopped, "backup", saved).stderr
    assert (contents(stopped), saved.read_bytes()) == before


def test_a_backup_that_fails_leaves_no_file(stopped, command, tmp_path):
    (stopped / "data.mdb").write_bytes(b"not a database" * 1000)
    (tmp_path / "out").mkdir()
    assert "is damaged" in command(stopped, "backup", tmp_path / "out" / "file").stderr
    assert list((tmp_path / "out").iterdir()) == []


def test_a_database_whose_keys_are_out_of_order_is_not_passed_off_as_backed_up(stopped, command, tmp_path):
    spoil(stopped, lambda txn: [txn.put(Table.JUDGED, key) for key in (b"key one", b"key two")])
    (stopped / "data.mdb").write_bytes((stopped / "data.mdb").read_bytes().replace(b"key two", b"key 222"))
    for arguments in (["backup", tmp_path / "file"], ["rebuild"]):
        assert "judged are out of order" in command(stopped, *arguments).stderr


def test_a_killed_restore_starts_no_node_and_can_be_run_again(stopped, saved, command, tmp_path):
    new = tmp_path / "new"
    with subprocess.Popen([*SAYSO, "restore", "-", "--dir", new], stdin=subprocess.PIPE) as half:
        half.stdin.write(saved.read_bytes()[:-100])
        half.stdin.flush()
        eventually((new / "restoring" / "node.key").exists)
        half.kill()
    shutil.copy(stopped / "node.key", new)  # As if it had been killed later, while moving the files up.
    assert "has not finished" in command(new, "verify").stderr
    assert command(new, "restore", saved).returncode == 0
    assert _but_the_cursor(new) == _but_the_cursor(stopped)
    assert not (new / "restoring").exists()


def test_a_node_restored_from_a_backup_taken_under_writes_catches_up_and_forks_nothing(processes, command, tmp_path):
    a = processes.found("a", *NO_MODELS)
    b = processes.join(a, "b", *NO_MODELS)
    doomed = b.call("add", text=f"The password is {FORGOTTEN}")
    with writing_to(b) as acknowledged:
        eventually(lambda: len(acknowledged) > 30)
        before_the_backup = set(acknowledged)
        piped = subprocess.run([*SAYSO, "backup", "-", "--dir", b.path], capture_output=True, check=True)
        assert command(b.path, "verify").returncode == 0
        with snapshot.of(b.path / "data.mdb") as txn:
            held, so_far = txn.count(Table.HEADERS), len(acknowledged)
            b.call("add_many", drafts=[{"text": f"large {n}", "value": "v" * 250_000} for n in range(20)])
            eventually(lambda: len(acknowledged) > so_far + 10)
            assert txn.count(Table.HEADERS) == held
            with pytest.raises(Refused, match="a backup or a check is reading"):
                b.call("compact")
    b.call("compact")
    b.call("forget", cell_id=doomed["id"])
    assert "stop it first" in command(b.path, "rebuild").stderr
    settle(a, b)
    b.kill()
    shutil.rmtree(b.path)
    (tmp_path / "file").write_bytes(piped.stdout)
    assert command(b.path, "verify", tmp_path / "file").returncode == 0
    assert command(b.path, "restore", tmp_path / "file").returncode == 0

    a.call("cut_off", peers=["b"])
    b.start()
    assert before_the_backup <= {cell["id"] for cell in b.call("cells", limit=10_000)} < {doomed["id"], *acknowledged}
    written_blind = b.call("add", text="Written before catching up")
    a.call("cut_off", peers=[])
    settle(a, b)
    for node in (a, b):
        assert {*acknowledged, written_blind["id"]} <= {cell["id"] for cell in node.call("cells", limit=10_000)}
        assert node.call("get", cell_id=doomed["id"])["status"] == "forgotten"
        assert node.call("status")["warnings"] == []


def test_notices_after_a_restore_come_after_every_cursor_given_out_since_the_backup(stopped, saved, command, tmp_path):
    def post(directory, count):
        spoil(directory, lambda txn: [inbox.post(txn, "zed", Notice("match", 1, bytes(32))) for _ in range(count)])
        with snapshot.of(Directory(directory).database) as txn:
            return max(int.from_bytes(key[-8:]) for key, _ in txn.scan(Table.INBOX, name_digest("zed")))

    given_out = post(stopped, 50)
    assert command(tmp_path / "new", "restore", saved).returncode == 0
    assert post(tmp_path / "new", 1) > given_out


def test_the_released_fields_of_each_command_are_there(stopped, command, tmp_path):
    head = {"node", "cluster", "taken_at", "cells", "diffs", "state_hash", "admin"}
    assert command(stopped, "backup", tmp_path / "file", "--json").json.keys() >= head | {"bytes"}
    assert command(tmp_path / "new", "restore", tmp_path / "file", "--json").json.keys() >= head
    verified = {"node", "ok", "diffs", "state_hash", "totals", "flaws", "warnings"}
    assert command(stopped, "verify", "--json").json.keys() >= verified
    assert command(stopped, "rebuild", "--json").json.keys() >= {"diffs", "state_hash", "state_hash_before"}
    examined = command(tmp_path / "nowhere", "doctor", "--json").json
    assert (examined["ok"], examined["findings"][0].keys() >= {"subject", "state", "detail", "remedy"}) == (False, True)
