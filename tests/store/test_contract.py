"""One contract for LMDB and for the store in memory that stands in for it in the simulator."""

from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sayso.store.database import Database
from sayso.store.memory import MemoryStore
from sayso.store.tables import Table

TABLES = (Table.META, Table.BODIES)

parts = st.lists(st.sampled_from([b"\x00", b"a", b"b", b"\xff"]), max_size=3).map(b"".join)
keys = parts.filter(bool)
actions = st.sampled_from(["put", "put_last"] * 3 + ["delete"] * 3 + ["clear"])
edits = st.tuples(actions, st.sampled_from(TABLES), keys, parts)
transactions = st.lists(st.tuples(st.lists(edits, max_size=12), st.booleans()), max_size=6)


@contextmanager
def on_lmdb():
    with TemporaryDirectory() as folder, closing(Database(Path(folder) / "data.mdb")) as database:
        yield database


@contextmanager
def in_memory():
    yield MemoryStore()


def check(txn, model, prefix, tail):
    for table, rows in model.items():
        within = sorted((key, value) for key, value in rows.items() if key.startswith(prefix))
        start = prefix + tail
        assert txn.count(table) == len(rows)
        assert txn.get(table, start) == rows.get(start)
        assert txn.first(table, prefix) == (within[0][0] if within else None)
        assert list(txn.scan(table, prefix)) == within
        assert list(txn.scan(table, prefix, reverse=True)) == within[::-1]
        assert list(txn.scan(table, prefix, start=start)) == [row for row in within if row[0] >= start]
        assert list(txn.scan(table, prefix, start=start, reverse=True)) == [
            row for row in within[::-1] if row[0] < start
        ]


@pytest.mark.parametrize("opened", [on_lmdb, in_memory])
@given(transactions, parts, keys)
def test_a_store_is_a_sorted_map_whose_transactions_are_all_or_nothing(opened, history, prefix, tail):
    committed = {table: {} for table in TABLES}

    def work(txn):
        for action, table, key, value in changes:
            if action.startswith("put"):
                getattr(txn, action)(table, key, value)
                pending[table][key] = value
            elif action == "delete":
                txn.delete(table, key)
                pending[table].pop(key, None)
            else:
                txn.clear(table)
                pending[table].clear()
        check(txn, pending, prefix, tail)
        if interrupted:
            raise InterruptedError
        return pending

    with opened() as store:
        for changes, interrupted in history:  # noqa: B007 - `work` reads them.
            pending = {table: dict(rows) for table, rows in committed.items()}
            with suppress(InterruptedError):
                committed = store.write(work)
            with store.read() as txn:
                check(txn, committed, prefix, tail)


@given(st.lists(edits, max_size=12), transactions, parts, keys)
def test_a_store_that_shares_its_rows_is_the_same_map_and_changes_no_other(first, history, prefix, tail):
    def work(txn, changes, interrupted=False):
        for action, table, key, value in changes:
            getattr(txn, action)(*(table, key, value)[: ("clear", "delete", "put", "put_last").index(action) + 1])
        if interrupted:
            raise InterruptedError

    def rows_of(store):
        return {table: dict(store.scan(table)) for table in TABLES}

    plain = MemoryStore()
    plain.write(partial(work, changes=first))
    original, before = plain.copy(), rows_of(plain)
    original.share(1)
    sharing = original.copy()
    for changes, interrupted in history:
        for store in (plain, sharing):
            with suppress(InterruptedError):
                store.write(partial(work, changes=changes, interrupted=interrupted))
        check(sharing, rows_of(plain), prefix, tail)
    check(original, before, prefix, tail)


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("shared", [False, True])
def test_a_scan_in_memory_goes_on_while_its_rows_are_deleted(shared, reverse):
    store, every = MemoryStore(), [b"a", b"b", b"c", b"d"]
    store.write(lambda txn: [txn.put(Table.META, key) for key in every[::2]])
    store.share(1 if shared else 3)
    store.write(lambda txn: [txn.put(Table.META, key) for key in every[1::2]])
    met = store.write(
        lambda txn: [txn.delete(Table.META, key) or key for key, _ in txn.scan(Table.META, reverse=reverse)]
    )
    assert (met, store.count(Table.META)) == (sorted(every, reverse=reverse), 0)
