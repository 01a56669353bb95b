"""The built-in classifier: an NLI model under an adapter, which answers same, compatible, clash or update."""

from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from sayso.detect.models.deberta import Deberta
from sayso.detect.protocols import Judgement, Stance

FAINT = 0.1  # Under this, a contradiction or an agreement is not worth telling from neither.


class Judge:
    def __init__(self, folder: Path, adapter: Path, threads: int = 1) -> None:
        weights = {name: weight.astype(np.float32) for name, weight in load_file(adapter).items()}
        self._model = Deberta(folder, threads, weights)

    def read(self, prior: str, new: str, two_authors: bool) -> Judgement:
        odds = np.exp(self._model.logits(*question(prior, new, two_authors)).astype(np.float64))
        same, _, clash, update = (odds / odds.sum()).tolist()
        if max(same, clash + update) < FAINT:
            return Judgement(Stance.NEUTRAL, 1 - same - clash - update)
        if same > clash + update:
            return Judgement(Stance.ENTAILS, same)
        return Judgement(Stance.CONTRADICTS, min(1.0, clash + update), update=update > clash)


def question(prior: str, new: str, two_authors: bool) -> tuple[str, str]:
    """As a premise and a hypothesis. The judge has learnt that after this label, "I" is someone else."""
    return f"Colleague: {new}" if two_authors else new, prior
