"""The notes of one file, as checked drafts."""

import hashlib
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

from msgspec.structs import replace

from sayso.node.memory.views import Draft, Row
from sayso.node.tools.importing import formats, json_files, markdown, other_memories, plain_text, tables
from sayso.node.tools.importing.drafting import Choices, Drafter
from sayso.node.tools.importing.records import Fields
from sayso.node.tools.importing.source import Source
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
        self.format = choices.format or formats.detect(source)
        self._syntax = self.format if self.format in _READERS else formats.json_or_jsonl(source)
        self._choices = choices
        self._drafter = Drafter(source, choices)
        self.ignored_fields = self._drafter.ignored_fields

    def __iter__(self) -> Iterator[CheckedNote]:
        return (note for note in self.with_withdrawn() if note.row.standing != "withdrawn")

    def with_withdrawn(self) -> Iterator[CheckedNote]:
        read, reader_name = _READERS[self._syntax]
        stamp, numbers = self._stamp(reader_name), count(1)
        for line, fields in read(self.source):
            try:
                drafts = [self._drafter.draft(*each) for each in self._translated(fields)]
            except Invalid as error:
                raise self.source.fault(line, error) from None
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
        maker = other_memories.maker_of(fields) if self._syntax in ("json", "jsonl") else None
        self.format = maker or self.format
        if maker == "mem0":
            return [other_memories.from_mem0(fields, self._choices.namespace)]
        if maker == "mcp":
            return [(each, Row()) for each in other_memories.from_mcp(fields)]
        return [(fields, Row(located=self._syntax in ("text", "markdown")))]
