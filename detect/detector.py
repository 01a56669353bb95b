"""Checking one cell against its neighbours.

Similarity and the texts' wording only choose which pairs the classifier sees. Every finding is the classifier's.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from sayso.detect.plugins import judge
from sayso.detect.protocols import Classifier, Embedder, Stance
from sayso.detect.settings import ContradictionSettings

MAX_NAME_BYTES = 64


@dataclass(frozen=True, slots=True)
class Neighbour:
    id: bytes
    text: str
    similarity: float
    earlier: bool  # Written before the cell that is being checked.


@dataclass(frozen=True, slots=True)
class Finding:
    """A contradiction at or above the threshold, or an agreement firm enough to earn a reward."""

    neighbour: Neighbour
    stance: Stance
    confidence: float
    negated: Literal["new", "prior"] | None = None  # The side that denies the other; new is the later cell.


@dataclass(frozen=True, slots=True)
class Check:
    findings: tuple[Finding, ...]
    considered: int  # Pairs that went to the classifier.
    unreadable: bool = False  # The classifier cannot judge this text, so the cell is unchecked.


class Detector:
    """Keeps no state between checks, so several threads may share one."""

    def __init__(self, settings: ContradictionSettings, classifier: Classifier, embedder: Embedder) -> None:
        self.name: str = classifier.name.encode(errors="replace")[:MAX_NAME_BYTES].decode(errors="ignore")
        self.neighbours: int = settings.neighbours
        self._settings = settings
        self._classifier = classifier
        self._embedder = embedder

    def check(self, text: str, neighbours: Sequence[Neighbour]) -> Check:
        """Judge `text` against its nearest cells. An exception from the classifier propagates."""
        needed = {Stance.CONTRADICTS: self._settings.threshold, Stance.ENTAILS: self._settings.entailment_threshold}
        candidates = [other for other in neighbours if other.similarity >= self._settings.min_similarity]
        findings = []
        for other in candidates:
            prior, new = (other.text, text) if other.earlier else (text, other.text)
            judgement = judge(self._classifier, prior, new)
            if judgement.stance in needed and judgement.confidence >= needed[judgement.stance]:
                findings.append(Finding(other, judgement.stance, judgement.confidence))
        return Check(tuple(findings), len(candidates))
