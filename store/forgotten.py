"""Keyed digests of forgotten words, by which an import knows those words again and passes them by.

A digest would confirm a guess, so it never leaves the node, and is consulted only for the owner.
"""

import hmac
import json
from collections.abc import Callable, Iterable, Iterator
from itertools import product

from sayso.store import catalog, limits
from sayso.store.diff import Content
from sayso.store.tables import Table, Txn, get_number, set_number

_SECRET = b"s"
_WORDS = b"w"  # + digest + the id of the cell that had them
_LENGTH = b"l"  # + cell id -> how many words it had


def is_a_record(content: Content) -> bool:
    """Its text only labels the value that its key holds, so other keys may have that text and say other things."""
    return bool(content.key and content.value and limits.to_json("the text", content.text)[1:-1] not in content.value)


def in_order(text: str | None) -> str | None:
    """JSON with each object's fields sorted, since their order means nothing."""
    return text and json.dumps(json.loads(text), sort_keys=True)


def note(txn: Txn, cell_id: bytes, content: Content, random_bytes: Callable[[int], bytes]) -> None:
    if txn.get(Table.FORGOTTEN, _SECRET) is None:
        txn.put(Table.FORGOTTEN, _SECRET, random_bytes(32))
    text, *of_a_record = _forms(content)
    for digest in _digests(txn, of_a_record if is_a_record(content) else [text]):
        txn.put(Table.FORGOTTEN, _WORDS + digest + cell_id)
    set_number(txn, Table.FORGOTTEN, _LENGTH + cell_id, len(text.split()))


def is_noted(txn: Txn, cell_id: bytes) -> bool:
    return txn.get(Table.FORGOTTEN, _LENGTH + cell_id) is not None


def length_of(txn: Txn, cell_id: bytes) -> int:
    """In words."""
    return get_number(txn, Table.FORGOTTEN, _LENGTH + cell_id)


def with_words(txn: Txn, content: Content, lengths: Iterable[int] = ()) -> Iterator[bytes]:
    """The ids of the forgotten cells that said this, or any run of its words that has one of these lengths."""
    if not txn.count(Table.FORGOTTEN):
        return
    forms = _forms(content)
    words = forms[0].split()
    forms += [" ".join(words[at : at + length]) for length in lengths for at in range(len(words) - length + 1)]
    for digest in _digests(txn, forms):
        yield from (key[-32:] for key, _ in txn.scan(Table.FORGOTTEN, _WORDS + digest))


def allow(txn: Txn, content: Content, cell_ids: Iterable[bytes]) -> None:
    for digest, cell_id in product(_digests(txn, _forms(content)), cell_ids):
        txn.delete(Table.FORGOTTEN, _WORDS + digest + cell_id)


def carry(old: Txn, txn: Txn, stand_in: Callable[[bytes], bytes]) -> None:
    """To a new store. `stand_in` gives a forgotten cell of its own for each of the old one's."""
    if secret := old.get(Table.FORGOTTEN, _SECRET):
        txn.put(Table.FORGOTTEN, _SECRET, secret)
    for key, _ in old.scan(Table.FORGOTTEN, _WORDS):
        txn.put(Table.FORGOTTEN, key[:-32] + stand_in(key[-32:]))


def _forms(content: Content) -> list[str]:
    """The text; and the value, with the text and with the key."""
    text, value = catalog.bare_text(content.text), in_order(content.value)
    return [text] if value is None else [text, f"{text}\0{value}", f"\0{content.key}\0{value}"]


def _digests(txn: Txn, forms: Iterable[str]) -> list[bytes]:
    secret = txn.get(Table.FORGOTTEN, _SECRET)
    return [hmac.digest(secret, form.encode(), "sha256") for form in forms] if secret else []
