"""The control: a classifier with no opinion."""

from sayso.detect.protocols import Judgement, Stance


class NeutralClassifier:
    name = "neutral"

    def classify(self, prior: str, new: str) -> Judgement:
        return Judgement(Stance.NEUTRAL, 1.0)
