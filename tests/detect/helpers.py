import json
from pathlib import Path

from sayso.detect import parts
from sayso.detect.detector import Neighbour, Note
from sayso.detect.protocols import Judgement, Stance

# Model-written and model-labelled. The judge is not trained on these.
REGRESSION = [json.loads(line) for line in (Path(__file__).parent / "regression.jsonl").read_bytes().splitlines()]


def note(embedder, text, author=""):
    return Note(text, embedder.embed(parts.to_embed(text)), author)


def check(detector, embedder, prior, new, *, from_prior=False, two_authors=False):
    one, other = note(embedder, prior), note(embedder, new, "another" * two_authors)
    checked, neighbour = (one, other) if from_prior else (other, one)
    return detector.check(checked, [Neighbour(b"id", neighbour, earlier=not from_prior)])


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
