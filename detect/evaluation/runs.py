"""Driving a detector over labelled files, as a node would drive it."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from sayso.detect.detector import Check, Finding, Neighbour
from sayso.detect.evaluation.labelled import Note, Pair
from sayso.detect.plugins import judge
from sayso.detect.protocols import Classifier, Embedder, Stance

LOOKALIKES = "lookalike"  # A store with this in its name is counted apart from the real notes.
NO_KIND = "unspecified"


class Checker(Protocol):
    @property
    def neighbours(self) -> int: ...

    def check(self, text: str, neighbours: Sequence[Neighbour]) -> Check: ...


@dataclass(frozen=True)
class PlainRecipe:
    """The baseline: the cosine band and one call of the classifier, with nothing else."""

    classifier: Classifier
    neighbours: int
    band: tuple[float, float]

    def check(self, text: str, neighbours: Sequence[Neighbour]) -> Check:
        findings = []
        for other in neighbours:
            if self.band[0] <= other.similarity <= self.band[1]:
                judgement = judge(self.classifier, other.text, text)
                findings.append(Finding(other, judgement.stance, judgement.confidence))
        return Check(tuple(findings), len(findings))


@dataclass(frozen=True)
class Outcome:
    """What became of one write."""

    source: str
    role: str  # A pair's label, a note's role, or "lookalike".
    kind: str
    text: str
    target: str | None  # The text that it is labelled against.
    check: Check
    cpu_s: float

    def best(self, stance: Stance) -> Finding | None:
        """The firmest finding that counts: for a planted note, only one against the right note."""
        found = [
            finding
            for finding in self.check.findings
            if finding.stance is stance and self.target in (None, finding.neighbour.text)
        ]
        return max(found, key=lambda finding: finding.confidence, default=None)

    def reaches(self, stance: Stance, threshold: float) -> bool:
        best = self.best(stance)
        return best is not None and best.confidence >= threshold


def run_pairs(files: Mapping[str, Sequence[Pair]], checker: Checker, embedder: Embedder) -> Iterator[Outcome]:
    for source, pairs in files.items():
        for pair in pairs:
            started = time.process_time()
            prior, new = embedder.embed([pair.prior, pair.new])
            check = checker.check(pair.new, [Neighbour(b"", pair.prior, float(prior @ new), earlier=True)])
            yield Outcome(
                source, pair.label, pair.kind or NO_KIND, pair.new, pair.prior, check, time.process_time() - started
            )


def run_stores(files: Mapping[str, Sequence[Note]], checker: Checker, embedder: Embedder) -> Iterator[Outcome]:
    for source, notes in files.items():
        texts = {note.id: note.text for note in notes}
        started = time.process_time()
        for note, neighbours in writes(notes, embedder, checker.neighbours):
            check = checker.check(note.text, neighbours)
            role = LOOKALIKES if note.role == "real" and LOOKALIKES in source else note.role
            target = texts[note.contradicts] if note.role == "planted" and note.contradicts is not None else None
            yield Outcome(source, role, note.kind or NO_KIND, note.text, target, check, time.process_time() - started)
            started = time.process_time()


def writes(notes: Sequence[Note], embedder: Embedder, count: int) -> Iterator[tuple[Note, list[Neighbour]]]:
    """Each note in turn, with the nearest of those before it. A neighbour's id is its position in the file."""
    vectors = np.empty((0, 0), dtype=np.float32)
    for position, note in enumerate(notes):
        (vector,) = embedder.embed([note.text])
        if position == 0:
            vectors = np.empty((len(notes), len(vector)), dtype=np.float32)
        vectors[position] = vector
        similarities = vectors[:position] @ vector
        nearest = [row for row in np.argsort(-similarities, kind="stable").tolist() if notes[row].text != note.text]
        yield note, [Neighbour(b"%d" % row, notes[row].text, float(similarities[row]), True) for row in nearest[:count]]
