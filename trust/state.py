"""Rows of derived state, and the hash that stands for all of them.

The hash is a sum over every row and every diff id, kept up as rows change. Two nodes that hold the same diffs and
derived different state from them therefore show different hashes, and reading it costs the same at any size.
"""

from functools import cache, lru_cache
from hashlib import sha256
from typing import TypeVar

import msgspec

from sayso.store.tables import Table, Txn

T = TypeVar("T")

_SUM = b"sum"


class State:
    """Writes derived rows. `finish` must follow the last of them."""

    def __init__(self, txn: Txn) -> None:
        self.txn = txn
        self._sum = int.from_bytes(txn.get(Table.STATE, _SUM) or b"")

    def count_diff(self, diff_id: bytes) -> None:
        self._sum += int.from_bytes(diff_id)

    def write(self, table: Table, key: bytes, row: object | None) -> bool:
        """None deletes the row. Returns whether anything changed."""
        old = self.txn.get(table, key)
        new = None if row is None else msgspec.msgpack.encode(row)
        if new == old:
            return False
        self._sum += _weight(table, key, new) - _weight(table, key, old)
        if new is None:
            self.txn.delete(table, key)
        else:
            self.txn.put(table, key, new)
        return True

    def finish(self) -> None:
        self.txn.put(Table.STATE, _SUM, (self._sum % 2**256).to_bytes(32))


def read(txn: Txn, table: Table, key: bytes, shape: type[T]) -> T | None:
    row = txn.get(table, key)
    return None if row is None else decode(row, shape)


def decode(row: bytes, shape: type[T]) -> T:
    decoded: T = decoder(shape).decode(row)  # type: ignore[arg-type]
    return decoded


def state_hash(txn: Txn) -> str:
    return sha256(txn.get(Table.STATE, _SUM) or bytes(32)).hexdigest()


@cache
def decoder(shape: type[T]) -> "msgspec.msgpack.Decoder[T]":
    return msgspec.msgpack.Decoder(shape)


@lru_cache(maxsize=256)  # A row that is replaced was often written a moment ago.
def _weight(table: Table, key: bytes, row: bytes | None) -> int:
    if row is None:
        return 0
    return int.from_bytes(sha256(b"%s\0%d\0%s%s" % (table.encode(), len(key), key, row)).digest())
