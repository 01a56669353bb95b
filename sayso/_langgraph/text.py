"""The text of an item's cell: what is searched, checked for contradictions, and read by other agents."""

import json
from collections.abc import Iterator, Sequence
from typing import Any, Literal

from langgraph.store.base import get_text_at_path

from sayso.store import limits
from sayso.store.errors import Invalid

Index = Sequence[str] | Literal[False] | None

# One text for all such cells, since the detector never compares two cells that have the same words.
NOT_INDEXED = "(not indexed)"

_PROSE_FIELDS = ("text", "content", "memory")


def check_index(index: object) -> None:
    are_paths = isinstance(index, list | tuple) and all(isinstance(path, str) for path in index)
    if not (are_paths or index is None or index is False):
        raise Invalid("index must be a list of paths such as ['title', 'notes[*].text'], False or None")


def text_of(key: str, value: dict[str, Any], index: Index) -> str:
    if index is None:
        text = _prose(value) or _record(key, list(_fields("", value)) or ["empty"])
    else:
        text = _chosen(key, value, index or ())
    return clip(text).strip() or NOT_INDEXED


def clip(text: str) -> str:
    return text.encode(errors="replace")[: limits.MAX_TEXT_BYTES].decode(errors="ignore")


def _prose(value: dict[str, Any]) -> str | None:
    """It may be nested, as in LangMem's {"kind": "Memory", "content": {"content": "..."}}."""
    for field in map(value.get, _PROSE_FIELDS):
        text = _prose(field) if isinstance(field, dict) else field
        if isinstance(text, str) and text.strip():
            return text.strip()
    return None


def _chosen(key: str, value: dict[str, Any], paths: Sequence[str]) -> str:
    sentences: list[str] = []
    fields: list[str] = []
    for path in paths:
        for text in filter(None, map(str.strip, get_text_at_path(value, path))):
            if (inner := _container(text)) is not None:
                fields += _fields("" if path == "$" else path, inner)
            elif path in _PROSE_FIELDS or " " in text or not text.isascii():
                sentences.append(text)
            else:  # A bare "dark" or "30" says nothing without its field's name.
                fields += _fields(path, text)
    return "\n".join([*sentences, _record(key, fields)] if fields else sentences)


def _container(text: str) -> object:
    """LangGraph gives the list or object at a path as JSON."""
    try:
        found = json.loads(text) if text.startswith(("[", "{")) else None
        limits.to_json("it", found).encode()
    except (ValueError, RecursionError, Invalid):
        return None
    return found


def _record(key: str, fields: list[str]) -> str:
    """The key is the subject. Without it, the records of two things would read as a disagreement about one."""
    return f"{key}: {'; '.join(fields)}" if key else "; ".join(fields)


def _fields(name: str, value: object) -> Iterator[str]:
    if isinstance(value, dict) and value:
        for field, inner in value.items():
            yield from _fields(f"{name} {field}".strip(), inner)
    elif isinstance(value, list) and any(isinstance(each, dict | list) for each in value):
        for number, inner in enumerate(value, 1):
            yield from _fields(f"{name} {number}".strip(), inner)
    elif name or value != {}:
        parts = value if isinstance(value, list) and value else [value]
        shown = ", ".join(each if isinstance(each, str) else json.dumps(each) for each in parts)
        yield f"{name.replace('_', ' ')} is {shown}" if name else shown
