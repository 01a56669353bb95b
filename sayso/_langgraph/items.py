"""A cell as a LangGraph item, and LangGraph's namespaces as sayso's.

The namespaces are one to one, so each on either side can be named from the other. A label may hold "/" and control
characters, and a part of a path may not; a part may hold ".", and a label may not. Such a character is written as a
code on the side that bans it. Text that already looks like one of these codes gains a "25" on that side, and any other
"%" is left alone.
"""

import re
from typing import Any

from langgraph.store.base import Item, SearchItem

from sayso.node.memory.views import Cell

_NOT_IN_A_PART = r"/\x01-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff"
_CODES = r"2[EF]|0[1-9A-F]|[189][0-9A-F]|7F|u202[89A-E]|u206[6-9]|uD[89A-F][0-9A-F]{2}"
_SPECIAL = re.compile(rf"[.{_NOT_IN_A_PART}]|%((?:25)*)({_CODES})")


class Backed(Item):
    """An item that knows its cell, and passes for LangGraph's own class when it is saved.

    A checkpoint names the class of each object in it, and LangGraph refuses to load classes that it does not know.
    """

    cell: Cell

    @property  # type: ignore[misc]
    def __class__(self) -> type[Item]:  # type: ignore[override]
        return SearchItem if type(self) is _BackedHit else Item

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return _plain, (self.__class__, self.dict())


class _BackedHit(Backed, SearchItem):
    pass


def value_of(cell: Cell) -> dict[str, Any]:
    if isinstance(cell.value, dict):
        return cell.value
    return {"text": cell.text} if cell.value is None else {"text": cell.text, "value": cell.value}


def item(cell: Cell) -> Item:
    made = Backed(**_fields(cell))
    made.cell = cell
    return made


def hit(cell: Cell, score: float | None) -> SearchItem:
    made = _BackedHit(**_fields(cell), score=score)
    made.cell = cell
    return made


def _fields(cell: Cell) -> dict[str, Any]:
    key = cell.id if cell.key is None else cell.key
    times = dict.fromkeys(("created_at", "updated_at"), cell.written_at)
    return {"namespace": to_labels(cell.namespace), "key": key, "value": value_of(cell)} | times


def _plain(kind: type[Item], fields: dict[str, Any]) -> Item:
    return kind(**fields)


def to_path(labels: tuple[str, ...]) -> str:
    return "/".join(_SPECIAL.sub(lambda found: _shift(found, 1), label) for label in labels)


def to_labels(path: str) -> tuple[str, ...]:
    return tuple(_SPECIAL.sub(lambda found: _shift(found, -1), part) for part in path.split("/"))


def _shift(found: re.Match[str], step: int) -> str:
    """One step along "/", "%2F", "%252F" and so on. A "." goes the other way."""
    if found[2]:
        point, depth = int(found[2].removeprefix("u"), 16), 1 + len(found[1]) // 2
    else:
        point, depth = ord(found[0]), 0
    depth += -step if point == ord(".") else step
    if depth == 0:
        return chr(point)
    return "%" + "25" * (depth - 1) + (f"{point:02X}" if point <= 0xFF else f"u{point:04X}")
