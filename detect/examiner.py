"""The `nli` classifier as the detector uses it: which questions go to the model, and what its answers amount to.

The wording of two notes can stop a finding. Only the model's answers can make one.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from sayso.detect import combiner, counterclaims, evidence, passages
from sayso.detect.claim import Claim, read
from sayso.detect.meanings import Meanings
from sayso.detect.nli import NliModel
from sayso.detect.protocols import Stance
from sayso.detect.verdict import NO_VERDICT, Verdict, negated_side
from sayso.detect.vetoes import Veto, veto
from sayso.detect.words import Kind

_SYNONYMS = 0.6  # Two subjects less alike than this are not worth asking about.
_SYNONYM_ENTAILMENT = 0.9
_AGREEMENT_OVERLAP = 0.5  # A note that repeats fewer of another's words than this is not taken to confirm it.
_AGREEMENT_CHARACTERS = 1000  # The model would not read to the end of a longer pair.


@dataclass(frozen=True)
class Examiner:
    model: NliModel
    meanings: Meanings | None
    combiner: combiner.Combiner
    threshold: float

    def judge(self, prior: str, new: str, *, restated: bool) -> Verdict:
        ask = cache(self.model.infer)
        aligned = passages.align(prior, new)
        pairs = list(self.comparable(aligned, ask))
        verdict = NO_VERDICT
        for one, other in () if restated else pairs:
            confidence = self.combiner.confidence(evidence.gather(one, other, ask, self.meanings), self.threshold)
            if confidence > verdict.confidence:
                verdict = Verdict(Stance.CONTRADICTS, confidence, negated_side(one, other))
        whole = [len(one.content) for one, _ in pairs] == [len(one.content) for one, _ in aligned.pairs]
        if verdict.confidence < 0.5 and whole and not aligned.unmatched:
            # With no pair left, the new cell repeats every sentence of the prior one. The model still has the say.
            agreement = _agreement(pairs or [(read(prior[: _AGREEMENT_CHARACTERS // 2]),) * 2], ask)
            if agreement > 0.5:
                verdict = Verdict(Stance.ENTAILS, agreement)
        return Verdict(verdict.stance, verdict.confidence, verdict.negated, asked=ask.cache_info().misses > 0)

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


def _agreement(pairs: list[tuple[Claim, Claim]], ask: evidence.Ask) -> float:
    """How surely each new sentence entails its prior one. It must repeat every identifier and amount."""
    for prior, new in pairs:
        missing = new.lacks(prior.content)
        if len(missing) > (1 - _AGREEMENT_OVERLAP) * len(prior.content):
            return 0.0
        if len(prior.text) + len(new.text) > _AGREEMENT_CHARACTERS:
            return 0.0
        if new.has(["except", "unless"]) and not prior.has(["except", "unless"]):  # The model overlooks an exception.
            return 0.0
        if any(word.kind in (Kind.IDENTIFIER, Kind.QUANTITY) for word in missing):
            return 0.0
    return min(ask(new.text, prior.text).entails for prior, new in pairs)
