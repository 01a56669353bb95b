"""Driving a detector over labelled files, as a node would drive it."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from sayso.detect import parts
from sayso.detect.detector import Check, Detector, Finding, Neighbour, Note
from sayso.detect.evaluation import labelled
from sayso.detect.notebook import Notebook
from sayso.detect.protocols import Embedder, Stance

LOOKALIKES = "lookalike"  # A store with this in its name is counted apart from the real notes.
NO_KIND = "unspecified"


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
            if finding.stance is stance and self.target in (None, finding.neighbour.note.text)
        ]
        return max(found, key=lambda finding: finding.confidence, default=None)

    def reaches(self, stance: Stance, threshold: float) -> bool:
        best = self.best(stance)
        return best is not None and best.confidence >= threshold


def run_pairs(
    files: Mapping[str, Sequence[labelled.Pair]], detector: Detector, embedder: Embedder
) -> Iterator[Outcome]:
    for source, pairs in files.items():
        for pair in pairs:
            started = time.process_time()
            prior, new = _embedded(embedder, pair.prior), _embedded(embedder, pair.new, "another" * pair.two_authors)
            check = detector.check(new, [Neighbour(b"", prior, earlier=True)])
            yield Outcome(
                source, pair.label, pair.kind or NO_KIND, pair.new, pair.prior, check, time.process_time() - started
            )


def run_stores(
    files: Mapping[str, Sequence[labelled.Note]], detector: Detector, embedder: Embedder
) -> Iterator[Outcome]:
    for source, rows in files.items():
        texts, notebook = {row.id: row.text for row in rows}, Notebook()
        for row in rows:
            started = time.process_time()
            note = _embedded(embedder, row.text, row.author)
            check = detector.check(note, notebook.write(note, detector.neighbours))
            role = LOOKALIKES if row.role == "real" and LOOKALIKES in source else row.role
            target = texts[row.contradicts] if row.role == "planted" and row.contradicts is not None else None
            yield Outcome(source, role, row.kind or NO_KIND, row.text, target, check, time.process_time() - started)


def _embedded(embedder: Embedder, text: str, author: str = "") -> Note:
    return Note(text, embedder.embed(parts.to_embed(text)), author)
