"""The `nli` classifier as the detector uses it: which questions go to the model, and what its answers amount to.

The wording of two notes can stop a finding. Only the model's answers can make one.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from sayso.detect import agreement, combiner, counterclaims, evidence, passages
from sayso.detect.meanings import Meanings
from sayso.detect.models.nli import Inference, NliModel
from sayso.detect.protocols import Stance
from sayso.detect.verdict import NO_VERDICT, Verdict, negated_side
from sayso.detect.vetoes import Veto, veto
from sayso.detect.wording.claim import Claim, read
from sayso.detect.wording.words import Kind, symbols

_SYNONYMS = 0.6  # Two subjects less alike than this are not worth asking about.
_SYNONYM_ENTAILMENT = 0.9
MAX_TOKENS = 768  # Put to the model for one pair of cells: some 15 ordinary questions, or 3 of the longest.


class _Spent(Exception):
    pass


class _Questions:
    """The model's answers about one pair of cells, within a budget that is the same on every node."""

    def __init__(self, model: NliModel) -> None:
        self.answers: dict[tuple[str, str], Inference] = {}
        self._model = model
        self._left = MAX_TOKENS

    def __call__(self, premise: str, hypothesis: str) -> Inference:
        if (premise, hypothesis) not in self.answers:
            self._left -= self._model.length(premise, hypothesis)
            if self._left < 0:
                raise _Spent
            self.answers[premise, hypothesis] = self._model.infer(premise, hypothesis)
        return self.answers[premise, hypothesis]


@dataclass(frozen=True)
class Examiner:
    model: NliModel
    meanings: Meanings | None
    combiner: combiner.Combiner
    threshold: float

    def judge(self, prior: str, new: str, *, restated: bool) -> Verdict:
        ask = _Questions(self.model)
        aligned = passages.align(prior, new)
        pairs = []
        verdict = NO_VERDICT
        with suppress(_Spent):  # The likeliest sentences come first, and what was found in them stands.
            for one, other in self.comparable(aligned, ask):
                pairs.append((one, other))
                stages = evidence.gather(one, other, ask, self.meanings)
                confidence = 0.0 if restated else self.combiner.confidence(stages, self.threshold)
                if confidence > verdict.confidence:
                    verdict = Verdict(Stance.CONTRADICTS, confidence, negated_side(one, other))
            whole = [len(one.content) for one, _ in pairs] == [len(one.content) for one, _ in aligned.pairs]
            if verdict.confidence < 0.5 and whole and aligned.in_step and symbols(prior) == symbols(new):
                # With no pair left, the cells hold the same sentences in the same order. The model still has the say.
                pairs = pairs or [(read(prior[: agreement.MAX_CHARACTERS // 2]),) * 2]
                if all(agreement.may_confirm(*pair) for pair in pairs):
                    entailment = min(ask(other.text, one.text).entails for one, other in pairs)
                    verdict = Verdict(Stance.ENTAILS, entailment) if entailment > 0.5 else verdict
        return Verdict(verdict.stance, verdict.confidence, verdict.negated, asked=bool(ask.answers))

    def comparable(self, aligned: passages.Passages, ask: evidence.Ask) -> Iterator[tuple[Claim, Claim]]:
        """The pairs of sentences that no veto rules out, with equal amounts and equal subjects spelled alike."""
        if aligned.openings and _in_parallel(*aligned.openings):
            return
        for prior, new in aligned.pairs:
            new = counterclaims.with_units_of(counterclaims.with_names_of(new, prior), prior)
            prior = counterclaims.with_units_of(prior, new)
            reason = veto(prior, new)
            if reason is Veto.OTHER_SUBJECT:  # A later clause may have the right subject.
                one, other = passages.closest_clause(prior, new), passages.closest_clause(new, prior)
                if one.subject and other.subject and veto(one, other) is None:
                    prior, new, reason = one, other, None
            if reason is Veto.OTHER_SUBJECT and (renamed := self._with_subject_of(new, prior, ask)):
                new, reason = renamed, veto(prior, renamed)
            if reason is None:
                yield prior, new

    def _with_subject_of(self, claim: Claim, other: Claim, ask: evidence.Ask) -> Claim | None:
        """The claim under the other's subject, if the model finds that the swap changes nothing."""
        ours, theirs = other.lacks(claim.subject), claim.lacks(other.subject)
        if not (self.meanings and ours and theirs):
            return None
        if any(word.kind is not Kind.PLAIN for word in ours + theirs):
            return None
        if self.meanings.similarity(*(" ".join(word.text for word in side) for side in (ours, theirs))) < _SYNONYMS:
            return None
        renamed = counterclaims.replace(claim, claim.subject, counterclaims.spelling(other, other.subject))
        both_ways = ((claim.text, renamed), (renamed, claim.text))
        return read(renamed) if all(ask(*pair).entails >= _SYNONYM_ENTAILMENT for pair in both_ways) else None


def _in_parallel(one: Claim, other: Claim) -> bool:
    """Whether two cells open alike but on different subjects or scopes, which then govern all that follows."""
    alike = len(one.keys & other.keys) * 3 >= min(len(one.keys), len(other.keys)) > 0
    return alike and veto(one, other) in (Veto.OTHER_SUBJECT, Veto.OTHER_SCOPE)
