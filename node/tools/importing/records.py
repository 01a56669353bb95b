"""What every format is read into, and the names that people, mem0 and the MCP reference server give its fields."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from sayso.node.memory.views import Row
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


def maker_of(record: Fields) -> str | None:
    names = set(map(bare, record))
    if "text" in names:
        return None
    if names & {"observations", "relationtype", "entitytype"}:
        return "mcp"
    if "memory" in names or names >= {"source", "relationship", "target"}:
        return "mem0"
    return None


def from_mem0(record: Fields, namespace: str | None) -> tuple[Fields, Row]:
    """Each user gets a namespace, since "Likes tea" and "Dislikes tea" do not conflict when said of two people."""
    given = {bare(name): value for name, value in record.items() if value not in (None, "")}
    retired = given.get("replacedby") or str(given.get("lifecyclestate", "active")).strip().lower() != "active"
    mem0_id = f"mem0:{given['id']}"[:256] if "id" in given and "memory" in given else None
    row = Row(name=mem0_id, standing="withdrawn" if retired else "current")
    if "relationship" in given and "memory" not in given:
        return {"text": _relation(given, "source", "relationship", "target")}, row
    origin = {"id": "mem0_id", "userid": "user_id", "runid": "run_id", "updatedat": "updated_at"}
    translated = (*origin, "replacedby", "lifecyclestate", "agentid", "categories")
    fields = {name: value for name, value in record.items() if bare(name) not in translated}
    named = {field_of(name): name for name in fields}
    metadata = given.get("metadata", {})
    kept = {ours: given[theirs] for theirs, ours in origin.items() if theirs in given}
    if isinstance(metadata, dict):
        fields[named.get("metadata", "metadata")] = kept | metadata
    if "agentid" in given and "author" not in named:
        fields["author"] = str(given["agentid"])
    if "userid" in given and "namespace" not in named:
        fields["namespace"] = f"{namespace or 'mem0'}/{given['userid']}"
    if "categories" in given and "tags" not in named:
        fields["tags"] = given["categories"]
    return fields, row


def from_mcp(record: Fields) -> Iterator[Fields]:
    given = {bare(name): value for name, value in record.items()}
    if "relationtype" in given:
        yield {"text": _relation(given, "from", "relationtype", "to")}
        return
    entity, kind, observations = _required(given, "name"), given.get("entitytype"), given.get("observations") or []
    if not isinstance(observations, list) or not all(isinstance(each, str) for each in observations):
        raise Invalid("observations: expected a list of strings")
    name = _spaced(entity)
    metadata = {"entity": entity} | ({"entity_type": kind} if kind else {})
    said = [each.strip() for each in observations if each.strip()]
    for observation in said:
        named = re.match(rf"(?:the )?(?:{re.escape(name)}|{re.escape(entity)})(?![\w-])", observation, re.IGNORECASE)
        yield {"text": observation if named else f"{name}: {observation}", "metadata": metadata}
    if not said:
        yield {"text": f"{name}: {kind}" if kind else name, "metadata": metadata}


def _relation(given: Fields, one: str, verb: str, other: str) -> str:
    action = re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", _required(given, verb)).lower()
    return f"{_spaced(_required(given, one))} {action} {_spaced(_required(given, other))}"


def _required(given: Fields, name: str) -> str:
    word = given.get(name)
    if not isinstance(word, str) or not word.strip():
        raise Invalid(f'there is no "{name}" field with a name in it')
    return word.strip()


def _spaced(name: str) -> str:
    """The server's own examples write John_Smith. An identifier such as billing_api stays as it is."""
    return name.replace("_", " ") if re.fullmatch(r"[A-Z][a-z]+(_[A-Z][a-z]+)+", name) else name
