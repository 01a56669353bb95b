"""The notes of one file, as checked drafts."""

import hashlib
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import msgspec

from sayso.node.memory.views import Draft, Row
from sayso.node.tools.importing import formats, json_files, markdown, other_memories, plain_text, tables
from sayso.node.tools.importing.drafting import Choices, Drafter
from sayso.node.tools.importing.records import Record
from sayso.node.tools.importing.source import Source
from sayso.store.errors import Invalid

_READERS = {
    "jsonl": json_files.read_lines,
    "json": json_files.read_document,
    "csv": tables.read,
    "tsv": tables.read,
    "text": plain_text.read,
    "markdown": markdown.read,
}
# These went into the request ids of release 1, by which its nodes still know the notes that were forgotten then.
_STAMPED_AS = {
    "jsonl": "sayso.node.tools.importing.json_files",
    "json": "sayso.node.tools.importing.json_files",
    "csv": "sayso.node.tools.importing.tables",
    "tsv": "sayso.node.tools.importing.tables",
    "text": "sayso.node.tools.importing.plain_text",
    "markdown": "sayso.node.tools.importing.markdown",
}


class Note(NamedTuple):
    line: int
    draft: Draft
    row: Row


class NoteFile:
    """`format`, `withdrawn` and `ignored_fields` are complete once the notes have been read."""

    def __init__(self, source: Source, choices: Choices) -> None:
        if source.is_bundle():
            raise Invalid(f"{source.name} is a signed bundle, which only `sayso import` reads")
        self.source = source
        self.format = choices.format or formats.detect(source)
        self.withdrawn = 0
        self._layout = self.format if self.format in _READERS else formats.json_layout(source)
        self._choices = choices
        self._drafter = Drafter(source, choices)

    @property
    def ignored_fields(self) -> set[str]:
        return self._drafter.ignored_fields

    def __iter__(self) -> Iterator[Note]:
        return (note for note in self.with_withdrawn() if note.row.standing != "withdrawn")

    def with_withdrawn(self) -> Iterator[Note]:
        stamp, number, self.withdrawn = self._stamp(), 0, 0
        for record in _READERS[self._layout](self.source):
            try:
                drafts = [self._drafter.draft(*each) for each in self._translated(record)]
            except Invalid as error:
                raise self.source.fault(record.line, error) from None
            for draft, row in drafts:
                number += 1
                self.withdrawn += row.standing == "withdrawn"
                yield Note(record.line, msgspec.structs.replace(draft, request_id=f"import:{stamp}:{number}"), row)

    def _stamp(self) -> str:
        """Of the whole file, and of how it is read. A node looks it up, and does not keep it."""
        choices = self._choices
        reading = (choices.agent, choices.namespace, choices.date_order, _STAMPED_AS[self._layout])
        return hashlib.sha256(self.source.digest() + ascii((*reading, self.source.encoding)).encode()).hexdigest()[:40]

    def _translated(self, record: Record) -> Iterable[tuple[dict[str, Any], Row]]:
        maker = other_memories.maker_of(record.fields) if self._layout in ("json", "jsonl") else None
        self.format = maker or self.format
        if maker == "mem0":
            row = other_memories.row_of_mem0(record.fields)
            return ((fields, row) for fields in other_memories.from_mem0(record.fields, self._choices.namespace))
        row = Row(located=self._layout in ("text", "markdown"))
        return ((fields, row) for fields in (other_memories.from_mcp(record.fields) if maker else [record.fields]))
