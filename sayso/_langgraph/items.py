"""A cell as a LangGraph item."""

from typing import Any

from langgraph.store.base import Item, SearchItem

from sayso._langgraph.labels import to_labels
from sayso.node.memory.views import Cell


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


def key_of(cell: Cell) -> str:
    return cell.id if cell.key is None else cell.key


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
    times = dict.fromkeys(("created_at", "updated_at"), cell.written_at)
    return {"namespace": to_labels(cell.namespace), "key": key_of(cell), "value": value_of(cell)} | times


def _plain(kind: type[Item], fields: dict[str, Any]) -> Item:
    return kind(**fields)
