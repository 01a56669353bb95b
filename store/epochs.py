"""Which namespaces are private, and to whom.

Each change of holders begins an **epoch**, which names those that it ends. So no clock decides between two changes that
were made apart: both stay in force, and writes wait until an admin has made a third.

If a node has obeyed epochs that then prove void, an honest admin may have signed them, so the namespace has **lapsed**:
that node keeps it closed until an admin decides. Only a namespace with no member among its holders opens by itself.
"""

from collections.abc import Iterable, Iterator
from itertools import chain

import msgspec
from msgspec import Struct

from sayso.store import authority, cuts, kinds, log, orders, sealing
from sayso.store.diff import AnyHeader, Header
from sayso.store.tables import Table, Txn, replace_rows

Epoch = Header[kinds.Private]


class Privacy(Struct, frozen=True, array_like=True):
    root: str
    epochs: tuple[bytes, ...]  # Those in force. Usually one.
    public: bytes  # The first one's.
    holders: tuple[bytes, ...]  # Of any of them.


def refresh(txn: Txn) -> list[str]:
    """Returns the roots that have changed."""
    obeyed, rows = dict(chain(txn.scan(Table.LAPSED), txn.scan(Table.PRIVATE))), {}
    for root in {each.payload.namespace for each in orders.of(txn, kinds.Private)}:
        stored = orders.of(txn, kinds.Private, root)
        counting = [each for each in stored if not cuts.is_void(txn, each) and sealing.is_usable(each.payload.public)]
        ended = ended_by(txn, counting)
        if counting:
            obeyed.pop(root.encode(), None)
        if last := [each for each in counting if each.id not in ended and each.payload.holders]:
            holders = tuple(sorted({key for each in last for key, _ in each.payload.holders}))
            privacy = Privacy(root, tuple(each.id for each in last), last[0].payload.public, holders)
            rows[root.encode()] = msgspec.msgpack.encode(privacy)
    lapsed = {
        root: row for root, row in obeyed.items() if any(authority.name_of(txn, key) for key in _decode(row).holders)
    }
    changed = replace_rows(txn, Table.PRIVATE, rows) | replace_rows(txn, Table.LAPSED, lapsed)
    return sorted(root.decode() for root in changed)


def has_lapsed(txn: Txn, privacy: Privacy) -> bool:
    return txn.get(Table.LAPSED, privacy.root.encode()) is not None


def ended_by(txn: Txn, epochs: Iterable[Epoch]) -> set[bytes]:
    """The ids of all the epochs that came before these."""
    ended, waiting = set[bytes](), list(epochs)
    while waiting:
        later = waiting.pop().payload
        for epoch_id in set(later.after) - ended:
            if (earlier := log.header(txn, epoch_id, kinds.Private)) and earlier.payload.namespace == later.namespace:
                ended.add(epoch_id)
                waiting.append(earlier)
    return ended


def void(txn: Txn, root: str) -> set[bytes]:
    """An honest holder may have sealed cells under one before it heard."""
    return {each.id for each in orders.of(txn, kinds.Private, root) if cuts.is_void(txn, each)}


def undone(txn: Txn, privacy: Privacy) -> set[bytes]:
    """The void epochs that no admin has since ended. One may have dropped a holder, so its secret is not handed on."""
    if not (found := void(txn, privacy.root)):
        return found
    return found - ended_by(txn, filter(None, (log.header(txn, each, kinds.Private) for each in privacy.epochs)))


def exist(txn: Txn) -> bool:
    """Whether any namespace is private, or any diff has said so."""
    return txn.first(Table.ORDERS, bytes([kinds.Private.kind])) is not None


def every(txn: Txn) -> Iterator[Privacy]:
    return (_decode(row) for table in (Table.PRIVATE, Table.LAPSED) for _, row in txn.scan(table))


def over(txn: Txn, namespace: str) -> Privacy | None:
    """The innermost, should two admins have made one within another."""
    while namespace:
        if row := txn.get(Table.PRIVATE, namespace.encode()) or txn.get(Table.LAPSED, namespace.encode()):
            return _decode(row)
        namespace = namespace.rpartition("/")[0]
    return None


def namespaces_of(txn: Txn, header: AnyHeader) -> list[str]:
    """Those whose words a diff's body may have: a cell's own, or those of the cells that a reason is about."""
    if header.seal:
        return [header.seal.root]
    if isinstance(header.payload, kinds.Cell):
        return [header.payload.namespace]
    return [name for cell in log.reasoned_about(txn, header.payload) for name in namespaces_of(txn, cell)]


def of(txn: Txn, header: AnyHeader) -> Privacy | None:
    return next(filter(None, (over(txn, each) for each in namespaces_of(txn, header))), None)


_decode = msgspec.msgpack.Decoder(Privacy).decode
