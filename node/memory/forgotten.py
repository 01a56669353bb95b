"""What follows on every node when a cell is forgotten: the reasons given about it go, and imports learn to pass it by.

To know the words again, a node keeps a keyed digest of them. That would confirm a guess, so it never leaves the node,
and is consulted only for the owner.
"""

import hmac
from collections.abc import Callable

from sayso.store import catalog, kinds, limits, log
from sayso.store.content import Content
from sayso.store.diff import AnyHeader
from sayso.store.tables import Table, Txn
from sayso.trust import mentions

_SECRET = b"secret"


def reasons_about(txn: Txn, cell_id: bytes) -> list[AnyHeader]:
    """The tombstones and rulings that name the cell, and still have a reason."""
    ruled = (mentions.of(txn, pair.dispute_id, kinds.Ruling) for pair in mentions.pairs_of(txn, cell_id))
    said: list[AnyHeader] = [*mentions.of(txn, cell_id, kinds.Tombstone), *(each for some in ruled for each in some)]
    return [diff for diff in said if txn.get(Table.BODIES, diff.position) is not None]


def erase_reasons(txn: Txn, cell_id: bytes) -> None:
    for diff in reasons_about(txn, cell_id):
        log.erase_body(txn, diff)


def is_a_record(content: Content) -> bool:
    """Its text only labels the value that its key holds, so other keys may have that text and say other things."""
    return bool(content.key and content.value and limits.to_json("the text", content.text)[1:-1] not in content.value)


def note(txn: Txn, cell_id: bytes, content: Content, random_bytes: Callable[[int], bytes]) -> None:
    if txn.get(Table.FORGOTTEN, _SECRET) is None:
        txn.put(Table.FORGOTTEN, _SECRET, random_bytes(32))
    txn.put(Table.FORGOTTEN, _digests(txn, content)[is_a_record(content)], cell_id)
    txn.put(Table.FORGOTTEN, cell_id)


def is_noted(txn: Txn, cell_id: bytes) -> bool:
    return txn.get(Table.FORGOTTEN, cell_id) is not None


def with_words(txn: Txn, content: Content) -> bytes | None:
    """The id of a forgotten cell that said this, in any namespace."""
    return next(filter(None, (txn.get(Table.FORGOTTEN, digest) for digest in _digests(txn, content))), None)


def allow(txn: Txn, content: Content) -> None:
    for digest in _digests(txn, content):
        txn.delete(Table.FORGOTTEN, digest)


def carry(old: Txn, txn: Txn, stand_in: Callable[[bytes], bytes]) -> None:
    """To a new store. `stand_in` gives a forgotten cell of its own for each of the old one's."""
    if secret := old.get(Table.FORGOTTEN, _SECRET):
        txn.put(Table.FORGOTTEN, _SECRET, secret)
    for digest, cell_id in old.scan(Table.FORGOTTEN):
        if cell_id and digest != _SECRET:
            txn.put(Table.FORGOTTEN, digest, stand_in(cell_id))


def _digests(txn: Txn, content: Content) -> list[bytes]:
    """Of the text, and of the text with the value."""
    if (secret := txn.get(Table.FORGOTTEN, _SECRET)) is None:
        return []
    bare = catalog.bare_text(content.text)
    return [hmac.digest(secret, said.encode(), "sha256") for said in (bare, f"{bare}\0{content.value}")]
