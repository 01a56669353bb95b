"""The `nli` classifier: the judge or a user's own three-way model for English, and another for other languages."""

import json
from pathlib import Path
from typing import Protocol

import numpy as np

from sayso.detect.explain import speaks_of_its_author
from sayso.detect.language import ByLanguage
from sayso.detect.models.deberta import Deberta
from sayso.detect.models.transformer import MODEL_FILES, PAIR_TOKENS, WEIGHTS_FILE, Transformer, model_file
from sayso.detect.protocols import AuthorAware, Judgement, PairRefused, Stance
from sayso.detect.quantities import in_one_spelling
from sayso.store.errors import Unavailable

_LABELS = {"entail": Stance.ENTAILS, "neutra": Stance.NEUTRAL, "contra": Stance.CONTRADICTS}


class PairModel(Protocol):
    def read(self, prior: str, new: str, two_authors: bool) -> Judgement: ...


class NliClassifier(ByLanguage[PairModel], AuthorAware):
    def classify(self, prior: str, new: str, two_authors: bool = False) -> Judgement:
        model = self.model_for(prior, new)
        if model is None:
            raise PairRefused("This node has no model for any language but English.")
        prior, new = in_one_spelling(prior, new) if model is self.english else (prior, new)
        if prior == new and not (two_authors and speaks_of_its_author(new)):
            return Judgement(Stance.ENTAILS, 1.0)
        return model.read(prior, new, two_authors)


class ThreeWay:
    """A natural-language-inference model with no adapter, which answers entails, neutral or contradicts."""

    def __init__(self, folder: Path, threads: int = 1) -> None:
        self._columns = _columns(folder / "config.json")
        published = model_file(folder, MODEL_FILES).name == WEIGHTS_FILE
        self._model = Deberta(folder, threads) if published else Transformer(folder, threads, PAIR_TOKENS)

    def read(self, prior: str, new: str, two_authors: bool) -> Judgement:
        logits = self._model.logits(new, prior)[self._columns].astype(np.float64)
        odds = np.exp(logits - logits.max())
        confidence, stance = max(zip((odds / odds.sum()).tolist(), Stance, strict=True))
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
