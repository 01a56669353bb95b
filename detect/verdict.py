"""The outcome for one pair of cells, before any threshold."""

from dataclasses import dataclass
from typing import Literal

from sayso.detect.protocols import Stance
from sayso.detect.wording.claim import Claim

Side = Literal["new", "prior"]


@dataclass(frozen=True, slots=True)
class Verdict:
    stance: Stance
    confidence: float
    negated: Side | None = None
    asked: bool = False  # Whether the pair went to the classifier.


NO_VERDICT = Verdict(Stance.NEUTRAL, 0.0)


def negated_side(prior: Claim, new: Claim) -> Side | None:
    """The side that denies what the other says, if just one does."""
    by_prior, by_new = _denies(prior, new), _denies(new, prior)
    if by_prior == by_new:
        return None
    return "prior" if by_prior else "new"


def _denies(claim: Claim, other: Claim) -> bool:
    return claim.negative or any(len(other.lacks(denial)) < len(denial) for denial in claim.denials)
