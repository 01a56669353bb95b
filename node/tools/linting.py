"""Finding the contradictions among files, as a node would if their notes were written to it in order."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from msgspec import Struct

from sayso.detect.detector import Detector, Finding
from sayso.detect.detector import Note as Embedded
from sayso.detect.model_set import embed_notes
from sayso.detect.notebook import Notebook
from sayso.detect.protocols import Embedder, Stance
from sayso.node.tools.importing import instructions, source
from sayso.node.tools.importing.drafting import Choices
from sayso.node.tools.importing.instructions import Scope
from sayso.node.tools.importing.notes import NoteFile


class Place(Struct, frozen=True):
    file: str
    line: int


class Side(Place, frozen=True):
    text: str
    section: str | None
    also: list[Place]  # Where the same words stand again.


class Contradiction(Struct, frozen=True):
    prior: Side
    new: Side
    confidence: float
    kind: str


@dataclass
class File:
    name: str
    scopes: frozenset[Scope]
    copies: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def meets(self, other: "File") -> bool:
        """Whether an agent could be under both at once. Those of sibling folders are free to differ."""
        return any(ours.overlaps(theirs) for ours in self.scopes for theirs in other.scopes)


@dataclass(frozen=True)
class Saying:
    file: File
    line: int
    section: str | None


@dataclass
class Note:
    text: str
    namespace: str
    sayings: list[Saying] = field(default_factory=list)


@dataclass(frozen=True)
class Outcome:
    note: Note
    contradictions: list[Contradiction]
    unreadable: bool


def read(paths: Iterable[Path], *, everywhere: bool = False) -> tuple[list[File], list[Note]]:
    """A copy of a file adds only to where the file applies, and the same words are one note."""
    files: dict[bytes, File] = {}
    notes: dict[tuple[str, str], Note] = {}
    for path in sorted(paths, key=Path.is_symlink):  # A report should name the file that is there to be edited.
        with path.open("rb") as stream, source.opened(stream, str(path).encode(errors="replace").decode()) as text:
            own = instructions.scopes(path, text.head())
            scopes = frozenset([Scope()]) if everywhere else own
            file = files.setdefault(text.digest(), fresh := File(text.name, scopes, warnings=text.warnings))
            if file is not fresh:
                file.scopes |= scopes
                file.copies += [text.name] * (text.name not in (file.name, *file.copies))
                continue
            for line, draft, _ in NoteFile(text, Choices(format=None if Scope() in own else "markdown")):
                note = notes.setdefault((draft.namespace, draft.text), Note(draft.text, draft.namespace))
                section = (draft.metadata or {}).get("section")
                note.sayings.append(Saying(file, line, section if isinstance(section, str) else None))
    return list(files.values()), list(notes.values())


def check(notes: Sequence[Note], detector: Detector, embedder: Embedder) -> Iterator[Outcome]:
    """Each note in turn, against the nearest of the earlier ones that apply to the same code."""
    notebook, width = Notebook(), None
    for note in notes:
        (vectors,) = embed_notes(embedder, [note.text], width)
        read, width = Embedded(note.text, vectors), vectors.shape[1]
        checked = detector.check(read, notebook.write(read, detector.neighbours, partial(_meets, notes, note)))
        found = [
            _contradiction(notes[int(finding.neighbour.id)], note, finding)
            for finding in checked.findings
            if finding.stance is Stance.CONTRADICTS
        ]
        yield Outcome(note, found, checked.unreadable)


def _meets(notes: Sequence[Note], note: Note, number: int) -> bool:
    return _meeting(notes[number], note) is not None


def _meeting(prior: Note, new: Note) -> tuple[Saying, Saying] | None:
    if prior.namespace != new.namespace:
        return None
    return next(((one, other) for one in prior.sayings for other in new.sayings if one.file.meets(other.file)), None)


def _contradiction(prior: Note, new: Note, finding: Finding) -> Contradiction:
    meeting = _meeting(prior, new)
    assert meeting is not None
    sides = _side(prior, meeting[0], new), _side(new, meeting[1], prior)
    return Contradiction(*sides, round(finding.confidence, 3), finding.kind)


def _side(note: Note, saying: Saying, against: Note) -> Side:
    also = [
        Place(each.file.name, each.line)
        for each in note.sayings
        if each is not saying and any(each.file.meets(other.file) for other in against.sayings)
    ]
    return Side(saying.file.name, saying.line, note.text, saying.section, also)
