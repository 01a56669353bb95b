"""Cells as files that people and spreadsheets read, and that import reads back as the same notes."""

import csv
import io
import json
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from sayso.node.doors.client.remote import Remote
from sayso.node.memory import escaping
from sayso.node.tools.importing import spreadsheet
from sayso.store.errors import Unavailable, os_errors_as
from sayso.store.files import in_place_of

Fields = dict[str, Any]

PAGE_CELLS = 64  # A cell may be a third of a megabyte, and a page is held whole at both ends.

# Import knows an export by `status` together with `written_at`.
COLUMNS = (
    *("text", "author", "namespace", "type", "salience", "key", "value", "tags", "metadata", "source"),
    *("expires_at", "consent", "status", "outdated", "written_at", "id", "said_at"),
)


def oldest_first(node: Remote, namespace: str | None, *, withdrawn: bool) -> Iterator[Fields]:
    """The node lists the newest first, so pages wait on disk. An old value of a key that is now vacant is left out."""
    with tempfile.TemporaryFile() as waiting:
        sizes, before, held = [], None, set()
        # Only the listing with withdrawn cells has the live ones that lack consent.
        while page := node.call("cells", namespace=namespace, withdrawn=True, before=before, limit=PAGE_CELLS):
            if damaged := [cell["id"] for cell in page if cell["status"] == "damaged"]:
                from sayso.store import log  # Too slow for every export to import.

                raise log.damaged(bytes.fromhex(damaged[0]))
            before = page[-1]["id"]
            rows = [_row(cell) for cell in page if withdrawn or cell["status"] == "live"]
            held |= {_key(row) for row in rows if row["key"] is not None and not row["outdated"]}
            sizes.append(waiting.write(msgspec.json.encode(rows[::-1])))
        start = waiting.tell()
        for size in reversed(sizes):
            start = waiting.seek(start - size)
            rows = json.loads(waiting.read(size))
            yield from (row for row in rows if withdrawn or not row["outdated"] or _key(row) in held)


def _row(cell: Fields) -> Fields:
    """The importing node finds updates for itself, so `outdated` says only that a cell has lost its key."""
    return {name: cell.get(name) for name in COLUMNS} | {"outdated": cell["key_taken"]}


def _key(row: Fields) -> tuple[str, str]:
    return row["namespace"], row["id"] if row["key"] is None else row["key"]


def as_json_lines(rows: Iterable[Fields]) -> Iterator[str]:
    return (f"{_json(row)}\n" for row in rows)


def as_json(rows: Iterable[Fields]) -> Iterator[str]:
    yield "["
    yield from (f"{',' * bool(number)}\n{_json(row)}" for number, row in enumerate(rows))
    yield "\n]\n"


def as_csv(rows: Iterable[Fields]) -> Iterator[str]:
    yield "\ufeff" + _csv_line(COLUMNS)  # Without a BOM, Excel takes UTF-8 for the local code page.
    yield from (_csv_line([_cell(name, row[name]) for name in COLUMNS]) for row in rows)


WRITERS = {"jsonl": as_json_lines, "json": as_json, "csv": as_csv}


def _json(value: object) -> str:
    return escaping.in_json(json.dumps(value, ensure_ascii=False))


def _cell(name: str, value: Any) -> str:
    if value is None or (name in ("tags", "metadata") and not value):
        return ""
    if name in ("salience", "consent", "outdated"):
        return _json(value)
    return spreadsheet.escape(_json(value) if name in ("value", "tags", "metadata") else value)


def _csv_line(cells: Iterable[str]) -> str:
    line = io.StringIO()
    csv.writer(line).writerow(cells)
    return line.getvalue()


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A pipe or a device is written to, and any other file is replaced once the new one is whole."""
    with os_errors_as(Unavailable, f"cannot write {path}"):
        special = path.exists() and not path.is_file()
        with path.open("wb") if special else in_place_of(path.resolve()) as file:
            yield file
