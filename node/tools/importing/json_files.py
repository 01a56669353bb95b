"""The records of JSON Lines and of JSON documents."""

from typing import Any

from sayso.node.tools.importing import json_values
from sayso.node.tools.importing.records import MAX_FIELDS, Records, bare, field_of
from sayso.node.tools.importing.source import Source
from sayso.store.errors import Invalid, TooLarge

LISTS = ("results", "memories", "records", "notes", "cells", "items", "data", "entities", "relations")

_TOTALS = ("count", "total", "totalcount")
_MORE = ("next", "nextpage", "nextcursor", "hasmore")
_EXAMPLE = '{"text": "…"}'


def read_lines(source: Source) -> Records:
    for number, line in enumerate(source.lines(), 1):
        if line := line.removeprefix("\ufeff").rstrip():
            try:
                fields = json_values.parse(line)
            except Invalid as error:
                raise source.fault(number, error) from None
            if not isinstance(fields, dict):
                raise source.fault(number, f"not an object: each line must be one such as {_EXAMPLE}")
            yield number, fields


def read_document(source: Source) -> Records:
    """An array, an object that holds one, or one record; or several of these in a row, as `jq` prints them."""
    scanner, count, page = json_values.Scanner(source.text()), 0, dict[str, Any]()
    try:
        while start := scanner.peek():
            for record in _array(scanner) if start == "[" else _object(scanner, source, page):
                count += 1
                yield record
    except Invalid as error:
        raise source.fault(scanner.line, error) from None
    totals = [page[name] for name in _TOTALS if type(page.get(name)) is int]
    if totals and max(totals) > count:
        missing = f"it has {count:,} of {max(totals):,} notes, and {max(totals) - count:,} are missing"
        source.warn(f"this is only a part: {missing}. Fetch and import the other pages too")
    elif not totals and any(page.get(name) for name in _MORE):
        source.warn("this is only a part: it names a next page, whose notes are missing. Fetch and import that too")


def _array(scanner: json_values.Scanner) -> Records:
    for line in scanner.members("[", "]"):
        item = scanner.value()
        if not isinstance(item, dict | str):
            raise Invalid(f"not an object: each item must be a string, or an object such as {_EXAMPLE}")
        yield line, item if isinstance(item, dict) else {"text": item}


def _object(scanner: json_values.Scanner, source: Source, page: dict[str, Any]) -> Records:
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
