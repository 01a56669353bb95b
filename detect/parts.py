"""Cutting a note into sentences, and a long one into the parts that it is embedded and judged by."""

import re
from collections.abc import Iterator

from sayso.store.kinds import Span

# Sizes are in bytes of UTF-8, which say better than characters how much a text holds in any script.
WHOLE_BYTES = 320  # A note up to this size is read whole. Higher lets its other sentences drown the one that matters.
MAX_PART_BYTES = 400
MIN_PART_BYTES = 24  # A shorter sentence, such as a heading, is joined to the next.
ABOUT_MOST_PARTS = 64  # Longer sentences are joined too, in a note that would have more parts than this.
OPENING_BYTES = 80  # Higher names the subject more surely, and makes all parts of a note alike.

_BREAK = re.compile(
    r"""(?: (?<=[^\W\d_]{2}[.!?]) | (?<=[\d`)"%][.!?]) | (?<=[.!?][)"\u201d]) )
        (?<!\b[DMSJ]r\.) (?<!\b(?:Ms|St|Mt|No|Nr|vs)\.) (?<!\b(?:Mrs|Sra|Inc|Ltd)\.) (?<!\bProf\.)
        (?<!\n\d\.) (?<!^\d\.)
        [ \t]+ (?![ \ta-z\d])
    | (?<=[\u3002\uff01\uff1f])
    | (?<![^\n]{60}[^.!?\n]) \n | \n (?![a-z])  # A line that was only wrapped goes on.
    """,
    re.VERBOSE,
)


def sentences(text: str) -> list[Span]:
    edges = [0, *(edge for found in _BREAK.finditer(text) for edge in found.span()), len(text)]
    spans = (_stripped(text, start, end) for start, end in zip(edges[::2], edges[1::2], strict=True))
    return [(start, end) for start, end in spans if any(map(str.isalnum, text[start:end]))]


def of(text: str) -> list[Span]:
    """The whole text, or else two or more parts in order."""
    if _size(text) <= WHOLE_BYTES:
        return [(0, len(text))]
    parts: list[Span] = []
    least = max(MIN_PART_BYTES, _size(text) // ABOUT_MOST_PARTS)
    for start, end in sentences(text):
        if parts and _size(text[slice(*parts[-1])]) < least:
            start = parts.pop()[0]
        parts += _cut(text, start, end)
    return parts if len(parts) > 1 else [(0, len(text))]


def to_embed(text: str) -> list[str]:
    """The whole text, and then its parts if it has any."""
    parts = of(text)
    return [text, *(in_context(text, parts, number) for number in range(len(parts)))] if len(parts) > 1 else [text]


def in_context(text: str, parts: list[Span], number: int) -> str:
    """A part, prefixed with the note's first words, which usually say what "it" is and whom the note is about."""
    opening, part = (text[slice(*parts[each])] for each in (0, number))
    return f"{opening[: _reach(opening, OPENING_BYTES)].rstrip('.,:')}: {part}" if number else part


def _cut(text: str, start: int, end: int) -> Iterator[Span]:
    while start < end:
        reach = start + _reach(text[start : min(end, start + MAX_PART_BYTES + 1)], MAX_PART_BYTES)
        yield start, reach
        start = _stripped(text, reach, end)[0]


def _reach(text: str, size: int) -> int:
    """How many characters fit, up to a space if there is one near the end."""
    fit = len(text.encode(errors="replace")[:size].decode(errors="ignore"))
    return fit if fit == len(text) or (space := text.rfind(" ", fit // 2, fit)) < 0 else space


def _stripped(text: str, start: int, end: int) -> Span:
    piece = text[start:end]
    return end - len(piece.lstrip()), start + len(piece.rstrip())


def _size(text: str) -> int:
    return len(text.encode(errors="replace"))
