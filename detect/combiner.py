"""Weighs the evidence into one confidence. `scripts/fit_detector.py` fits the coefficients in `combiner.json`."""

import math
from collections.abc import Iterable, Mapping
from importlib.resources import files

import msgspec

from sayso.detect.evidence import model_objects

SETTLED = 0.98  # A pair that scores this, with nothing more in its favour, needs no more questions.


class Combiner(msgspec.Struct, frozen=True):
    """A logistic regression."""

    intercept: float
    weights: dict[str, float]
    typical: dict[str, float]  # The mean of each piece of evidence over true contradictions.

    def confidence(self, stages: Iterable[Mapping[str, float]], threshold: float) -> float:
        """Stop early, to spare the model, once the pair is settled or has little hope of reaching the threshold.

        Its hope is its score if every answer still to come were that of a typical contradiction.
        """
        known: dict[str, float] = {}
        hope = 0.0
        for stage in stages:
            known |= stage
            hope = self.score(self.typical | known)
            if hope < threshold:
                return 0.0
            so_far = self.score(dict.fromkeys(self.weights, 0.0) | known)
            if model_objects(known) and so_far >= max(SETTLED, threshold):
                return so_far
        return hope if model_objects(known) else 0.0

    def score(self, evidence: Mapping[str, float]) -> float:
        total = self.intercept + sum(weight * evidence[name] for name, weight in self.weights.items())
        return 1 / (1 + math.exp(-total))


def fitted(*, with_meanings: bool) -> Combiner:
    """Another embedder's similarities are on another scale, so a second fit does without them."""
    fits = msgspec.json.decode((files("sayso.detect") / "combiner.json").read_bytes(), type=dict[str, Combiner])
    return fits["with_meanings" if with_meanings else "words_only"]
