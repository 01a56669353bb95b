"""The notes of one file, as checked drafts."""

import hashlib
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import msgspec

from sayso.node.importing import formats, json_files, markdown, other_memories, plain_text, tables
from sayso.node.importing.drafting import Choices, Drafter
from sayso.node.importing.records import Record
from sayso.node.importing.source import Source
from sayso.node.views import Draft
from sayso.store.errors import Invalid

_READERS = {
    "jsonl": json_files.read_lines,
    "json": json_files.read_document,
    "csv": tables.read,
    "tsv": tables.read,
    "text": plain_text.read,
    "markdown": markdown.read,
}
# These go into request ids, which nodes keep. If one changed, a second import of a file would not know the first.
_STAMPED_AS = {
    "jsonl": "sayso.node.importing.json_files",
    "json": "sayso.node.importing.json_files",
    "csv": "sayso.node.importing.tables",
    "tsv": "sayso.node.importing.tables",
    "text": "sayso.node.importing.plain_text",
    "markdown": "sayso.node.importing.markdown",
}


class Note(NamedTuple):
    line: int
    draft: Draft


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
        stamp, number, self.withdrawn = self._stamp(), 0, 0
        for record in _READERS[self._layout](self.source):
            try:
                drafts = [self._drafter.draft(fields) for fields in self._translated(record)]
            except Invalid as error:
                raise self.source.fault(record.line, error) from None
            for draft in drafts:
                number += 1
                if draft is None:
                    self.withdrawn += 1
                else:
                    yield Note(record.line, msgspec.structs.replace(draft, request_id=f"import:{stamp}:{number}"))

    def _stamp(self) -> str:
        """Of the whole file, since a node keeps it for ever, and a digest of one note would outlive `forget`.

        It covers how the file is read too: a second try with another --format numbers other notes.
        """
        choices = self._choices
        reading = (choices.agent, choices.namespace, choices.date_order, _STAMPED_AS[self._layout])
        return hashlib.sha256(self.source.digest() + ascii((*reading, self.source.encoding)).encode()).hexdigest()[:40]

    def _translated(self, record: Record) -> Iterable[dict[str, Any]]:
        maker = other_memories.maker_of(record.fields) if self._layout in ("json", "jsonl") else None
        self.format = maker or self.format
        if maker == "mem0":
            return other_memories.from_mem0(record.fields, self._choices.namespace)
        return other_memories.from_mcp(record.fields) if maker == "mcp" else [record.fields]
