"""A copy of a database that is being written to. It is whole once a `catch_up` has run with no write beside it.

Row by row, since LMDB's own copy keeps deleted keys in the pages that steer a search.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from itertools import islice
from typing import Protocol

from sayso.store.tables import Table, Txn, in_batches

# To a commit of the copy. Higher syncs the disk less often, and the node's own commits wait longer behind each sync.
BATCH_BYTES = 2 * 2**20
BATCH_KEYS = 2048


@dataclass
class Behind:
    """Where the copy may differ from its source."""

    tables: set[Table] = field(default_factory=set)
    keys: set[tuple[Table, bytes]] = field(default_factory=set)


class Target(Protocol):
    def write(self, work: Callable[[Txn], None], /) -> None: ...

    def append(self, table: Table, rows: list[tuple[bytes, bytes]], /) -> bool: ...


@dataclass(frozen=True)
class Copier:
    read: Callable[[], AbstractContextManager[Txn]]  # Each is short, so that the source can reuse its pages.
    target: Target
    check_cancelled: Callable[[], object]

    def catch_up(self, behind: Behind) -> None:
        for table in Table:
            if table in behind.tables:
                self._copy_table(table)
        keys = iter(sorted(key for key in behind.keys if key[0] not in behind.tables))
        while some := list(islice(keys, BATCH_KEYS)):
            self._copy_keys(some)

    def _copy_table(self, table: Table) -> None:
        self.target.write(lambda txn: txn.clear(table) if txn.count(table) else None)
        start = b""
        while True:
            self.check_cancelled()
            with self.read() as source:
                rows = next(in_batches(source.scan(table, start=start), BATCH_BYTES), [])
                following = next(islice(source.scan(table, start=rows[-1][0]), 1, None), None) if rows else None
            if rows and not self.target.append(table, rows):
                raise OSError(f"the keys of its table {table} are out of order: run `sayso verify`")
            if following is None:
                return
            start = following[0]

    def _copy_keys(self, keys: list[tuple[Table, bytes]]) -> None:
        def copy(txn: Txn) -> None:
            for table, key in keys:
                if (value := source.get(table, key)) is None:
                    txn.delete(table, key)
                else:
                    txn.put(table, key, value)

        self.check_cancelled()
        with self.read() as source:
            self.target.write(copy)
