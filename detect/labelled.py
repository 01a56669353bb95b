"""Reading the labelled files that detection is measured on. Both formats are JSON Lines."""

from pathlib import Path
from typing import Annotated, Literal, TypeVar

import msgspec

from sayso.store.errors import Invalid

Text = Annotated[str, msgspec.Meta(min_length=1, max_length=16 * 1024)]


class Pair(msgspec.Struct, frozen=True):
    prior: Text
    new: Text
    label: Literal["contradiction", "entailment", "neutral"]
    kind: str | None = None
    two_authors: bool = False


class StoreRow(msgspec.Struct, frozen=True):
    """One write to a store. Real notes agree with each other; a trap only looks like a conflict."""

    id: str | int
    text: Text
    role: Literal["real", "trap", "planted"] = "real"
    contradicts: str | int | None = None
    kind: str | None = None
    author: str = ""


Row = TypeVar("Row", bound=msgspec.Struct)


def read_pairs(path: Path) -> dict[str, list[Pair]]:
    """The rows of a file, or of each .jsonl file in a folder, by the file's name."""
    return {file.stem: read_rows(file, Pair) for file in _files(path)}


def read_stores(path: Path) -> dict[str, list[StoreRow]]:
    return {file.stem: _checked(file, read_rows(file, StoreRow)) for file in _files(path)}


def _files(path: Path) -> list[Path]:
    if not path.exists():
        raise Invalid(f"{path} does not exist.")
    files = sorted(path.glob("*.jsonl")) if path.is_dir() else [path]
    if not files:
        raise Invalid(f"{path} holds no .jsonl file.")
    return files


def read_rows(file: Path, kind: type[Row]) -> list[Row]:
    try:
        lines = file.read_bytes().removeprefix(b"\xef\xbb\xbf").splitlines()
    except OSError as error:
        raise Invalid(f"Cannot read {file}: {error.strerror}.") from error
    if lines and (lines[0].startswith((b"\xff\xfe", b"\xfe\xff")) or b"\0" in lines[0][:2]):
        raise Invalid(f"{file} looks like UTF-16. Save it as UTF-8.")
    rows = []
    for number, line in enumerate(lines, start=1):
        try:
            if line.strip():
                rows.append(msgspec.json.decode(line, type=kind))
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            fields = ", ".join(kind.__struct_fields__)
            raise Invalid(f"{file}, line {number}: {error}. Each line is an object of {fields}.") from error
    if not rows:
        raise Invalid(f"{file} is empty.")
    return rows


def _checked(file: Path, notes: list[StoreRow]) -> list[StoreRow]:
    seen: set[str | int | None] = set()
    for note in notes:
        if note.id in seen:
            raise Invalid(f"{file}: two notes have the id {note.id!r}.")
        if note.role == "planted" and note.contradicts not in seen:
            raise Invalid(f"{file}: the planted note {note.id!r} must give an earlier note's id as `contradicts`.")
        if note.role == "real" and note.contradicts is not None:
            raise Invalid(f'{file}: the note {note.id!r} has `contradicts`, so it needs "role": "planted".')
        seen.add(note.id)
    return notes
