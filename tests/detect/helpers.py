import json
from pathlib import Path

from sayso.detect.detector import Neighbour
from sayso.detect.models.nli import MAX_TOKENS, Inference, NliModel
from sayso.detect.protocols import Judgement, Stance

# Model-written and model-labelled. The combiner is not fitted to these.
REGRESSION = [json.loads(line) for line in (Path(__file__).parent / "regression.jsonl").read_bytes().splitlines()]


def check(detector, embedder, prior, new, *, from_prior=False):
    one, other = embedder.embed([prior, new])
    text, neighbour = (prior, new) if from_prior else (new, prior)
    return detector.check(text, [Neighbour(b"id", neighbour, float(one @ other), earlier=not from_prior)])


def stances(result):
    return [finding.stance for finding in result.findings]


class Always:
    name = "always"

    def __init__(self, stance=Stance.CONTRADICTS, confidence=0.99):
        self.answer = Judgement(stance, confidence)
        self.asked = []

    def classify(self, prior, new):
        self.asked.append((prior, new))
        return self.answer


class FixedNli(NliModel):
    """The built-in classifier, with a model that has one answer to everything."""

    def __init__(self, entails=0.0, neutral=0.0, contradicts=0.0):
        self.name, self.calls = "fixed", 0
        self._answer = Inference(entails, neutral, contradicts)

    def infer(self, premise, hypothesis):
        self.calls += 1
        return self._answer

    def length(self, premise, hypothesis):
        return min(MAX_TOKENS, len(premise + hypothesis) // 4 + 3)

    def knows(self, word):
        return True
