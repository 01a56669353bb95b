"""Twins: cells of one namespace with the same words, key and value, as when many agents make one claim.

Pairing every twin with every opponent would cost the square of their number. So a few stand in **front**, and only they
are compared with other authors' cells. The rest **follow**: each has the front's disputes when it is read, and steps up
when one of the front goes. The front is those that last longest, so that no expiry leaves a follower without one.

It takes bodies to tell twins, so this index is local, and no derived row depends on it.
"""

from collections.abc import Iterator
from hashlib import sha256

import msgspec

from sayso.store import backlog, catalog, log, vectors
from sayso.store.diff import CellHeader, id_at
from sayso.store.limits import MAX_TIME_US
from sayso.store.tables import Table, Txn

# So many authors stand in front. It is enough to demote a cell, to raise one to layer 2, and to lose three at once.
FRONT = 4

_OF_A_CELL, _OF_A_CLAIM = b"c", b"w"
_CLAIM_BYTES = 32


def claim_of(txn: Txn, cell: CellHeader) -> bytes:
    """Equal for twins, whatever has become of them. A cell that has lost its words has no twin."""
    if claim := listed_as(txn, cell):
        return claim
    content = log.content_of(txn, cell)
    said = content and (cell.payload.namespace, catalog.normal_text(content.text), content.key, content.value)
    return sha256(msgspec.msgpack.encode(said)).digest() if said else cell.id


def listed_as(txn: Txn, cell: CellHeader) -> bytes | None:
    """The claim of a current cell whose words another has too."""
    place = txn.get(Table.TWINS, _OF_A_CELL + cell.position)
    return place and place[:_CLAIM_BYTES]


def current(txn: Txn, claim: bytes) -> Iterator[tuple[bytes, str]]:
    """Ids with their authors, from the front backwards. There are none for words that only one cell has."""
    return ((id_at(key[-40:]), author.decode()) for key, author in txn.scan(Table.TWINS, _OF_A_CLAIM + claim))


def front(txn: Txn, claim: bytes | None) -> list[bytes]:
    by_author: dict[str, bytes] = {}
    for cell_id, author in current(txn, claim) if claim else ():
        by_author.setdefault(author, cell_id)
        if len(by_author) == FRONT:
            break
    return list(by_author.values())


def follows(txn: Txn, cell: CellHeader) -> bool:
    ahead = front(txn, listed_as(txn, cell))
    return len(ahead) == FRONT and cell.id not in ahead


def mark(txn: Txn, cell: CellHeader, *, is_current: bool, was_past: bool = False) -> None:
    """A cell that steps up, or comes back to the front, has missed comparisons, and is queued for them."""
    place = txn.get(Table.TWINS, _OF_A_CELL + cell.position)
    if place and not is_current:
        before = front(txn, place[:_CLAIM_BYTES])
        txn.delete(Table.TWINS, _OF_A_CELL + cell.position)
        txn.delete(Table.TWINS, _OF_A_CLAIM + place)
        for each in front(txn, place[:_CLAIM_BYTES]) if len(before) == FRONT else ():
            if each not in before:
                _check_again(txn, log.cell(txn, each))
    elif is_current and not place and cell.payload.consent and is_repeated(txn, cell):
        expires_us = MAX_TIME_US if cell.payload.expires_us is None else cell.payload.expires_us
        place = claim_of(txn, cell) + (MAX_TIME_US - expires_us).to_bytes(8) + cell.position
        txn.put(Table.TWINS, _OF_A_CELL + cell.position, place)
        txn.put(Table.TWINS, _OF_A_CLAIM + place, cell.author.encode())
        if was_past and not follows(txn, cell):
            _check_again(txn, cell)


def is_repeated(txn: Txn, cell: CellHeader) -> bool:
    content = log.content_of(txn, cell)
    return bool(content and len(catalog.first_two(txn, cell.payload.namespace, content.text)) == 2)


def _check_again(txn: Txn, cell: CellHeader) -> None:
    unembedded = backlog.awaits_vector(txn, cell.position)
    is_to_come = backlog.awaits_check(txn, cell.position) if unembedded else not vectors.slots_at(txn, cell.position)
    if not is_to_come:  # A cell that is stored with its predecessor's withdrawal steps up before it is in any queue.
        backlog.join(txn, backlog.TO_EMBED if unembedded else backlog.TO_CHECK, cell.position, backlog.Priority.AGAIN)
