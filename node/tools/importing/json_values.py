"""JSON, a value at a time, so that an array of any length is read in bounded memory."""

import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

from sayso.node.tools.importing.source import MAX_RECORD_CHARACTERS
from sayso.store.errors import Invalid, TooLarge
from sayso.store.limits import MAX_DEPTH

_SPACE = re.compile(r"[\s\ufeff]*")  # Files joined with `cat` keep a BOM each.


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Refuses a repeated name, where `json` would silently keep the last value."""
    found: dict[str, Any] = {}
    for name, value in pairs:
        if name in found:
            raise Invalid(f"the field {name[:40]!r} is given twice")
        found[name] = value
    return found


_DECODER = json.JSONDecoder(object_pairs_hook=_object)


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


class Scanner:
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
