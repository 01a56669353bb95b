"""A file to read notes from, as text. A BOM decides its encoding, or else `--encoding`, or else it is UTF-8."""

import codecs
import hashlib
import io
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO, TextIO, cast

import webencodings

from sayso.store.errors import Invalid, TooLarge

MAX_RECORD_CHARACTERS = 2 * 2**20  # Room for the largest cell with every character escaped.
HEAD_CHARACTERS = 64 * 1024
CHUNK_BYTES = 64 * 1024
BUNDLE_START = b"sayso bundle\n"

_ENCODING = "its --encoding, such as windows-1252 or utf-16-le"
_UNSUPPORTED = {
    b"PK\x03\x04": "a zip archive, or an Excel or Word file: save it as CSV or text",
    b"\xd0\xcf\x11\xe0": "an Excel or Word file: save it as CSV or text",
    b"\x1f\x8b": "compressed: pipe it through `gunzip -c` into `sayso import -`",
    b"%PDF-": "a PDF: save it as text",
    b"{\\rtf": "rich text: save it as plain text",
    b"SQLite format 3": "a database: export its notes as CSV or JSON",
    codecs.BOM_UTF32_LE: "UTF-32: save it as UTF-8",  # This BOM begins with UTF-16's, and would pass for it.
}


def unless_given(option: str, error: Invalid) -> Invalid:
    """Notes the option that gets past an error. Only `sayso import` shows the note, as only it has the options."""
    error.add_note(option)
    return error


@contextmanager
def blaming(place: str) -> Iterator[None]:
    """Puts the place in front of the message of an error in the file."""
    try:
        yield
    except Invalid as error:
        error.args = (f"{place}: {error}",)
        raise


class Source:
    """Can be read any number of times, by one reader at a time."""

    def __init__(self, file: BinaryIO, name: str, encoding: str | None = None) -> None:
        self.name = name
        self.encoding = encoding or "utf-8"  # A BOM overrides this, when the text is first read.
        self.warnings: list[str] = []
        self._file = file
        self._text: io.TextIOWrapper[tempfile.SpooledTemporaryFile[bytes]] | None = None

    def close(self) -> None:
        if self._text:
            self._text.close()

    def rewound(self) -> BinaryIO:
        self._file.seek(0)
        return self._file

    def is_bundle(self) -> bool:
        return self.rewound().read(len(BUNDLE_START)) == BUNDLE_START

    def digest(self) -> bytes:
        return hashlib.file_digest(cast(io.BufferedIOBase, self.rewound()), "sha256").digest()

    def warn(self, warning: str) -> None:
        if (warning := f"{self.name}: {warning}") not in self.warnings:
            self.warnings.append(warning)

    def at(self, line: int) -> str:
        return f"{self.name}, line {line}"

    def text(self, newline: str | None = None) -> TextIO:
        """From the start. The first call decodes the whole file, so no reader meets a bad byte halfway."""
        if self._text is None:
            self._text = io.TextIOWrapper(tempfile.SpooledTemporaryFile(2**20), "utf-8", newline="")  # noqa: SIM115
            self._decode_into(self._text)
        self._text.seek(0)
        self._text.reconfigure(newline=newline)
        return self._text

    def head(self) -> str:
        return self.text().read(HEAD_CHARACTERS)

    def lines(self, newline: str | None = None) -> Iterator[str]:
        for number, line in enumerate(iter(partial(self.text(newline).readline, MAX_RECORD_CHARACTERS + 1), ""), 1):
            if len(line) > MAX_RECORD_CHARACTERS:
                raise TooLarge(f"{self.at(number)}: the line is over the limit of {MAX_RECORD_CHARACTERS:,} characters")
            yield line

    def _decode_into(self, text: TextIO) -> None:
        start = self.rewound().read(16)
        for magic, what in _UNSUPPORTED.items():
            if start.startswith(magic):
                raise Invalid(f"{self.name} is {what}")
        assumed = webencodings.Encoding(self.encoding, codecs.lookup(self.encoding))
        decoder, line = webencodings.IncrementalDecoder(assumed, "strict"), 1
        try:
            for chunk in iter(partial(self.rewound().readline, CHUNK_BYTES), b""):
                text.write(piece := decoder.decode(chunk))
                line += piece.count("\n")
            text.write(decoder.decode(b"", final=True))
        except UnicodeError:
            if decoder.encoding is assumed:
                cause = f"not {assumed.name.upper()} text: save it as UTF-8"
                raise unless_given(_ENCODING, Invalid(f"{self.at(line)}: {cause}")) from None
            cause = f"not {decoder.encoding.name.upper()} as its BOM says, or cut short: save it again as UTF-8"
            raise Invalid(f"{self.at(line)}: {cause}") from None
        if decoder.encoding is not assumed:
            self.encoding = decoder.encoding.codec_info.name
        elif "\0" in self.text().read(4096):  # UTF-16 with no BOM can decode as UTF-8, with a zero beside each letter.
            cause = "has zero bytes, so it is binary or UTF-16: save it as UTF-8"
            raise unless_given(_ENCODING, Invalid(f"{self.name} {cause}"))


@contextmanager
def opened(path: str | Path, encoding: str | None = None) -> Iterator[Source]:
    """The string "-" is standard input."""
    name = "<stdin>" if path == "-" else os.fsencode(path).decode(errors="replace")
    with ExitStack() as stack:
        file = sys.stdin.buffer if path == "-" else stack.enter_context(Path(path).open("rb"))
        if not file.seekable() or file.tell():  # A pipe can be read only once.
            pipe, file = file, stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(pipe, file)
        yield stack.enter_context(closing(Source(file, name, encoding)))
