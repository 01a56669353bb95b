"""What is known about whether two sentences conflict, gathered in stages from the cheapest to the dearest."""

import math
from collections.abc import Callable, Iterator

from sayso.detect import counterclaims, passages
from sayso.detect.meanings import Meanings
from sayso.detect.models.nli import Inference
from sayso.detect.wording.claim import Claim

Ask = Callable[[str, str], Inference]

_UNRELATED_WORDS = 0.3  # The similarity of two words that have nothing to do with each other.
_ORDINARY_EXCESS = 10  # Words by which one note may go beyond another at no cost.
_SURE = 4.0  # Log odds of 98%. The model is often surer than that one way round by mistake, and seldom both ways.


def gather(one: Claim, other: Claim, ask: Ask, meanings: Meanings | None) -> Iterator[dict[str, float]]:
    """Each stage after the first calls the model. A caller that has heard enough stops iterating."""
    longer, shorter = (one, other) if len(one.content) >= len(other.content) else (other, one)
    clause = passages.closest_clause(longer, shorter)
    wording = {
        "overlap": _overlap(shorter, longer, meanings),
        "clause_overlap": _overlap(clause, shorter, meanings),
        # The more a note says besides, the likelier it is that the model is reacting to something beside the point.
        "excess": math.log(max(1.0, len(shorter.lacks(longer.content)) / _ORDINARY_EXCESS)),
        "denial": _denial(one, other) or _denial(other, one),
    }
    yield wording | ({"similarity": meanings.similarity(shorter.text, clause.text)} if meanings else {})

    direct = ask(longer.text, shorter.text)
    forward = _log_odds(direct.contradicts)
    yield {"forward": min(forward, _SURE)}

    backward = _log_odds(ask(shorter.text, longer.text).contradicts)
    yield {"stronger": max(forward, backward), "mutual": max(0.0, min(forward, backward) - _SURE)}

    implied = [ask(longer.text, counterclaims.opposite(shorter)).entails]
    if swapped := counterclaims.with_value_of(shorter, longer):
        implied.append(ask(longer.text, swapped).entails)
    if affirmed := counterclaims.affirmed_denial(longer, shorter):
        implied.append(max(ask(shorter.text, affirmed).entails, ask(affirmed, shorter.text).entails))
    # A note that implies the other as well as its rival has room for both.
    yield {"counter": max(0.0, _log_odds(max(implied) * (1 - direct.entails)))}


def model_objects(evidence: dict[str, float]) -> bool:
    """Whether the model itself saw a conflict. Without that, no amount of likeness makes one."""
    return evidence.get("stronger", 0) > 0 or evidence.get("counter", 0) > 0


def _log_odds(probability: float) -> float:
    """Clipped to where the model's scores still tell cases apart."""
    return min(7.0, max(-4.0, math.log((probability + 1e-9) / (1 - probability + 1e-9))))


def _overlap(claim: Claim, other: Claim, meanings: Meanings | None) -> float:
    """The share of the claim's words that the other has too, with part marks for a near word."""
    missing = other.lacks(claim.content)
    if not claim.content or not other.content:
        return 0.0
    if meanings and missing:
        nearest = meanings.similarities([word.text for word in missing], [word.text for word in other.content]).max(1)
        marks = sum(max(0.0, (near - _UNRELATED_WORDS) / (1 - _UNRELATED_WORDS)) for near in nearest.tolist())
    else:
        marks = sum(len(word.parts & other.keys) / (len(word.parts) + 1) for word in missing)
    return float(len(claim.content) - len(missing) + marks) / (len(claim.content) + 1)  # One word proves little.


def _denial(claim: Claim, other: Claim) -> float:
    """1 if the first thing that a negation in the claim denies is something that the other asserts."""
    denied = {word for denial in other.denials for word in denial}
    asserted = {key for word in other.content if word not in denied for key in (word.key, *word.parts)}
    return float(any(denial[0].key in asserted for denial in claim.denials))
