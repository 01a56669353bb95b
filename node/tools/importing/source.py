"""A file as text, whatever it was saved in. Bytes that could be read in more than one way are refused."""

import codecs
import hashlib
import io
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import BinaryIO, TextIO

from sayso.store.errors import Invalid, TooLarge

MAX_RECORD_CHARACTERS = 2 * 2**20  # Room for the largest cell with every character escaped.
HEAD_CHARACTERS = 64 * 1024
BUNDLE_START = b"sayso bundle\n"
WESTERN = "windows-1252"

_NOT_TEXT = {
    b"PK\x03\x04": "a zip archive, or an Excel or Word file: save it as CSV or text",
    b"\xd0\xcf\x11\xe0": "an Excel or Word file: save it as CSV or text",
    b"\x1f\x8b": "compressed: pipe it through `gunzip -c` into `sayso import -`",
    b"%PDF-": "a PDF: save it as text",
    b"{\\rtf": "rich text: save it as plain text",
    b"SQLite format 3": "a database: export its notes as CSV or JSON",
}
_UNDECODED = re.compile("[\udc80-\udcff]")
# What other code pages look like when read as Windows-1252: an unused byte, a run of accents, a sign or a capital
# inside a word, or a word that begins with one of the Mac's quotation marks.
_NOT_WESTERN = re.compile(
    "[\ufffd\u0192\xa4]|[\xc0-\xff]{4}|[a-z][\xc0-\xd6\xd8-\xde\u0152\u0160\u0178\u017d]|[\xd2\xd4][A-Z]?[a-z]"
    "|[A-Za-z][\xa1-\xac\xaf-\xb3\xb6\xb8-\xbf\u201a\u201e\u2020\u2021\u02c6\u2030\u2039\u203a\u02dc\u0178][a-z]"
    "|[A-Za-z]\u201a|(?<!\\w)[\xd0\xd1](?!\\w)"
)


class Source:
    """Can be read any number of times, by one reader at a time."""

    def __init__(self, file: BinaryIO, name: str, encoding: str | None = None) -> None:
        self.name = name
        self.warnings: list[str] = []
        self._file = file
        self._stated = encoding

    def rewound(self) -> BinaryIO:
        self._file.seek(0)
        return self._file

    def is_bundle(self) -> bool:
        return self.rewound().read(len(BUNDLE_START)) == BUNDLE_START

    def digest(self) -> bytes:
        whole, file = hashlib.sha256(), self.rewound()
        while chunk := file.read(2**20):
            whole.update(chunk)
        return whole.digest()

    def warn(self, warning: str) -> None:
        if (warning := f"{self.name}: {warning}") not in self.warnings:
            self.warnings.append(warning)

    def fault(self, line: int, cause: object) -> Invalid:
        kind = TooLarge if isinstance(cause, TooLarge) else Invalid
        return kind(f"{self.name}, line {line}: {cause}")

    @contextmanager
    def text(self, newline: str | None = None) -> Iterator[TextIO]:
        encoding = self.encoding
        with self._decoded(encoding, "strict", newline) as text:
            if text.read(1) != "\ufeff":
                text.seek(0)
            yield text

    def head(self) -> str:
        with self.text() as text:
            return text.read(HEAD_CHARACTERS)

    def lines(self, newline: str | None = None) -> Iterator[str]:
        with self.text(newline) as text:
            for number, line in enumerate(_pieces(text), 1):
                if len(line) > MAX_RECORD_CHARACTERS:
                    limit = f"the line is over the limit of {MAX_RECORD_CHARACTERS:,} characters"
                    raise self.fault(number, TooLarge(limit))
                yield line

    @cached_property
    def encoding(self) -> str:
        """One in which the whole file decodes."""
        start = self.rewound().read(4096)
        for magic, what in _NOT_TEXT.items():
            if start.startswith(magic):
                raise Invalid(f"{self.name} is {what}")
        declared = _marked(start) or self._stated or _wide(start)
        if not declared and b"\0" in start:
            raise Invalid(f"{self.name} is not a text file: it holds a zero byte")
        bad_line, some_unicode = self._survey(declared or "utf-8")
        if bad_line is None:
            return declared or "utf-8"
        if declared:
            raise self.fault(bad_line, f"not {declared.upper()} text, or cut short: save the file as UTF-8")
        if some_unicode:
            raise self.fault(bad_line, "not UTF-8 text: save the whole file as UTF-8, or give --encoding")
        with self._decoded(WESTERN, "replace") as text:
            for number, line in enumerate(_pieces(text), 1):
                if _NOT_WESTERN.search(line):
                    raise self.fault(number, "not UTF-8 or Windows-1252 text: save it as UTF-8, or give --encoding")
        self.warn(f"not UTF-8, so read as Windows-1252. If line {bad_line} comes out wrong, give --encoding")
        return WESTERN

    def _survey(self, encoding: str) -> tuple[int | None, bool]:
        """The first line that does not decode, and whether anything beyond ASCII does."""
        bad_line, some_unicode = None, False
        with self._decoded(encoding, "sayso.mark") as text:
            for number, line in enumerate(_pieces(text), 1):
                if not line.isascii():
                    rest, marks = _UNDECODED.subn("", line)
                    bad_line = bad_line or (number if marks else None)
                    some_unicode = some_unicode or not rest.isascii()
        return bad_line, some_unicode

    @contextmanager
    def _decoded(self, encoding: str, errors: str, newline: str | None = None) -> Iterator[TextIO]:
        text = io.TextIOWrapper(self.rewound(), encoding, errors, newline)
        try:
            yield text
        finally:
            if not self._file.closed:  # A reader that was abandoned ends when it is collected, which may be late.
                text.detach()


@contextmanager
def opened(file: BinaryIO, name: str, encoding: str | None = None) -> Iterator[Source]:
    """A pipe can be read only once, so it is copied first."""
    if file.seekable() and file.tell() == 0:
        yield Source(file, name, encoding)
    else:
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(file, copy)
            yield Source(copy, name, encoding)


def _pieces(text: TextIO) -> Iterator[str]:
    return iter(lambda: text.readline(MAX_RECORD_CHARACTERS + 1), "")


def _marked(start: bytes) -> str | None:
    encodings = ("utf-8", "utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")  # UTF-32's mark begins with UTF-16's.
    return next((each for each in encodings if start.startswith("\ufeff".encode(each))), None)


def _wide(start: bytes) -> str | None:
    """UTF-16 with no mark, in which every other byte of Latin text is zero."""
    even, odd = start[::2].count(0), start[1::2].count(0)
    if max(even, odd) * 8 > len(start) and min(even, odd) * 8 < max(even, odd):
        return "utf-16-le" if odd > even else "utf-16-be"
    return None


def _mark(error: UnicodeError) -> tuple[str, int]:
    """Like surrogateescape, which gives up on UTF-16."""
    assert isinstance(error, UnicodeDecodeError)
    return "\udcff", error.end


codecs.register_error("sayso.mark", _mark)
