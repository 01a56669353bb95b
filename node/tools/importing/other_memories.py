"""The records of mem0 and of the MCP reference server, put in sayso's terms."""

import re
from collections.abc import Iterator

from sayso.node.memory.views import Row
from sayso.node.tools.importing.records import Fields, bare, field_of
from sayso.store.errors import Invalid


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
