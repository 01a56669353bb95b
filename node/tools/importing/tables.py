"""CSV and TSV. The header is found by its names, and the separator is the one that splits it into them."""

import csv
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from sayso.node.tools.importing import json_files, records, spreadsheet
from sayso.node.tools.importing.records import Records, bare, field_of
from sayso.node.tools.importing.source import MAX_RECORD_CHARACTERS, Source, blaming, unless_given
from sayso.store.errors import Invalid, TooLarge

MAX_TITLE_LINES = 30

_SEPARATORS = ",;\t|"
_ONE_COLUMN = "\x1f"  # A separator that nobody types, so that a comma in the only column is part of the text.
_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t]*', re.IGNORECASE)


class TableHeader(NamedTuple):
    line: int
    separator: str
    names: list[str]

    @property
    def known(self) -> int:
        """How many of a note's fields the header names."""
        return len(set(map(field_of, self.names)) - {None})


def find_header(head: str) -> TableHeader | None:
    lines = head.split("\n")[: MAX_TITLE_LINES + 1]
    stated = _SEP_LINE.fullmatch(lines[0].strip(" "))
    found = []
    for number, line in enumerate(lines, 1):
        splits = (_split(number, line, separator) for separator in (stated[1] if stated else _SEPARATORS))
        if fitting := [each for each in splits if "text" in map(field_of, each.names)]:
            found.append(max(fitting, key=lambda each: (each.known, len(each.names))))
    # A title such as "Notes" could pass for a header, so the line that names the most fields wins.
    sure = (each for each in found if sum(map(bool, each.names)) > 1 or "text" in map(bare, each.names))
    header = max(sure, key=lambda each: each.known, default=found[0] if found else None)
    if header and any(_is_better_header(line, header) for line in lines[: header.line - 1]):
        return None  # The real header lacks the column, and a row happens to hold a word such as "note".
    return header


def _is_better_header(line: str, header: TableHeader) -> bool:
    above = _split(0, line, header.separator)
    return above.known > header.known or (header.known == 1 and sum(map(bool, above.names)) >= len(header.names) > 1)


def _split(number: int, line: str, separator: str) -> TableHeader:
    names = [name.strip() for name in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]
    return TableHeader(number, separator if len(names) > 1 else _ONE_COLUMN, names)


def read(source: Source) -> Records:
    head = source.head()
    if not head.strip():
        return
    header = find_header(head)
    if header is None:
        error = Invalid(f'{source.at(1)}: no header names a column "text": add one')
        raise unless_given("--format text for a note on each line", error)
    above = [line for line in head.split("\n")[: header.line - 1] if re.search(r"\w", line)]
    if titles := [line for line in above if not _SEP_LINE.fullmatch(line.strip(" "))]:
        source.warn(f"the header is on line {header.line}, and what is above it is skipped: {titles[0][:60]!r}")
    with blaming(source.at(header.line)):
        layout = records.layout(tuple(header.names))
    for line, cells in _rows(source, header):
        filled = [cell.strip() for cell in cells if cell.strip()]
        repeated = header.known > 1 and [cell.strip('\ufeff" ') for cell in filled] == [*filter(None, header.names)]
        if filled and not repeated:
            with blaming(source.at(line)):
                fields = _fields(header, layout, cells)
            yield line, fields


def _rows(source: Source, header: TableHeader) -> Iterator[tuple[int, list[str]]]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_CHARACTERS))
    line, characters = header.line + 1, 0

    def lines() -> Iterator[str]:
        """Limits the size of a row, since quotes let one run over any number of lines."""
        nonlocal characters
        for each in islice(source.lines(newline=""), header.line, None):
            characters += len(each)
            if characters > MAX_RECORD_CHARACTERS:
                limit = f"the row is over the limit of {MAX_RECORD_CHARACTERS:,} characters, or a quote is never closed"
                raise TooLarge(f"{source.at(line)}: {limit}")
            yield each

    reader = csv.reader(lines(), delimiter=header.separator, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            yield line, cells
            line, characters = header.line + reader.line_num + 1, 0
    except csv.Error as error:
        cause = "text follows a closing quote" if "expected after" in str(error) else "a quote is never closed"
        remedy = 'put the whole cell in quotes, and write each " in it as ""'
        raise Invalid(f"{source.at(line)}: {cause}: {remedy}") from None


def _fields(header: TableHeader, layout: records.Layout, cells: list[str]) -> dict[str, Any]:
    width = max(column for column, name in enumerate(header.names, 1) if name)
    if any(cell.strip() for cell in cells[width:]):
        raise Invalid(
            f"the row has more cells than the header's {width}: "
            f"name every column, and put quotes around a cell that holds {header.separator!r}"
        )
    # A row cut short would lose its status or its consent, and a lone cell may be a footer or a broken line.
    if len(cells) < width and (len(cells) == 1 or layout.status):
        raise Invalid(f"the row has {len(cells)} of the header's {width} cells: complete it, or remove it")
    fields: dict[str, Any] = {}
    for column, name in enumerate(header.names):
        cell = cells[column] if column < len(cells) else ""
        if layout.status:
            fields[name] = spreadsheet.unescape(cell) if cell.strip() else None
        elif name or cell.strip():
            fields[name or f"column {column + 1}"] = cell.replace("\r\n", "\n").strip() or None
    if (column_name := layout.names.get("value")) and fields[column_name]:
        fields[column_name] = _value(fields[column_name])
    return fields


def _value(cell: str) -> Any:
    """JSON where it is JSON, and otherwise the string."""
    try:
        return cell if cell.lstrip("-") in ("NaN", "Infinity") else json_files.parse(cell)
    except Invalid:
        return cell
