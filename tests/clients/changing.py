"""A stand-in that tells an update from a clash, for the tests of every door."""

from sayso import Judgement, Stance
from tests.support.standins import NegationClassifier, words

SETTINGS = {
    "embedding.model": "tests.support.standins:WordEmbedder",
    "contradiction.classifier": "tests.clients.changing:ValueClassifier",
}
FLAGS = [each for name, value in SETTINGS.items() for each in ("--set", f"{name}={value}")]


class ValueClassifier(NegationClassifier):
    """Texts that differ in one word contradict. It is an update if the later says "now"."""

    name = "values"

    def classify(self, prior, new):
        one, other = (set(words(text)) - {"now"} for text in (prior, new))
        if len(one - other) == len(other - one) == 1:
            return Judgement(Stance.CONTRADICTS, 0.99, update="now" in words(new))
        return super().classify(prior, new)
