"""What a node remembers of imports, so that the next one can tell an edited note from a new one. None of it is words.

An **origin** stands for one file. Its rows say which cells the file gave, and in what order.
"""

from collections.abc import Iterator, Mapping
from hashlib import sha256
from typing import NamedTuple

import msgspec

from sayso.store import kinds, log
from sayso.store.diff import POSITION_BYTES, Header, id_at
from sayso.store.tables import Table, Txn

_MEMBER = b"m"  # + origin + position -> Member
_NAME = b"n"  # + digest of a namespace and a row's own id -> the id of the cell that the row last gave
_DROPPED = b"d"  # + the id of a cell that an import took away, and that another may therefore bring back

_Cell = Header[kinds.Cell]


class Member(NamedTuple):
    run: str  # The last import that found the cell in the file,
    place: int  # and where.
    settled: int | None = None  # Its place when an import last finished. None if it is new since.


class Origin:
    def __init__(self, txn: Txn, name: str) -> None:
        self._txn = txn
        self._prefix = _MEMBER + sha256(name.encode(errors="replace")).digest()[:16]

    def get(self, cell: _Cell) -> Member | None:
        row = self._txn.get(Table.IMPORTED, self._prefix + cell.position)
        return None if row is None else _decode(row)

    def set(self, cell: _Cell, member: Member | None) -> None:
        if member is None:
            self._txn.delete(Table.IMPORTED, self._prefix + cell.position)
        else:
            self._txn.put(Table.IMPORTED, self._prefix + cell.position, msgspec.msgpack.encode(member))

    def members(self) -> Iterator[tuple[_Cell, Member]]:
        for key, row in self._txn.scan(Table.IMPORTED, self._prefix):
            yield log.cell(self._txn, id_at(key[len(self._prefix) :])), _decode(row)


def named(txn: Txn, namespace: str, name: str) -> bytes | None:
    return txn.get(Table.IMPORTED, _name_key(namespace, name))


def set_name(txn: Txn, cell: _Cell, name: str) -> None:
    txn.put(Table.IMPORTED, _name_key(cell.payload.namespace, name), cell.id)


def drop(txn: Txn, cell: _Cell) -> None:
    txn.put(Table.IMPORTED, _DROPPED + cell.id)


def was_dropped(txn: Txn, cell: _Cell) -> bool:
    return txn.get(Table.IMPORTED, _DROPPED + cell.id) is not None


def carry(old: Txn, txn: Txn, new_ids: Mapping[bytes, bytes]) -> Iterator[_Cell]:
    """To a store in which cells have been written anew. Yields the files' cells that were not."""
    for key, row in old.scan(Table.IMPORTED, _MEMBER):
        if new_id := new_ids.get(key[-32:]):
            txn.put(Table.IMPORTED, key[:-POSITION_BYTES] + log.place(txn, new_id), row)
        else:
            yield log.cell(old, key[-32:])
    for key, cell_id in old.scan(Table.IMPORTED, _NAME):
        if cell_id in new_ids:
            txn.put(Table.IMPORTED, key, new_ids[cell_id])


def _name_key(namespace: str, name: str) -> bytes:
    return _NAME + sha256(f"{namespace}\0{name}".encode(errors="replace")).digest()


_decode = msgspec.msgpack.Decoder(Member).decode
