"""The secrets of the private namespaces that this node holds, and the names beneath their roots. None is ever sent."""

from functools import lru_cache
from typing import cast

from msgspec.structs import replace

from sayso.store import codec, kinds, limits, sealing
from sayso.store.diff import AnyHeader, CellHeader, Content, Seal, within
from sayso.store.errors import Invalid
from sayso.store.tables import CLEAN, Table, Txn


def secret_of(txn: Txn, epoch: bytes) -> bytes | None:
    return txn.get(Table.KEYRING, epoch) or None


def could_open(txn: Txn, epoch: bytes) -> bool:
    """Whether the node's key leads to the secret, though it may have dropped that."""
    return txn.get(Table.KEYRING, epoch) is not None


def every(txn: Txn) -> dict[bytes, bytes]:
    return dict(txn.scan(Table.KEYRING))


def keep(txn: Txn, epoch: bytes, secret: bytes) -> None:
    """An empty secret drops the one that was kept."""
    if not secret and secret_of(txn, epoch):
        txn.delete(Table.META, CLEAN)
    txn.put(Table.KEYRING, epoch, secret)


def opened(txn: Txn, header: AnyHeader, body: bytes) -> tuple[str, Content] | None:
    """A sealed body's namespace and content. Only holders can check them, so what fails is stored, and never shown."""
    seal = header.seal
    secret = seal and secret_of(txn, seal.epoch)
    found = seal and secret and sealing.unseal(secret, seal, header.signer, header.time_us, body)
    if not (seal and secret and found):
        return None
    content = codec.checked_content(found[1]) if _is_in_place(secret, seal, found[0]) else None
    return (found[0], content) if content else None


def located(txn: Txn, header: AnyHeader) -> AnyHeader:
    """With the cell's true namespace, where this node knows it. Derived state goes by `place_of` instead."""
    path = header.seal and txn.get(Table.PATHS, header.seal.place.encode())
    if path and isinstance(header.payload, kinds.Cell):
        return moved_to(cast("CellHeader", header), path.decode())
    return header


def lies_in(txn: Txn, cell: CellHeader, namespace: str) -> bool:
    """Even for a forgotten cell, whose namespace's name may have gone."""
    if cell.seal is None:
        return cell.payload.namespace == namespace
    secret = secret_of(txn, cell.seal.epoch)
    return bool(secret and _is_in_place(secret, cell.seal, namespace))


def moved_to(cell: CellHeader, namespace: str) -> CellHeader:
    return replace(cell, payload=replace(cell.payload, namespace=namespace))


def paths(txn: Txn) -> dict[str, str]:
    return {place.decode(): namespace.decode() for place, namespace in txn.scan(Table.PATHS)}


def note_path(txn: Txn, seal: Seal, namespace: str) -> None:
    if namespace != seal.root and txn.get(Table.PATHS, seal.place.encode()) is None:
        txn.put(Table.PATHS, seal.place.encode(), namespace.encode())


def drop_path(txn: Txn, place: str) -> None:
    txn.delete(Table.PATHS, place.encode())
    txn.delete(Table.META, CLEAN)


@lru_cache(maxsize=256)
def _is_in_place(secret: bytes, seal: Seal, namespace: str) -> bool:
    try:
        limits.check_namespace(namespace)
    except Invalid:
        return False
    return within(namespace, seal.root) and sealing.blind(secret, seal.root, namespace) == seal.place
