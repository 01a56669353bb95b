"""Where cells came from, so that sending the same again adds nothing. None of it is words.

A request id names the cell that it wrote. An **origin** stands for one imported file: its rows say which cells the file
gave, and in what order, so that the next import can tell an edited note from a new one.
"""

from collections.abc import Callable, Container, Iterator, Mapping
from hashlib import sha256
from typing import NamedTuple

import msgspec

from sayso.store import log
from sayso.store.diff import POSITION_BYTES, CellHeader
from sayso.store.tables import Table, Txn

_WAY_BYTES = 8
_PLACEMENT = b"m"  # + file + position + way -> Placement
_RUN = b"r"  # + file + way -> the import that began last
_NAME = b"n"  # + digest of a namespace and a row's own id -> the id of the cell that the row last gave
_DROPPED = b"d"  # + the id of a cell that an import took away, and that another may therefore bring back


def request_key(agent: str, request_id: str) -> bytes:
    return sha256(f"{agent}\0{request_id}".encode()).digest()


def written_for(txn: Txn, key: bytes) -> bytes | None:
    return txn.get(Table.REQUESTS, key)


def record_request(txn: Txn, key: bytes, cell_id: bytes) -> None:
    txn.put(Table.REQUESTS, key, cell_id)


def carry_requests(old: Txn, txn: Txn, new_id_of: Callable[[bytes], bytes]) -> None:
    for key, cell_id in old.scan(Table.REQUESTS):
        record_request(txn, key, new_id_of(cell_id))


class Placement(NamedTuple):
    run: str  # The last import that found the cell in the file.
    place: int  # Where that import found it.
    settled: int | None = None  # Its place when an import last finished. None if it is new since.


class Origin:
    """Its name is the file's, and after any `#` the way in which the file was read."""

    def __init__(self, txn: Txn, name: str) -> None:
        file, _, way = name.partition("#")
        self._txn = txn
        self._file, self._way = _digest(file)[:16], _digest(way)[:_WAY_BYTES]

    @property
    def run(self) -> str:
        """The import that began last."""
        return (self._txn.get(Table.IMPORTED, _RUN + self._file + self._way) or b"").decode()

    def begin(self, run: str) -> None:
        self._txn.put(Table.IMPORTED, _RUN + self._file + self._way, run.encode())

    def gave(self, cell: CellHeader) -> bool:
        """However it was read."""
        return self._txn.first(Table.IMPORTED, _PLACEMENT + self._file + cell.position) is not None

    def get(self, cell: CellHeader) -> Placement | None:
        row = self._txn.get(Table.IMPORTED, self._key(cell))
        return None if row is None else _decode(row)

    def set(self, cell: CellHeader, placement: Placement | None) -> None:
        if placement is None:
            self._txn.delete(Table.IMPORTED, self._key(cell))
        else:
            self._txn.put(Table.IMPORTED, self._key(cell), msgspec.msgpack.encode(placement))

    def placements(self) -> Iterator[tuple[CellHeader, Placement]]:
        for key, row in self._txn.scan(Table.IMPORTED, _PLACEMENT + self._file):
            if key.endswith(self._way):
                yield log.cell(self._txn, key[:-_WAY_BYTES][-32:]), _decode(row)

    def _key(self, cell: CellHeader) -> bytes:
        return _PLACEMENT + self._file + cell.position + self._way


def named(txn: Txn, namespace: str, name: str) -> bytes | None:
    return txn.get(Table.IMPORTED, _name_key(namespace, name))


def set_name(txn: Txn, cell: CellHeader, name: str) -> None:
    txn.put(Table.IMPORTED, _name_key(cell.payload.namespace, name), cell.id)


def drop(txn: Txn, cell: CellHeader, *, erased: bool = False) -> None:
    txn.put(Table.IMPORTED, _DROPPED + cell.id, b"erased" * erased)


def was_dropped(txn: Txn, cell: CellHeader, *, erased: bool = False) -> bool:
    row = txn.get(Table.IMPORTED, _DROPPED + cell.id)
    return bool(row) if erased else row is not None


def strike(txn: Txn, cell_ids: Container[bytes]) -> None:
    """The digests of their namespaces and their rows' own ids, which would confirm a guess."""
    for key in [key for key, cell_id in txn.scan(Table.IMPORTED, _NAME) if cell_id in cell_ids]:
        txn.delete(Table.IMPORTED, key)


def carry(old: Txn, txn: Txn, new_ids: Mapping[bytes, bytes]) -> Iterator[CellHeader]:
    """To a store in which cells have been written anew. Yields the files' cells that were not."""
    for key, row in old.scan(Table.IMPORTED, _PLACEMENT):
        place, way = key[:-_WAY_BYTES], key[-_WAY_BYTES:]
        if new_id := new_ids.get(place[-32:]):
            txn.put(Table.IMPORTED, place[:-POSITION_BYTES] + log.place(txn, new_id) + way, row)
        else:
            yield log.cell(old, place[-32:])
    for key, cell_id in old.scan(Table.IMPORTED, _NAME):
        if cell_id in new_ids:
            txn.put(Table.IMPORTED, key, new_ids[cell_id])


def _name_key(namespace: str, name: str) -> bytes:
    return _NAME + _digest(f"{namespace}\0{name}")


def _digest(text: str) -> bytes:
    return sha256(text.encode(errors="replace")).digest()


_decode = msgspec.msgpack.Decoder(Placement).decode
