import subprocess
import sys
import threading
from contextlib import closing

import pytest

from sayso.store.database import MAX_READERS, Database
from sayso.store.tables import Table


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
from sayso.store.database import MAX_READERS, Database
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
