"""Users' own classifiers and embedders, named as `module:factory`. What they return is checked at this door."""

import importlib
import re
from collections.abc import Sequence
from numbers import Real
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from sayso.detect.models.languages import ByLanguage
from sayso.detect.protocols import Classifier, Embedder, Judgement, Stance
from sayso.store.errors import Unavailable


def names_a_factory(value: str) -> bool:
    return re.fullmatch(r"[^\W\d][\w.]*:[^\W\d]\w*", value) is not None


def build_classifier(reference: str) -> Classifier:
    built = _call(reference, "contradiction.classifier")
    if not isinstance(built, Classifier) or not _is_name(built.name):
        raise Unavailable(f"{reference} must return an object with a `name` string and `classify(prior, new)`.")
    return built


def build_embedder(reference: str) -> Embedder:
    built = _call(reference, "embedding.model")
    if not isinstance(built, Embedder) or not _is_name(built.name):
        raise Unavailable(f"{reference} must return an object with a `name` string and `embed(texts)`.")
    return _CheckedEmbedder(built)


@runtime_checkable
class _BuiltIn(Protocol):
    """What sayso's own classifiers can be told, beyond the two texts."""

    def classify_by_authors(self, prior: str, new: str, two_authors: bool) -> Judgement: ...


def can_read(model: Classifier | Embedder, text: str) -> bool:
    """False only where a built-in model lacks its counterpart for the text's language."""
    return not isinstance(model, ByLanguage) or model.can_read(text)


def judge(classifier: Classifier, prior: str, new: str, two_authors: bool = False) -> Judgement:
    """Ask any classifier, and refuse an answer that is outside the protocol."""
    answer: object
    if isinstance(classifier, _BuiltIn):
        answer = classifier.classify_by_authors(prior, new, two_authors)
    else:
        answer = classifier.classify(prior, new)
    if isinstance(answer, Judgement) and answer.stance in list(Stance):
        confidence: object = answer.confidence
        if isinstance(confidence, Real) and 0 <= float(confidence) <= 1:
            return Judgement(Stance(answer.stance), float(confidence), bool(answer.update))
    raise Unavailable(
        f"The classifier {classifier.name} returned {answer!r:.100}. "
        "It must return a Judgement with a Stance and a confidence from 0 to 1."
    )


class _CheckedEmbedder:
    def __init__(self, inner: Embedder) -> None:
        self.name = inner.name
        self._inner = inner

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        vectors = np.asarray(self._inner.embed(texts), dtype=np.float32)
        if vectors.ndim != 2 or len(vectors) != len(texts) or not vectors.shape[1] or not np.isfinite(vectors).all():
            raise Unavailable(
                f"The embedder {self.name} returned an array of shape {vectors.shape} for {len(texts)} texts. "
                "It must return one row of finite numbers for each."
            )
        lengths = np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
        return np.asarray(vectors / lengths, dtype=np.float32)


def _is_name(name: object) -> bool:
    return isinstance(name, str) and bool(name.strip())


def _call(reference: str, setting: str) -> object:
    module, _, attribute = reference.partition(":")
    try:
        factory = getattr(importlib.import_module(module), attribute)
    except Exception as error:  # Importing runs the user's code.
        raise Unavailable(
            f"Cannot import {reference} for {setting}: {error!r}. Install the module, or add its folder to PYTHONPATH."
        ) from error
    try:
        return factory()
    except Exception as error:
        raise Unavailable(f"{reference}() raised {error!r}. Fix the factory, or change {setting}.") from error
