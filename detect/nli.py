"""A natural-language-inference model, as it comes."""

import json
from pathlib import Path

import numpy as np

from sayso.detect.protocols import Judgement, Stance
from sayso.detect.transformer import Transformer, graph_file
from sayso.store.errors import Unavailable

MAX_TOKENS = 256
_LABELS = {"entail": Stance.ENTAILS, "neutra": Stance.NEUTRAL, "contra": Stance.CONTRADICTS}


class NliModel:
    def __init__(self, name: str, folder: Path, threads: int = 1) -> None:
        self.name = name
        self._stances = _stances(folder / "config.json")
        self._model = Transformer(folder, graph_file(folder), max_tokens=MAX_TOKENS, threads=threads)

    def classify(self, prior: str, new: str) -> Judgement:
        logits = self._model.run([self._model.encode((new, prior))])[0]
        odds = np.exp(logits - logits.max())
        return Judgement(self._stances[int(odds.argmax())], float(odds.max() / odds.sum()))


def _stances(config: Path) -> list[Stance]:
    """The order of the labels differs between models."""
    try:
        labels = json.loads(config.read_bytes())["id2label"]
        stances = [_LABELS[labels[str(index)].lower()[:6]] for index in range(len(labels))]
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        stances = []
    if sorted(stances) != sorted(Stance):
        raise Unavailable(
            f"{config} must exist, with an id2label that names entailment, neutral and contradiction. "
            "Set contradiction.model to the folder of an NLI model."
        )
    return stances
