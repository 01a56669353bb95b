"""Models small enough to reason about, for tests of everything but the models."""

import re
import zlib

import numpy as np

from sayso import Judgement, Stance

NEGATIONS = {"not", "never"}


def words(text):
    return re.findall(r"\w+", text.lower())


class WordEmbedder:
    def __init__(self, name="words", width=256):
        self.name = name
        self.width = width

    def embed(self, texts):
        rows = np.zeros((len(texts), self.width), np.float32)
        for row, text in zip(rows, texts, strict=True):
            for word in words(text):
                row[zlib.crc32(word.encode()) % self.width] += 1
        return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-9)


class NegationClassifier:
    """The same words contradict if just one text has a negation, and otherwise entail."""

    name = "negation"

    def classify(self, prior, new):
        one, other = set(words(prior)), set(words(new))
        if one - NEGATIONS != other - NEGATIONS:
            return Judgement(Stance.NEUTRAL, 0.99)
        differ = bool(one & NEGATIONS) != bool(other & NEGATIONS)
        return Judgement(Stance.CONTRADICTS if differ else Stance.ENTAILS, 0.99)
