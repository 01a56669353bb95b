"""The screen: a tiny network that says how likely the judge is to find anything in a pair, at a thirtieth of its cost.

It runs no transformer. Each word is set beside its nearest in the other note, by the English embedder's table of words,
and two small layers read those matches along with the notes' vectors.
"""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

from sayso.detect.language import is_english
from sayso.detect.models.bert import Bert
from sayso.detect.models.graph import Floats
from sayso.detect.models.transformer import TEXT_TOKENS

LABELS = ("same", "compatible", "contradicts")  # In the order of the screen's outputs.
# Where this share of each note's tokens is in the other, the screen cannot tell another subject from another value.
NEARLY_THE_SAME = 0.65


class Side(NamedTuple):
    """One note, with a row for each token. The factors below bring every input to about one in size."""

    words: Floats
    matches: NDArray[np.int64]  # The place of the nearest token in the other note.
    traits: Floats


class Pair(NamedTuple):
    sides: tuple[Side, Side]
    vectors: Floats  # How the notes' vectors compare, dimension by dimension.
    overall: Floats  # Their cosine, and the notes' lengths.


class TunedScreen:
    def __init__(self, model: Bert, weights: Path) -> None:
        self._model = model
        self._weights = {name: each.astype(np.float32) for name, each in load_file(weights).items()}

    def suspicion(self, prior: str, new: str, prior_vector: Floats, new_vector: Floats) -> float:
        """1 for a pair that it cannot read: in another language, too long, or in nearly the same words."""
        ids = [list(self._model.tokens.encode(text).ids) for text in (prior, new)]
        if max(map(len, ids)) >= TEXT_TOKENS or not (is_english(prior) and is_english(new)):
            return 1.0
        if min(np.isin(one, other).mean() for one, other in (ids, ids[::-1])) >= NEARLY_THE_SAME:
            return 1.0
        prior_words, new_words = (self._model.words(each) - self._weights["centre"] for each in ids)
        odds = np.exp(self.logits(compared(prior_words, new_words, prior_vector, new_vector)), dtype=np.float64)
        return float(1 - odds[LABELS.index("compatible")] / odds.sum())

    def logits(self, pair: Pair) -> Floats:
        narrow = [_products(side.words, self._weights["narrow.weight"]) for side in pair.sides]
        pooled = []
        for side, own, other in zip(pair.sides, narrow, narrow[::-1], strict=True):
            state = np.pad(self._layer("word", np.hstack([side.traits, own, other[side.matches]])), ((1, 1), (0, 0)))
            state = self._layer("phrase", np.hstack([state[:-2], state[1:-1], state[2:]]))
            pooled += [state.mean(axis=0), state.max(axis=0)]
        state = self._layer("pair", np.hstack([*pooled, self._layer("vectors", pair.vectors), pair.overall]))
        return _products(state, self._weights["classifier.weight"]) + self._weights["classifier.bias"]

    def _layer(self, name: str, rows: Floats) -> Floats:
        return (_products(rows, self._weights[f"{name}.weight"]) + self._weights[f"{name}.bias"]).clip(0)


def compared(prior_words: Floats, new_words: Floats, prior_vector: Floats, new_vector: Floats) -> Pair:
    """The words are rows of the embedder's table, less its mean."""
    sizes = [np.linalg.norm(words, axis=1) for words in (prior_words, new_words)]
    prior, new = prior_words / sizes[0][:, None], new_words / sizes[1][:, None]
    cosines = _products(prior, new)

    def side(words: Floats, size: Floats, cosines: Floats, own_vector: Floats, other_vector: Floats) -> Side:
        matches, nearest, places = cosines.argmax(axis=1), cosines.max(axis=1), np.arange(len(words)) / len(words)
        traits = (
            nearest,
            nearest > 0.999,  # The very same word.
            8 * np.vecdot(words, own_vector),
            8 * np.vecdot(words, other_vector),
            size,
            places,
            np.abs(matches / cosines.shape[1] - places),
            np.diff(matches, prepend=-1) == 1,  # The word before matches too.
        )
        return Side(12 * words, matches, 2 * np.stack(traits, axis=1, dtype=np.float32))

    sides = (
        side(prior, sizes[0], cosines, prior_vector, new_vector),
        side(new, sizes[1], cosines.T, new_vector, prior_vector),
    )
    products = prior_vector * new_vector
    overall = [8 * (products.sum() - 0.6), math.log(len(prior)) - 3, math.log(len(new)) - 3]
    return Pair(
        sides, np.hstack([150 * products, 10 * np.abs(prior_vector - new_vector)]), np.array(overall, np.float32)
    )


def _products(rows: Floats, others: Floats) -> Floats:
    """Not by `@`, for which NumPy wakes threads that spin for longer than the work takes."""
    return np.asarray(np.vecdot(rows[..., None, :], others), np.float32)
