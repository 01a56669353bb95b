"""Checking one cell against its neighbours.

Similarity and wording only choose which pairs the classifier sees: every finding is the classifier's. A verdict
depends on the two texts and on which is the earlier, never on the other neighbours, so all nodes reach the same one.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from sayso.detect import combiner, proposing
from sayso.detect.examiner import Examiner
from sayso.detect.inquiry.support import Support
from sayso.detect.loading import thresholds_validated
from sayso.detect.meanings import Meanings
from sayso.detect.models.nli import NliModel
from sayso.detect.plugins import judge
from sayso.detect.protocols import Classifier, Embedder, PairRefused, Stance
from sayso.detect.settings import ContradictionSettings
from sayso.detect.verdict import Side, Verdict, negated_side
from sayso.detect.wording.claim import read
from sayso.detect.wording.language import is_english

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
    negated: Side | None = None  # The side that denies the other; new is the later cell.


@dataclass(frozen=True, slots=True)
class Check:
    findings: tuple[Finding, ...]
    considered: int  # Pairs that went to the classifier.
    unreadable: bool = False  # The classifier cannot judge this text, or one of its pairs. Any findings stand.


class Detector:
    """Several threads may share one."""

    def __init__(self, settings: ContradictionSettings, classifier: Classifier, embedder: Embedder) -> None:
        self.name: str = classifier.name.encode(errors="replace")[:MAX_NAME_BYTES].decode(errors="ignore")
        self.neighbours: int = settings.neighbours
        self._settings = settings
        self._classifier = classifier
        self._needed = {Stance.CONTRADICTS: settings.threshold, Stance.ENTAILS: settings.entailment_threshold}
        # The vetoes and the combiner make up for the faults of NLI models. Any other classifier is taken at its word.
        self.examiner: Examiner | None = None
        if isinstance(classifier, NliModel):
            meanings = Meanings(embedder) if thresholds_validated(embedder) else None
            fitted = combiner.fitted(with_meanings=meanings is not None)
            self.examiner = Examiner(classifier, meanings, fitted, settings.threshold)

    def check(self, text: str, neighbours: Sequence[Neighbour]) -> Check:
        """Judge `text` against its nearest cells. Any exception from the classifier but a refused pair propagates."""
        if not self.can_read(text):
            return Check((), 0, unreadable=True)
        findings = []
        considered = 0
        refused = False
        for other in neighbours:
            prior, new = (other.text, text) if other.earlier else (text, other.text)
            if not self.proposes(prior, new, other.similarity) or not self.can_read(other.text):
                continue
            try:
                verdict = self._judge(prior, new, other.similarity)
            except PairRefused:
                refused = True
                continue
            considered += verdict.asked
            if verdict.stance in self._needed and verdict.confidence >= self._needed[verdict.stance]:
                findings.append(Finding(other, verdict.stance, verdict.confidence, verdict.negated))
        return Check(tuple(findings), considered, unreadable=refused)

    def contradicts(self, prior: str, new: str, similarity: float) -> float:
        """The confidence that `new` contradicts `prior`, or 0 if it is under the threshold."""
        findings = self.check(new, [Neighbour(b"", prior, similarity, earlier=True)]).findings
        return next((finding.confidence for finding in findings if finding.stance is Stance.CONTRADICTS), 0.0)

    def supports(self, note: str, claim: str, similarity: float) -> float:
        """The confidence that `note` says all that `claim` does, or 0 if it does not."""
        needed = self._settings.entailment_threshold
        if self.examiner is not None:
            if note.split() == claim.split() != []:  # True in any language, and at any length.
                return 1.0
            support = Support(self.examiner.model, self.examiner.meanings, needed)
            return support.confidence(note, claim, similarity) if self.can_read(note) and self.can_read(claim) else 0.0
        if not self.proposes(claim, note, similarity):
            return 0.0
        try:
            judgement = judge(self._classifier, claim, note)
        except PairRefused:
            return 0.0
        return judgement.confidence if judgement.stance is Stance.ENTAILS and judgement.confidence >= needed else 0.0

    def can_read(self, text: str) -> bool:
        if self.examiner is None or not self._settings.english_only:
            return True
        return is_english(text, self.examiner.model.knows)

    def proposes(self, prior: str, new: str, similarity: float) -> bool:
        return similarity >= self._settings.min_similarity or proposing.share_a_subject(prior, new)

    def _judge(self, prior: str, new: str, similarity: float) -> Verdict:
        restated = similarity > self._settings.max_similarity and proposing.restates(prior, new)
        if self.examiner is not None:
            return self.examiner.judge(prior, new, restated=restated)
        judgement = judge(self._classifier, prior, new)
        if judgement.stance is not Stance.CONTRADICTS:
            return Verdict(judgement.stance, judgement.confidence, asked=True)
        if restated:
            return Verdict(Stance.NEUTRAL, 0.0, asked=True)
        return Verdict(judgement.stance, judgement.confidence, negated_side(read(prior), read(new)), asked=True)
