"""The stand-in models that the frozen directories name in sayso.toml. Their answers must never change."""

import re
import zlib

import numpy as np

from sayso import Judgement, Stance

WIDTH = 64
SYNONYMS = {"automobile": "car", "crimson": "red"}  # So that a search can succeed by vectors alone.
NEGATIONS = {"not", "never"}


def _words(text):
    return [SYNONYMS.get(word, word) for word in re.findall(r"[a-z0-9]+|[^\x00-\x7f]", text.lower())]


class Embedder:
    name = "frozen-words"

    def embed(self, texts):
        rows = np.zeros((len(texts), WIDTH), np.float32)
        for row, text in zip(rows, texts, strict=True):
            for word in _words(text):
                row[zlib.crc32(word.encode()) % WIDTH] += 1
        return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-9)


class Classifier:
    name = "frozen-negation"

    def classify(self, prior, new):
        one, other = set(_words(prior)), set(_words(new))
        if one - NEGATIONS != other - NEGATIONS:
            return Judgement(Stance.NEUTRAL, 0.99)
        differ = bool(one & NEGATIONS) != bool(other & NEGATIONS)
        return Judgement(Stance.CONTRADICTS if differ else Stance.ENTAILS, 0.99)
