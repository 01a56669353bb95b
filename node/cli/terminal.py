"""Printing. Whatever an agent or a peer wrote passes through `plain`, so that it cannot drive the terminal."""

import json
import re
import sys
from collections.abc import Iterable, Sequence

import click

# Control characters, and those that reorder or break a line.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_RAW_IN_JSON = re.compile(r"[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def plain(text: object) -> str:
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), str(text))


def dim(text: object) -> str:
    return click.style(plain(text), dim=True)


def bold(text: object) -> str:
    return click.style(plain(text), bold=True)


def alarming(text: object) -> str:
    return click.style(plain(text), fg="red")


def warn(text: object) -> None:
    click.echo(click.style("warning: ", fg="yellow") + plain(text), err=True)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def print_json(document: object, indent: int | None = 2) -> None:
    utf8 = (sys.stdout.encoding or "").lower().replace("-", "") == "utf8"
    text = json.dumps(document, indent=indent, ensure_ascii=not utf8)
    click.echo(_RAW_IN_JSON.sub(lambda match: f"\\u{ord(match[0]):04x}", text))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], indent: str = "") -> None:
    from rich.cells import cell_len

    lines = [[plain(value) for value in row] for row in ([headings] if any(headings) else []) + list(rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for number, line in enumerate(lines):
        padded = (value + " " * (width - cell_len(value)) for value, width in zip(line, widths, strict=True))
        text = indent + "  ".join(padded).rstrip()
        click.echo(dim(text) if number == 0 and any(headings) else text)
