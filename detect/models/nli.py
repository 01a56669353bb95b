"""What runs on a natural-language-inference model: the `nli` classifier, and the reader.

The classifier is the built-in judge or a user's own three-way model. The judge and the reader are two adapters on one
base model. English has one base model, and the other languages share another.
"""

import json
import math
from pathlib import Path
from typing import Protocol

import numpy as np

from sayso.detect.explain import speaks_of_its_author
from sayso.detect.language import ByLanguage
from sayso.detect.models import deberta
from sayso.detect.models.transformer import MODEL_FILES, PAIR_TOKENS, WEIGHTS_FILE, Transformer, model_file
from sayso.detect.protocols import AuthorAware, Judgement, PairRefused, Stance
from sayso.detect.quantities import in_one_spelling
from sayso.store.errors import Unavailable

_LABELS = {"entail": Stance.ENTAILS, "neutra": Stance.NEUTRAL, "contra": Stance.CONTRADICTS}

MIN_ODDS_TO_SWAP = 0.05  # Under these odds of a contradiction, the other order could hardly reach the threshold.
MAX_ODDS_TO_SWAP = 100  # Over these, the other order never took a pair under the threshold in training/tuning.
FAINT = 0.1  # Under this, a contradiction or an agreement is reported as neutral.

READER_LABELS = ("answers", "no", "changes")  # In the order of the reader's outputs.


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

    def __init__(self, folder: Path, threads: int) -> None:
        self._columns = _columns(folder / "config.json")
        published = model_file(folder, MODEL_FILES).name == WEIGHTS_FILE
        self._model = deberta.Deberta(folder, threads) if published else Transformer(folder, threads, PAIR_TOKENS)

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


class Judge:
    """The built-in classifier, which answers same, compatible, clash or update."""

    def __init__(self, folder: Path, adapter: Path, threads: int) -> None:
        self._logits = deberta.adapted(folder, adapter, threads)

    def read(self, prior: str, new: str, two_authors: bool) -> Judgement:
        same, compatible, clash, update = self._odds(prior, new, two_authors)
        against = (clash + update) / (same + compatible)
        if MIN_ODDS_TO_SWAP < against < MAX_ODDS_TO_SWAP:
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


class TunedReader:
    """Says whether a note answers a question, and whether a later one changes that answer."""

    def __init__(self, folder: Path, adapter: Path, threads: int) -> None:
        self._logits = deberta.adapted(folder, adapter, threads)

    def answers(self, question: str, note: str) -> float:
        return self._against_no("answers", note, question)

    def changes(self, question: str, prior: str, new: str) -> float:
        return self._against_no("changes", *about_a_change(question, prior, new))

    def _against_no(self, label: str, premise: str, hypothesis: str) -> float:
        logits = self._logits(premise, hypothesis)
        return 1 / (1 + math.exp(logits[READER_LABELS.index("no")] - logits[READER_LABELS.index(label)]))


def about_a_change(question: str, prior: str, new: str) -> tuple[str, str]:
    """The premise and the hypothesis that ask whether `new` changes the answer that `prior` gave."""
    return f"Earlier: {prior} Later: {new}", f"Changed: {question}"
