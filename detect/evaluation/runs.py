"""Driving a detector over labelled files, as a node would drive it."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from sayso.detect.detector import Check, Detector, Finding, Neighbour, Note
from sayso.detect.evaluation import labelled
from sayso.detect.model_set import embed_notes
from sayso.detect.notebook import Notebook
from sayso.detect.protocols import Embedder, Stance

LOOKALIKES = "lookalike"  # A store with this in its name is counted apart from the real notes.
NO_KIND = "unspecified"


@dataclass(frozen=True)
class CheckedWrite:
    source: str
    role: str  # A pair's label, a note's role, or "lookalike".
    kind: str
    text: str
    target: str | None  # The text that this one is labelled against.
    check: Check
    cpu_s: float

    def findings(self, stance: Stance) -> list[Finding]:
        """Those that count: for a planted note, only the ones against the right note."""
        found = self.check.findings
        return [each for each in found if each.stance is stance and self.target in (None, each.neighbour.note.text)]


def run_pairs(
    files: Mapping[str, Sequence[labelled.Pair]], detector: Detector, embedder: Embedder
) -> Iterator[CheckedWrite]:
    for source, pairs in files.items():
        for pair in pairs:
            started = time.process_time()
            prior, new = _embedded(embedder, pair.prior), _embedded(embedder, pair.new, "another" * pair.two_authors)
            check = detector.check(new, [Neighbour(b"", prior, earlier=True)])
            cpu_s = time.process_time() - started
            yield CheckedWrite(source, pair.label, pair.kind or NO_KIND, pair.new, pair.prior, check, cpu_s)


def run_stores(
    files: Mapping[str, Sequence[labelled.StoreRow]], detector: Detector, embedder: Embedder
) -> Iterator[CheckedWrite]:
    for source, rows in files.items():
        texts, notebook = {row.id: row.text for row in rows}, Notebook()
        for row in rows:
            started = time.process_time()
            note = _embedded(embedder, row.text, row.author)
            check = detector.check(note, notebook.write(note, detector.neighbours))
            role = LOOKALIKES if row.role == "real" and LOOKALIKES in source else row.role
            target = texts[row.contradicts] if row.role == "planted" and row.contradicts is not None else None
            yield CheckedWrite(
                source, role, row.kind or NO_KIND, row.text, target, check, time.process_time() - started
            )


def _embedded(embedder: Embedder, text: str, author: str = "") -> Note:
    return Note(text, embed_notes(embedder, [text], None)[0], author)
