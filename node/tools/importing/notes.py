"""The notes of one file: which format it is in, and the checked drafts that it gives."""

import hashlib
import re
from collections.abc import Iterator
from itertools import count
from pathlib import PurePath
from typing import NamedTuple

from msgspec.structs import replace

from sayso.node.memory.views import Draft, Row
from sayso.node.tools.importing import json_files, markdown, plain_text, records, tables
from sayso.node.tools.importing.drafting import Choices, Drafter
from sayso.node.tools.importing.records import Fields, bare
from sayso.node.tools.importing.source import Source, blaming, unless_given
from sayso.store.errors import Invalid

# Each reader's name goes into request ids, and must not change: release 1 knew a forgotten note only by its id.
_READERS = {
    "jsonl": (json_files.read_lines, "sayso.node.importing.json_files"),
    "json": (json_files.read_document, "sayso.node.importing.json_files"),
    "csv": (tables.read, "sayso.node.importing.tables"),
    "tsv": (tables.read, "sayso.node.importing.tables"),
    "text": (plain_text.read, "sayso.node.importing.plain_text"),
    "markdown": (markdown.read, "sayso.node.importing.markdown"),
}

FORMATS = ("jsonl", "json", "csv", "tsv", "text", "markdown", "mem0", "mcp")

_MARKDOWN = (".md", ".mdc", ".markdown", ".mdx", ".cursorrules", ".windsurfrules", ".clinerules", ".rules")
_UNSUPPORTED = (".yaml", ".yml", ".toml", ".xml", ".html", ".htm", ".ini")
_JSON_START = re.compile(r"""\s*(?:\{\s*(?:["'}]|\w+\s*:|$)|\[\s*(?:[{\["]|\]\s*$|$))""")
_JSON_LINE = re.compile(r'^\s*\{\s*".*\},?\s*$', re.MULTILINE)
_MARKUP = re.compile(r"^(?:#{1,6} \S|```|<!--)|\A---\n", re.MULTILINE)


class CheckedNote(NamedTuple):
    line: int
    draft: Draft
    row: Row


class NoteFile:
    """`format` and `ignored_fields` are complete once the notes have been read."""

    def __init__(self, source: Source, choices: Choices) -> None:
        if source.is_bundle():
            raise Invalid(f"{source.name} is a signed bundle, which only `sayso import` reads")
        self.source = source
        self.format = choices.format or _detect_format(source)
        self._syntax = self.format if self.format in _READERS else _json_or_jsonl(source)
        self._choices = choices
        self._drafter = Drafter(source, choices)
        self.ignored_fields = self._drafter.ignored_fields

    def __iter__(self) -> Iterator[CheckedNote]:
        return (note for note in self.with_withdrawn() if note.row.standing != "withdrawn")

    def with_withdrawn(self) -> Iterator[CheckedNote]:
        read, reader_name = _READERS[self._syntax]
        stamp, numbers = self._stamp(reader_name), count(1)
        for line, fields in read(self.source):
            with blaming(self.source.at(line)):
                drafts = [self._drafter.draft(*each) for each in self._translated(fields)]
            for draft, row in drafts:
                yield CheckedNote(line, replace(draft, request_id=f"import:{stamp}:{next(numbers)}"), row)

    def _stamp(self, reader_name: str) -> str:
        """A digest of the whole file and of how it is read, exactly as release 1 made it."""
        self.source.text()  # Settles the encoding.
        choices = self._choices
        reading = (choices.agent, choices.namespace, choices.date_order, reader_name, self.source.encoding)
        return hashlib.sha256(self.source.digest() + ascii(reading).encode()).hexdigest()[:40]

    def _translated(self, fields: Fields) -> list[tuple[Fields, Row]]:
        """Another tool's record in sayso's terms. One entity of the MCP server gives several notes."""
        maker = records.maker_of(fields) if self._syntax in ("json", "jsonl") else None
        self.format = maker or self.format
        if maker == "mem0":
            return [records.from_mem0(fields, self._choices.namespace)]
        if maker == "mcp":
            return [(each, Row()) for each in records.from_mcp(fields)]
        return [(fields, Row(located=self._syntax in ("text", "markdown")))]


def _detect_format(source: Source) -> str:
    """Almost anything can be read as plain text, so that is the last resort."""
    name, head = PurePath(source.name).name.lower(), source.head()
    if _JSON_START.match(head) or name.endswith((".json", ".jsonl", ".ndjson")):
        return _json_or_jsonl(source)
    if name.endswith(_MARKDOWN):
        return "markdown"
    header = tables.find_header(head)
    if name.endswith((".csv", ".tsv", ".tab")) or (header and _is_table(header)):
        return "tsv" if header and header.separator == "\t" else "csv"
    if name.endswith(_UNSUPPORTED):
        error = Invalid(f"{source.name} is in no format that sayso reads: convert it to JSON or CSV")
        raise unless_given("--format", error)
    if "```" not in head and _JSON_LINE.search(head):
        return "jsonl"  # With a damaged first line, which the reader will report.
    if _MARKUP.search(head):
        return "markdown"
    lines = [line for line in head.split("\n")[:20] if line.strip()]
    if len(lines) > 1 and (all("\t" in line.strip() for line in lines) or _looks_like_csv(lines)):
        cause = 'this looks like a table, and no header names a column "text": add one'
        raise unless_given("--format text", Invalid(f"{source.at(1)}: {cause}"))
    return "text"


def _json_or_jsonl(source: Source) -> str:
    """JSON Lines if the first line is a whole note. The suffix is no guide: the MCP server's memory.json has lines."""
    head = source.head().lstrip()
    if not head.startswith(("{", "[")):
        return "jsonl"
    try:
        first = json_files.parse(head.partition("\n")[0])
    except Invalid:
        return "json"
    if not isinstance(first, dict):
        return "json"
    holds_a_list = any(bare(name) in json_files.LISTS and isinstance(value, list) for name, value in first.items())
    return "json" if holds_a_list and "text" not in map(bare, first) else "jsonl"


def _is_table(header: tables.TableHeader) -> bool:
    if header.separator == "|" and not header.names[0]:  # A table in Markdown.
        return False
    return header.known > 1 or (header.line == 1 and "text" in map(bare, header.names))


def _looks_like_csv(lines: list[str]) -> bool:
    names = re.fullmatch(r'"?\w+"?(?:([,;])"?\w+"?)+', lines[0].strip())
    return bool(names) and all(names and names[1] in line for line in lines)
