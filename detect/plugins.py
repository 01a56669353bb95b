"""Users' own classifiers and embedders, named as `module:factory`, and how any classifier is called."""

import importlib
import re
from numbers import Real

from sayso.detect.language import ByLanguage
from sayso.detect.protocols import AuthorAware, Classifier, Embedder, Judgement, Stance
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
    return built


def can_read(model: Classifier | Embedder, text: str) -> bool:
    """False only if the model chooses by language, and has nothing loaded for this text's."""
    return not isinstance(model, ByLanguage) or model.can_read(text)


def judge(classifier: Classifier, prior: str, new: str, two_authors: bool = False) -> Judgement:
    """Ask any classifier, and refuse an answer that is outside the protocol."""
    answer: object
    if isinstance(classifier, AuthorAware):
        answer = classifier.classify(prior, new, two_authors)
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
