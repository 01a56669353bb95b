"""Reading notes from a JSON Lines file, a line at a time."""

import codecs
import io
import json
from collections.abc import Iterator
from typing import Any, BinaryIO

import msgspec

from sayso.node import drafts
from sayso.node.views import Draft
from sayso.store.errors import Invalid, TooLarge

MAX_LINE_CHARACTERS = 2 * 2**20  # Room for the largest cell with every character escaped.

_FIELDS = {"author": "agent"} | {name: name for name in Draft.__struct_fields__ if name not in ("agent", "supersedes")}


class JsonLines:
    """Can be read more than once, so that the whole file is checked before any of it is written."""

    def __init__(self, file: BinaryIO, name: str, defaults: dict[str, Any]) -> None:
        self._file = file
        self._name = name
        self._defaults = defaults
        self.ignored_fields: set[str] = set()

    def __iter__(self) -> Iterator[Draft]:
        self._file.seek(0)
        encoding = _encoding(self._file.read(4))
        self._file.seek(0)
        text = io.TextIOWrapper(self._file, encoding, errors="surrogateescape")
        number = 0
        try:
            for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_CHARACTERS + 1), ""), 1):
                if line.strip():
                    try:
                        yield self._draft(line)
                    except Invalid as error:
                        raise type(error)(f"{self._name}, line {number}: {error}") from None
        except UnicodeError:
            raise Invalid(f"{self._name}, after line {number}: not valid {encoding} text") from None
        finally:
            text.detach()

    def _draft(self, line: str) -> Draft:
        if len(line) > MAX_LINE_CHARACTERS:
            raise TooLarge(f"the line is over the limit of {MAX_LINE_CHARACTERS:,} characters")
        try:
            row = json.loads(line.removeprefix("\ufeff").encode())  # Files joined with `cat` keep a BOM each.
        except UnicodeError:
            raise Invalid("not UTF-8 text: save the file as UTF-8") from None
        except RecursionError:
            raise TooLarge("the line is nested too deep") from None
        except ValueError as error:
            cause = f"{error.msg} at column {error.colno}" if isinstance(error, json.JSONDecodeError) else error
            raise Invalid(f'not JSON ({cause}): each line must be an object such as {{"text": "…"}}') from None
        if not isinstance(row, dict):
            raise Invalid('not an object: each line must be one such as {"text": "…"}')
        fields: dict[str, Any] = {}
        for name, value in row.items():
            field = _FIELDS.get(name.strip().lower())
            if field in fields:
                raise Invalid(f"the field {name!r} is given twice")
            if field is None and len(self.ignored_fields) < 20:
                self.ignored_fields.add(name[:40])
            elif field and value is not None and (value != "" or field in ("text", "value")):
                fields[field] = value
        if "text" not in fields:
            raise Invalid('there is no "text" field')
        try:
            draft = msgspec.convert(self._defaults | fields, Draft)
        except (msgspec.ValidationError, UnicodeError) as error:
            raise Invalid(drafts.explain(error).replace("agent: ", "author: ")) from None
        drafts.prepare(draft)
        return draft


def _encoding(start: bytes) -> str:
    if start.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if b"\0" in start[:2]:
        return "utf-16-le" if start[0] else "utf-16-be"
    return "utf-8-sig"
