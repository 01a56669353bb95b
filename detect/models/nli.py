"""A natural-language-inference model, as it comes. `examiner.py` holds the questions that the detector puts to it."""

import json
import threading
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sayso.detect.models.deberta import WEIGHTS_FILE, Deberta
from sayso.detect.models.transformer import ONNX_FILES, Transformer, model_file
from sayso.detect.protocols import Judgement, Stance
from sayso.store.errors import Unavailable

MODEL_FILES = (*ONNX_FILES, WEIGHTS_FILE)
MAX_TOKENS = 256
_LABELS = {"entail": Stance.ENTAILS, "neutra": Stance.NEUTRAL, "contra": Stance.CONTRADICTS}


class Inference(NamedTuple):
    """Probabilities, in the order of `Stance`."""

    entails: float
    neutral: float
    contradicts: float


class NliModel:
    def __init__(self, name: str, folder: Path, threads: int = 1) -> None:
        self.name = name
        self.calls = 0
        self._lock = threading.Lock()
        self._columns = _columns(folder / "config.json")
        file = model_file(folder, MODEL_FILES)
        self._model = (
            Deberta(folder, max_tokens=MAX_TOKENS, threads=threads)
            if file.name == WEIGHTS_FILE
            else Transformer(folder, file, max_tokens=MAX_TOKENS, threads=threads)
        )

    def infer(self, premise: str, hypothesis: str) -> Inference:
        with self._lock:
            self.calls += 1
        logits = self._model.run([self._model.encode((premise, hypothesis))])[0][self._columns].astype(np.float64)
        odds = np.exp(logits - logits.max())
        return Inference(*(odds / odds.sum()).tolist())

    def length(self, premise: str, hypothesis: str) -> int:
        """The tokens that `infer` would read, which its time grows with."""
        return len(self._model.encode((premise, hypothesis)).ids)

    def knows(self, word: str) -> bool:
        """Whether the word is whole in the model's vocabulary."""
        return self._model.count_tokens(word) == 1

    def classify(self, prior: str, new: str) -> Judgement:
        confidence, stance = max(zip(self.infer(new, prior), Stance, strict=True))
        return Judgement(stance, confidence)


def _columns(config: Path) -> list[int]:
    """Where each stance is in the model's output. The order differs between models."""
    try:
        labels = json.loads(config.read_bytes())["id2label"]
        stances = [_LABELS[labels[str(index)].lower()[:6]] for index in range(len(labels))]
        return [stances.index(stance) for stance in Stance]
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise Unavailable(
            f"{config} must exist, with an id2label that names entailment, neutral and contradiction. "
            "Set contradiction.model to the folder of an NLI model."
        ) from error
