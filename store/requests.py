"""Which cell each request id wrote, so that a write which is sent again adds nothing."""

from collections.abc import Callable
from hashlib import sha256

from sayso.store.tables import Table, Txn


def key_of(agent: str, request_id: str) -> bytes:
    return sha256(f"{agent}\0{request_id}".encode()).digest()


def written_for(txn: Txn, key: bytes) -> bytes | None:
    return txn.get(Table.REQUESTS, key)


def record(txn: Txn, key: bytes, cell_id: bytes) -> None:
    txn.put(Table.REQUESTS, key, cell_id)


def carry(old: Txn, txn: Txn, new_id_of: Callable[[bytes], bytes]) -> None:
    for key, cell_id in old.scan(Table.REQUESTS):
        record(txn, key, new_id_of(cell_id))
