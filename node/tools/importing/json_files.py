"""JSON Lines and JSON documents, a value at a time, so that an array of any length is read in bounded memory."""

import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

from sayso.node.tools.importing.records import MAX_FIELDS, Records, bare, field_of
from sayso.node.tools.importing.source import MAX_RECORD_CHARACTERS, Source, blaming
from sayso.store.errors import Invalid, TooLarge
from sayso.store.limits import MAX_DEPTH

_SPACE = re.compile(r"[\s\ufeff]*")  # Files joined with `cat` keep a BOM each.

LISTS = ("results", "memories", "records", "notes", "cells", "items", "data", "entities", "relations")

_TOTALS = ("count", "total", "totalcount")
_MORE = ("next", "nextpage", "nextcursor", "hasmore")
_EXAMPLE = '{"text": "…"}'


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Refuses a repeated name, where `json` would silently keep the last value."""
    found: dict[str, Any] = {}
    for name, value in pairs:
        if name in found:
            raise Invalid(f"the field {name[:40]!r} is given twice")
        found[name] = value
    return found


_DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats)


def parse(text: str) -> Any:
    try:
        return _DECODER.decode(text)
    except (ValueError, RecursionError) as error:
        raise _explained(error) from None


def _explained(error: Exception, *, column: bool = True) -> Invalid:
    if isinstance(error, RecursionError):
        return TooLarge(f"the JSON is nested too deep: the limit for a value or metadata is {MAX_DEPTH}")
    if isinstance(error, json.JSONDecodeError):
        return Invalid(f"not JSON ({error.msg.removesuffix(' at')}{f' at column {error.colno}' * column})")
    return TooLarge("a number has too many digits")


class _Scanner:
    """Buffers more text than the largest record, so a value that fails to decode is malformed or too large."""

    def __init__(self, text: TextIO) -> None:
        self.line = 1  # Of the next value, or of the error that was raised.
        self._text = text
        self._buffer = ""
        self._at = 0
        self._ended = False

    def peek(self) -> str:
        """The next character that is not a space, or "" at the end."""
        while True:
            if not self._ended and len(self._buffer) - self._at <= MAX_RECORD_CHARACTERS:
                more = self._text.read(MAX_RECORD_CHARACTERS)
                self._buffer, self._at, self._ended = self._buffer[self._at :] + more, 0, not more
                continue
            space = _SPACE.match(self._buffer, self._at)
            if not space or not space[0]:
                return self._buffer[self._at : self._at + 1]
            self._move(space.end())

    def take(self, mark: str) -> bool:
        found = self.peek() == mark
        self._at += found
        return found

    def expect(self, mark: str) -> None:
        if not self.take(mark):
            found = f"found {self.peek()!r}" if self.peek() else "the file ends, so it may be cut short"
            raise Invalid(f"not JSON (expected {mark!r}, and {found})")

    def value(self) -> Any:
        self.peek()
        try:
            value, end = _DECODER.raw_decode(self._buffer, self._at)
        except (ValueError, RecursionError) as error:
            if isinstance(error, json.JSONDecodeError):
                if not self._ended and (error.pos > len(self._buffer) - 8 or error.msg.startswith("Unterminated")):
                    raise TooLarge(f"a record is over the limit of {MAX_RECORD_CHARACTERS:,} characters") from None
                self._move(error.pos)
            raise _explained(error, column=False) from None
        self._move(end)
        return value

    def members(self, opening: str, closing: str) -> Iterator[int]:
        """The line of each member of the array or object that comes next. The caller reads the member."""
        self.expect(opening)
        while not self.take(closing):
            yield self.line
            if self.peek() != closing:
                self.expect(",")

    def _move(self, to: int) -> None:
        self.line += self._buffer.count("\n", self._at, to)
        self._at = to


def read_lines(source: Source) -> Records:
    for number, line in enumerate(source.lines(), 1):
        if line := line.removeprefix("\ufeff").rstrip():
            with blaming(source.at(number)):
                fields = parse(line)
                if not isinstance(fields, dict):
                    raise Invalid(f"not an object: each line must be one such as {_EXAMPLE}")
            yield number, fields


def read_document(source: Source) -> Records:
    """An array, an object that holds one, or one record; or several of these in a row, as `jq` prints them."""
    scanner, count, page = _Scanner(source.text()), 0, dict[str, Any]()
    try:
        while start := scanner.peek():
            for record in _array(scanner) if start == "[" else _object(scanner, source, page):
                count += 1
                yield record
    except Invalid as error:
        raise type(error)(f"{source.at(scanner.line)}: {error}") from None
    totals = [page[name] for name in _TOTALS if type(page.get(name)) is int]
    if totals and max(totals) > count:
        missing = f"it has {count:,} of {max(totals):,} notes, and {max(totals) - count:,} are missing"
        source.warn(f"this is only a part: {missing}. Fetch and import the other pages too")
    elif not totals and any(page.get(name) for name in _MORE):
        source.warn("this is only a part: it names a next page, whose notes are missing. Fetch and import that too")


def _array(scanner: _Scanner) -> Records:
    for line in scanner.members("[", "]"):
        item = scanner.value()
        if not isinstance(item, dict | str):
            raise Invalid(f"not an object: each item must be a string, or an object such as {_EXAMPLE}")
        yield line, item if isinstance(item, dict) else {"text": item}


def _object(scanner: _Scanner, source: Source, page: dict[str, Any]) -> Records:
    """One note, or a wrapper round a list of notes. A wrapper's paging fields, such as "next", go into `page`."""
    line, held_a_list = scanner.line, False
    fields: dict[str, Any] = {}
    for _ in scanner.members("{", "}"):
        name = scanner.value()
        if not isinstance(name, str):
            raise Invalid("not JSON (a field's name must be in double quotes)")
        if name in fields:
            raise Invalid(f"the field {name[:40]!r} is given twice")
        if len(fields) == MAX_FIELDS:
            raise TooLarge(f"an object has over {MAX_FIELDS:,} fields: put the notes in an array")
        scanner.expect(":")
        if bare(name) in LISTS and scanner.peek() == "[" and not _has_text(fields):
            held_a_list = True
            yield from _array(scanner)
        else:
            fields[name] = scanner.value()
    if not held_a_list:
        yield line, fields
    elif _has_text(fields):
        raise Invalid("an object has both a text and a list of notes: put its text first, or leave one out")
    else:
        page |= {bare(name): value for name, value in fields.items() if bare(name) in (*_TOTALS, *_MORE)}
        if unread := [name[:40] for name, value in fields.items() if value and bare(name) not in page]:
            source.warn(f"ignored beside the list of notes: {', '.join(unread[:10])}")


def _has_text(fields: dict[str, Any]) -> bool:
    return any(field_of(name) == "text" for name in fields)
