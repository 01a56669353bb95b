"""Finding the contradictions among files, as a node would if their notes were written to it in order."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path

from msgspec import Struct

from sayso.detect.detector import Detector, Note, Notebook
from sayso.detect.model_set import embed_notes
from sayso.detect.protocols import Embedder, Stance
from sayso.node.tools.importing import instructions
from sayso.node.tools.importing.drafting import Choices
from sayso.node.tools.importing.instructions import Scope
from sayso.node.tools.importing.notes import NoteFile
from sayso.node.tools.importing.source import opened


class Place(Struct, frozen=True):
    file: str
    line: int


class Quote(Place, frozen=True):
    text: str
    section: str | None
    also: list[Place]  # Where the same words stand again.


class RuleConflict(Struct, frozen=True):
    prior: Quote
    new: Quote
    confidence: float
    kind: str


@dataclass
class RuleFile:
    name: str
    scopes: frozenset[Scope]
    warnings: list[str]
    copies: list[str] = field(default_factory=list)

    def overlaps(self, other: "RuleFile") -> bool:
        """Whether an agent could be under both files at once. The files of sibling folders are free to differ."""
        return any(ours.overlaps(theirs) for ours in self.scopes for theirs in other.scopes)


@dataclass(frozen=True)
class Occurrence:
    file: RuleFile
    line: int
    section: str | None


@dataclass
class Rule:
    """A note, with every place that has the same words."""

    text: str
    namespace: str
    occurrences: list[Occurrence] = field(default_factory=list)


def read(paths: Iterable[Path], *, everywhere: bool = False) -> tuple[list[RuleFile], list[Rule]]:
    """Identical files count as one, which governs the code of them all."""
    files: dict[bytes, RuleFile] = {}
    rules: dict[tuple[str, str], Rule] = {}
    for path in sorted(paths, key=Path.is_symlink):  # Links last, so that a report names the real file.
        with opened(path) as source:
            own = instructions.scopes(path, source.head())
            scopes = frozenset([Scope()]) if everywhere else own
            file = files.setdefault(source.digest(), fresh := RuleFile(source.name, scopes, source.warnings))
            if file is not fresh:
                file.scopes |= scopes
                file.copies += [source.name] * (source.name not in (file.name, *file.copies))
                continue
            for line, draft, _ in NoteFile(source, Choices(format=None if Scope() in own else "markdown")):
                rule = rules.setdefault((draft.namespace, draft.text), Rule(draft.text, draft.namespace))
                section = (draft.metadata or {}).get("section")
                rule.occurrences.append(Occurrence(file, line, section if isinstance(section, str) else None))
    return list(files.values()), list(rules.values())


def check(rules: Iterable[Rule], detector: Detector, embedder: Embedder) -> tuple[list[RuleConflict], list[Rule]]:
    """Compares each rule with the nearest earlier ones for the same code. Also returns those it could not judge."""
    notebook, width, seen = Notebook(), None, list[Rule]()
    conflicts, unreadable = [], []

    def applies_with_the_latest(number: int) -> bool:
        return any(_overlaps(seen[number], seen[-1]))

    for rule in rules:
        seen.append(rule)
        (vectors,) = embed_notes(embedder, [rule.text], width)
        note, width = Note(rule.text, vectors), vectors.shape[1]
        checked = detector.check(note, notebook.write(note, detector.neighbours, applies_with_the_latest))
        for finding in checked.findings:
            if finding.stance is Stance.CONTRADICTS:
                prior = seen[int(finding.neighbour.id)]
                first, second = next(_overlaps(prior, rule))
                quotes = _quote(prior, first, rule), _quote(rule, second, prior)
                conflicts.append(RuleConflict(*quotes, round(finding.confidence, 3), finding.kind))
        if checked.unreadable:
            unreadable.append(rule)
    return conflicts, unreadable


def _overlaps(prior: Rule, new: Rule) -> Iterator[tuple[Occurrence, Occurrence]]:
    """The pairs of places at which both rules apply to the same code."""
    pairs = product(prior.occurrences, new.occurrences) if prior.namespace == new.namespace else ()
    return ((one, other) for one, other in pairs if one.file.overlaps(other.file))


def _quote(rule: Rule, at: Occurrence, against: Rule) -> Quote:
    also = [
        Place(each.file.name, each.line)
        for each in rule.occurrences
        if each is not at and any(each.file.overlaps(other.file) for other in against.occurrences)
    ]
    return Quote(at.file.name, at.line, rule.text, at.section, also)
