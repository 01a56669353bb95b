"""What a command that is killed leaves behind, and what a backup gives away."""

import os
import signal
import subprocess
import sys
from contextlib import ExitStack

import pytest

from sayso import Client, Draft
from sayso.store.files import unfinished_file, unfinished_folder, write_privately
from sayso.store.tables import Table
from tests.maintenance.stores import rows, spoil
from tests.support.cluster import LOOPBACK, NO_MODELS

# Each dies at the last moment before its file is whole.
KILLED = """
import os, signal, sys
from pathlib import Path
from sayso.node.tools import exporting
from sayso.node.runtime.directory import Directory
from sayso.node.tools.maintenance import backup
from sayso.store import files
def export():
    with exporting.replacing(target) as file:
        file.write(b"words")
directory, target = Directory(sys.argv[1]), Path(sys.argv[2])
if sys.argv[3] == "named":
    os.O_TMPFILE = os.O_DIRECTORY
os.fsync = lambda descriptor: os.kill(os.getpid(), signal.SIGKILL)
for work in (lambda: backup.to_file(directory, target), export, lambda: files.write_privately(target, b"key")):
    if not os.fork():
        work()
    print(os.waitstatus_to_exitcode(os.wait()[1]), len(os.listdir(target.parent)))
"""


@pytest.mark.parametrize(("files", "left"), [("unnamed", 0), ("named", 1)])
def test_a_killed_writer_leaves_nothing_or_what_the_next_one_removes(stopped, command, tmp_path, files, left):
    (out := tmp_path / "out").mkdir()
    done = subprocess.run([sys.executable, "-c", KILLED, stopped, out / "file", files], capture_output=True, text=True)
    assert done.stdout.splitlines() == [f"{-signal.SIGKILL} {left}"] * 3, done.stderr
    assert command(stopped, "backup", out / "file").returncode == 0
    assert [path.name for path in out.iterdir()] == ["file"]


def test_only_what_nobody_is_working_in_is_removed(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "O_TMPFILE", os.O_DIRECTORY)
    with ExitStack() as stack:
        working = (
            stack.enter_context(unfinished_file(tmp_path)).finish(),
            stack.enter_context(unfinished_folder(tmp_path)),
        )
        for name in (".sayso-backup.k3_x9abc.part", ".sayso-export-k3_x9abc", ".sayso.toml.original"):
            (tmp_path / name).write_text("words")
        (tmp_path / ".sayso-keys.k3_x9abc").mkdir()
        (tmp_path / ".sayso-keys.k3_x9abc" / "node.key").write_text("key")
        write_privately(tmp_path / "new", b"")
        assert set(tmp_path.iterdir()) == {*working, tmp_path / "new", tmp_path / ".sayso.toml.original"}


@pytest.mark.parametrize(("forgetting", "requests"), [("Unasked", 2), ("The PIN is 4821", 0)])
def test_a_backup_holds_nothing_that_confirms_a_guess_and_the_node_keeps_it(command, tmp_path, forgetting, requests):
    old, new = tmp_path / "old", tmp_path / "new"
    with Client.embed(old, settings=LOOPBACK | NO_MODELS) as node:
        drafts = [Draft(text, request_id=f"one file:{text}") for text in ("The PIN is 4821", "Another note")]
        cells = {cell.text: cell.id for cell in node.add_many([*drafts, Draft("Unasked")])}
        node.forget(cells[forgetting])
    spoil(old, lambda txn: txn.put(Table.FORGOTTEN, b"digest"))
    private = rows(old, [Table.FORGOTTEN, Table.REQUESTS])
    for directory, *arguments in (
        [old, "rebuild"],
        [old, "compact"],
        [old, "backup", tmp_path / "file"],
        [new, "restore", tmp_path / "file"],
    ):
        assert command(directory, *arguments).returncode == 0
    assert rows(old, private) == private
    assert [len(each) for each in rows(new, private).values()] == [0, requests]


def test_a_backup_does_not_know_the_own_id_of_an_imported_row_that_was_forgotten(command, tmp_path):
    old, new, notes = tmp_path / "old", tmp_path / "new", tmp_path / "notes.jsonl"
    notes.write_text(
        '{"id": "4821", "memory": "The PIN is 4821", "hash": ""}\n{"id": "b", "memory": "Fine", "hash": ""}\n'
    )
    with Client.embed(old, settings=LOOPBACK | NO_MODELS) as node:
        assert command(old, "import", notes).returncode == 0
        node.forget(node.search("PIN")[0].id)
    assert command(old, "backup", tmp_path / "file").returncode == command(new, "restore", tmp_path / "file").returncode
    named = [[key for key, _ in rows(each)[Table.IMPORTED] if key.startswith(b"n")] for each in (old, new)]
    assert list(map(len, named)) == [2, 1]
