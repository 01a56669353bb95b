"""The built-in classifier: an NLI model under an adapter, which answers same, compatible, clash or update."""

import math
from pathlib import Path

from sayso.detect.models import deberta
from sayso.detect.protocols import Judgement, Stance

MIN_ODDS_TO_SWAP = 0.05  # Under these odds of a contradiction, the other order could hardly reach the threshold.
FAINT = 0.1  # Under this, a contradiction or an agreement is reported as neutral.


class Judge:
    def __init__(self, folder: Path, adapter: Path, threads: int = 1) -> None:
        self._logits = deberta.adapted(folder, adapter, threads)

    def read(self, prior: str, new: str, two_authors: bool) -> Judgement:
        same, compatible, clash, update = self._odds(prior, new, two_authors)
        against = (clash + update) / (same + compatible)
        if against > MIN_ODDS_TO_SWAP:
            # A real contradiction shows in either order, and a misreading seldom does. Only its kind needs the order.
            swapped = self._odds(new, prior, two_authors)
            against = math.sqrt(against * sum(swapped[2:]) / sum(swapped[:2]))
        contradicts = against / (1 + against)
        agrees = (1 - contradicts) * same / (same + compatible)
        if max(agrees, contradicts) < FAINT:
            return Judgement(Stance.NEUTRAL, 1 - agrees - contradicts)
        if agrees > contradicts:
            return Judgement(Stance.ENTAILS, agrees)
        return Judgement(Stance.CONTRADICTS, contradicts, update=update > clash)

    def _odds(self, prior: str, new: str, two_authors: bool) -> list[float]:
        return [math.exp(logit) for logit in self._logits(*question(prior, new, two_authors)).tolist()]


def question(prior: str, new: str, two_authors: bool) -> tuple[str, str]:
    """The premise and the hypothesis. The judge has learnt that after this label, "I" is someone else."""
    return f"Colleague: {new}" if two_authors else new, prior
