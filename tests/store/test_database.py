import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import takewhile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sayso.store import environment, log
from sayso.store.database import Database
from sayso.store.environment import MAX_READERS
from sayso.store.tables import CLEAN, Table, get_number
from tests.support.processes import eventually

_TABLES = (Table.HEADERS, Table.BODIES, Table.TOKENS)
_TABLE, _KEY = st.sampled_from(_TABLES), st.integers(0, 12).map(lambda number: bytes([number]))
_CHANGES = st.one_of(
    st.tuples(st.just("put"), _TABLE, _KEY, st.binary(max_size=3) | st.just(bytes(90_000))),
    st.tuples(st.just("delete"), _TABLE, _KEY),
    st.tuples(st.just("clear"), _TABLE),
)


@pytest.fixture
def database(tmp_path):
    with closing(Database(tmp_path / "data.mdb", map_bytes=2**18)) as opened:
        yield opened


def test_the_map_grows_by_itself_while_others_read(database):
    done, seen = threading.Event(), []

    def read():
        while not done.is_set():
            with database.read() as txn:
                seen.append(sum(len(value) for _, value in txn.scan(Table.BODIES)) == 100_000 * txn.count(Table.BODIES))

    reader = threading.Thread(target=read)
    reader.start()
    try:
        for number in range(100):
            database.write(lambda txn, number=number: txn.put(Table.BODIES, bytes([number]), bytes(100_000)))
    finally:
        done.set()
        reader.join()
    with database.read() as txn:
        assert txn.count(Table.BODIES) == 100
    assert seen
    assert all(seen)


def test_a_reader_that_was_killed_does_not_make_the_file_grow(database, tmp_path):
    path = tmp_path / "data.mdb"
    dies_reading = (
        "import os, pathlib, sys; from sayso.store import snapshot\n"
        "with snapshot.of(pathlib.Path(sys.argv[1])): os._exit(7)"
    )
    assert subprocess.call([sys.executable, "-c", dies_reading, path]) == 7
    for number in range(50):
        database.write(lambda txn, number=number: txn.put(Table.META, b"x", bytes([number]) * 40_000))
    assert path.stat().st_size < 20 * 40_000


def test_a_first_open_that_fails_halfway_leaves_no_file_to_be_taken_for_a_damaged_one(tmp_path):
    program = """
import resource, signal, sys
from pathlib import Path
from sayso.store.database import Database
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (8192, 8192))
Database(Path(sys.argv[1]))
"""
    done = subprocess.run([sys.executable, "-c", program, tmp_path / "data.mdb"], capture_output=True, text=True)
    assert "Unavailable: cannot open" in done.stderr
    assert not (tmp_path / "data.mdb").exists()
    Database(tmp_path / "data.mdb").close()
    assert {path.name for path in tmp_path.iterdir()} == {"data.mdb", "data.mdb-lock"}


def test_a_transaction_that_has_ended_takes_no_readers_slot_however_long_it_is_kept(database):
    kept = []
    for _ in range(2 * MAX_READERS):
        with database.read() as txn:
            kept.append((txn, txn.count(Table.BODIES)))
    assert [count for _, count in kept] == [0] * 2 * MAX_READERS


def _everything(database):
    with database.read() as txn:
        return {(table, key): value for table in _TABLES for key, value in txn.scan(table)}


@given(st.lists(st.lists(_CHANGES, max_size=4), max_size=60), st.integers(0, 3))
@settings(max_examples=25)
def test_a_compaction_loses_no_write_at_whichever_of_its_steps_that_comes(tmp_path_factory, commits, undone_every):
    model = {(table, bytes([key])): bytes(300) for table in _TABLES for key in range(0, 12, 2)}
    waiting = list(enumerate(commits))

    def commit_one():
        if not waiting or database._writing.locked():
            return
        number, changes = waiting.pop(0)

        def work(txn):
            for verb, table, *row in changes:
                getattr(txn, verb)(table, *row)
            if undone_every and number % (undone_every + 1) == 0:
                raise KeyError

        with suppress(KeyError):
            database.write(work)
            for verb, table, *row in changes:
                for gone in [each for each in model if each[0] == table and (verb == "clear" or each[1] == row[0])]:
                    del model[gone]
                if verb == "put":
                    model[table, row[0]] = row[1]

    path = tmp_path_factory.mktemp("compacting") / "data.mdb"
    with closing(Database(path, map_bytes=2**18)) as database, pytest.MonkeyPatch.context() as patch:
        patch.setattr(environment, "BATCH_BYTES", 500)
        database.write(lambda txn: [txn.put(*where, value) for where, value in model.items()])
        database.compact(check_cancelled=commit_one)
        assert _everything(database) == model


