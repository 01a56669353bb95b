import threading
from contextlib import closing

import numpy as np
import pytest

from sayso.store import vectors
from sayso.store.database import Database
from sayso.store.tables import Table
from sayso.store.vectors import VectorIndex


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


def test_the_vector_index_ranks_as_brute_force_does(database, monkeypatch):
    monkeypatch.setattr(VectorIndex, "BLOCK_SLOTS", 128)
    rows = np.random.default_rng(0).normal(size=(1000, 8)).astype(np.float32)
    index = VectorIndex()
    for part in (range(300), range(300, 1000)):
        database.write(lambda txn, part=part: [vectors.save(txn, n.to_bytes(32), 1 + n % 2, rows[n]) for n in part])
        with database.read() as txn:
            index.catch_up(txn)
    database.write(lambda txn: vectors.remove(txn, (4).to_bytes(32)))
    with database.read() as txn:
        found = [int.from_bytes(cell_id) for cell_id, _ in index.nearest(txn, rows[0], [1], below_slot=900)]
    assert found == [n for n in np.argsort(-(rows @ rows[0])) if n % 2 == 0 and n < 900 and n != 4]
