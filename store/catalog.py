"""Local indexes of the cells whose words this node holds: by time, by namespace, by exact text and by keyword."""

import unicodedata
from collections.abc import Iterator
from hashlib import sha256

from sayso.store import keywords, kinds, log, terms
from sayso.store.content import Content
from sayso.store.diff import Header, id_at
from sayso.store.tables import Table, Txn, add_number

_VERSION = f"1/{terms.VERSION}".encode()


def add(txn: Txn, cell: Header[kinds.Cell], content: Content) -> None:
    namespace = cell.payload.namespace
    txn.put(Table.CELLS, cell.position)
    txn.put(Table.TEXTS, _digest(namespace, content.text) + cell.position)
    if txn.get(Table.NAMESPACES, namespace.encode()) is None:
        add_number(txn, Table.NAMESPACES, namespace.encode(), txn.count(Table.NAMESPACES) + 1)
    keywords.add(txn, cell.id, namespace_number(txn, namespace), content)


def remove(txn: Txn, cell: Header[kinds.Cell], content: Content) -> None:
    txn.delete(Table.CELLS, cell.position)
    txn.delete(Table.TEXTS, _digest(cell.payload.namespace, content.text) + cell.position)
    keywords.remove(txn, cell.id, content)


def bring_up_to_date(txn: Txn) -> None:
    """Index every cell again if another release wrote the indexes. Namespaces keep their numbers: vectors use them."""
    if txn.get(Table.META, b"catalog") == _VERSION:
        return
    txn.clear(Table.CELLS)
    txn.clear(Table.TEXTS)
    keywords.clear(txn)
    for header in log.headers(txn):
        if header.kind == kinds.Cell.kind and (content := log.content(txn, header.id)):
            add(txn, log.cell(txn, header.id), content)
    txn.put(Table.META, b"catalog", _VERSION)


def newest_first(txn: Txn, before: bytes | None = None) -> Iterator[bytes]:
    return (id_at(position) for position, _ in txn.scan(Table.CELLS, start=before, reverse=True))


def with_text(txn: Txn, namespace: str, text: str) -> Iterator[bytes]:
    """The ids of the cells that say just this, earliest first."""
    return (key[-32:] for key, _ in txn.scan(Table.TEXTS, _digest(namespace, text)))


def normal_text(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split())


def namespace_number(txn: Txn, namespace: str) -> int:
    return int.from_bytes(txn.get(Table.NAMESPACES, namespace.encode()) or b"")


def namespace_numbers(txn: Txn, root: str) -> list[int]:
    """The numbers of a namespace and of all those beneath it."""
    return [
        int.from_bytes(number)
        for name, number in txn.scan(Table.NAMESPACES, root.encode())
        if within(name.decode(), root)
    ]


def within(namespace: str, root: str) -> bool:
    return namespace == root or namespace.startswith(root + "/")


def _digest(namespace: str, text: str) -> bytes:
    return sha256(f"{namespace}\0{normal_text(text)}".encode()).digest()
