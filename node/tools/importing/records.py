"""What every format is read into, and the names that people give to its fields."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from sayso.store.errors import Invalid, TooLarge

MAX_FIELDS = 1000

Fields = dict[str, Any]  # One note, under the file's own names.
Records = Iterator[tuple[int, Fields]]  # What the reader of a format yields: each note's line, and its fields.

# The first spelling present wins, and the others are then reported as ignored.
_SPELLINGS = {
    "text": "text memory content note notes statement body",
    "author": "author agent",
    "namespace": "namespace ns",
    "type": "type",
    "salience": "salience",
    "key": "key",
    "value": "value",
    "tags": "tags tag",
    "metadata": "metadata",
    "source": "source",
    "expires_at": "expiresat expires expiry expirydate expireson expiration expirationdate",
    "consent": "consent",
    "said_at": "saidat",
    "created_at": "createdat created createdon writtenat timestamp date",
}
_FIELDS = {word: (field, rank) for field, words in _SPELLINGS.items() for rank, word in enumerate(words.split())}


def bare(name: str) -> str:
    """Makes one name of "Created At", "created_at" and "createdAt"."""
    return re.sub(r"[\W_]+", "", name.casefold())


def field_of(name: str) -> str | None:
    return _FIELDS.get(bare(name), (None, 0))[0]


class Layout(NamedTuple):
    """What the names of a header, or of a JSON object, stand for."""

    names: dict[str, str]  # For each field, the file's name for it.
    ignored: tuple[str, ...]
    status: str | None  # The name of the status column, if `sayso export` or `sayso list` wrote the record.
    outdated: str | None  # The name of the column that says whether an exported cell had lost its key.


@lru_cache(maxsize=64)
def layout(names: tuple[str, ...]) -> Layout:
    if len(names) > MAX_FIELDS:
        raise TooLarge(f"a note has {len(names):,} fields, over the limit of {MAX_FIELDS:,} fields")
    spelled: dict[str, str] = {}
    for name in names:
        if bare(name) in _FIELDS and bare(name) in spelled:
            raise Invalid(f"the field {name!r} is given twice")
        spelled[bare(name)] = name
    found: dict[str, str] = {}
    for word, (field, _) in _FIELDS.items():
        if word in spelled:
            found.setdefault(field, spelled[word])
    used = set(found.values())
    status = spelled.get("status") if "writtenat" in spelled else None
    if status:
        found["written_at"] = found.pop("created_at")  # Unlike `created_at`, this is not added to the metadata.
        used |= {status, *(spelled.get(name, status) for name in ("id", "outdated", "keytaken"))}
    lost_key = status and spelled.get("keytaken", spelled.get("outdated"))  # `sayso list` calls this `key_taken`.
    return Layout(found, tuple(name for name in names if name not in used), status, lost_key)