def test_what_is_erased_during_a_compaction_is_left_for_the_next(database, tmp_path):
    def erase(txn):
        txn.delete(Table.BODIES, b"key")
        txn.delete(Table.META, CLEAN)

    def erase_once_it_is_copied():
        if b"secret" in (tmp_path / "data.mdb.compacting").read_bytes() and not database._writing.locked():
            database.write(erase)

    def marked():
        with database.read() as txn:
            return log.has_remnants(txn)

    database.write(lambda txn: txn.put(Table.BODIES, b"key", b"secret" * 999))
    database.write(lambda txn: txn.put(Table.FORGETS, b"key"))
    database.compact(check_cancelled=erase_once_it_is_copied)
    assert marked()
    database.compact()
    assert (marked(), b"secret" in (tmp_path / "data.mdb").read_bytes()) == (False, False)


def test_a_long_reader_holds_up_neither_the_swap_nor_anyone_else(database, tmp_path):
    database.write(lambda txn: txn.put(Table.BODIES, b"key", b"old"))
    before = (tmp_path / "data.mdb").stat().st_ino
    with ThreadPoolExecutor(2) as threads:
        with database.read() as long:
            compacting = threads.submit(database.compact)
            eventually(lambda: (tmp_path / "data.mdb").stat().st_ino != before)
            threads.submit(database.write, lambda txn: txn.put(Table.BODIES, b"key", b"new")).result(60)
            assert threads.submit(_everything, database).result(60) == {(Table.BODIES, b"key"): b"new"}
            assert long.get(Table.BODIES, b"key") == b"old"
        compacting.result(60)


def test_a_compaction_that_is_cancelled_leaves_no_copy(database, tmp_path):
    database.write(lambda txn: txn.put(Table.BODIES, b"key", b"kept"))
    with pytest.raises(StopIteration):
        database.compact(check_cancelled=iter(range(5)).__next__)
    assert {path.name for path in tmp_path.iterdir()} == {"data.mdb", "data.mdb-lock"}
    assert _everything(database) == {(Table.BODIES, b"key"): b"kept"}


def test_kills_among_compactions_and_writes_lose_nothing_acknowledged(tmp_path):
    program = """
import sys, threading
from pathlib import Path
from sayso.store.database import Database
from sayso.store.tables import CLEAN, Table, add_number
database = Database(Path(sys.argv[1]), 2**18)
def write(txn):
    number = add_number(txn, Table.META, b"count", 1)
    txn.put(Table.BODIES, number.to_bytes(4), bytes(2000))
    return number
def write_for_ever():
    while True:
        sys.stdout.write(f"{database.write(write)}\\n")
threading.Thread(target=write_for_ever).start()
while True:
    database.compact()
    sys.stdout.write("compacted\\n")
"""
    path = tmp_path / "data.mdb"
    for run in range(5):
        with subprocess.Popen([sys.executable, "-uc", program, path], stdout=subprocess.PIPE, text=True) as child:
            lines = list(takewhile("compacted\n".__ne__, child.stdout))
            lines += [child.stdout.readline() for _ in range(1 + 13 * run)]
            child.kill()
            acknowledged = max(map(int, filter(str.isdigit, "".join([*lines, child.stdout.read()]).split())), default=0)
        with closing(Database(path)) as database, database.read() as txn:
            count = get_number(txn, Table.META, b"count")
            assert count >= acknowledged
            assert [int.from_bytes(key) for key, _ in txn.scan(Table.BODIES)] == list(range(1, count + 1))
        assert {file.name for file in tmp_path.iterdir()} == {"data.mdb", "data.mdb-lock"}
