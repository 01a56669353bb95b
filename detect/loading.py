"""From settings to working models, or to an error that names the cause and the remedy."""

import importlib
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import cast

from sayso.detect import protocols
from sayso.detect.models import adapters, hub
from sayso.detect.models.bert import Bert
from sayso.detect.models.embedder import OnnxEmbedder, Pooling
from sayso.detect.models.nli import Judge, NliClassifier, PairModel, ThreeWay, TunedReader
from sayso.detect.models.screen import TunedScreen
from sayso.detect.models.transformer import MODEL_FILES, ONNX_FILES, WEIGHTS_FILE, Transformer, model_file
from sayso.detect.protocols import Classifier, Embedder, Judgement, Screen, Stance
from sayso.detect.relevance import ReaderByLanguage, Reading, Wording
from sayso.detect.settings import ContradictionSettings, EmbeddingSettings
from sayso.store.errors import Unavailable

# Each is (prior, new, whether they contradict). Any classifier worth running gets these right.
_KNOWN_PAIRS = (
    ("The service is running.", "The service is not running.", True),
    ("The cache is never shared.", "The cache is shared.", True),
    ("The service is running.", "The service is running.", False),
    ("The service is running.", "The service is written in Go.", False),
)


class NeutralClassifier:
    """The control: a classifier with no opinion."""

    name = "neutral"

    def classify(self, prior: str, new: str) -> Judgement:
        return Judgement(Stance.NEUTRAL, 1.0)


def load_embedder(settings: EmbeddingSettings) -> Embedder:
    if names_a_factory(settings.model):
        return cast("Embedder", _from_factory(settings.model, "embedding.model", Embedder))
    name, folder = _locate(settings.model, hub.EMBEDDER, ONNX_FILES, "embedding.model")
    model = Pooling((Bert.english if name == hub.EMBEDDER.label else Transformer)(folder, settings.threads))

    def for_other_languages() -> Pooling | None:
        if name != hub.EMBEDDER.label:  # The bridge leads into the built-in model's space alone.
            return model
        if not settings.multilingual_model:
            return None
        setting, built_in = "embedding.multilingual_model", hub.MULTILINGUAL_EMBEDDER
        other_name, other_folder = _locate(settings.multilingual_model, built_in, [WEIGHTS_FILE], setting)
        if other_name != built_in.label:
            raise Unavailable(f"{other_folder} is not a copy of {built_in.repository}, which {setting} must be.")
        return Pooling(Bert.multilingual(other_folder, settings.threads), adapters.BRIDGE)

    embedder = OnnxEmbedder(name, model, for_other_languages)
    embedder.embed(["The first call is slow, and no write should wait for it."])
    return embedder


def load_classifier(settings: ContradictionSettings) -> Classifier:
    if settings.classifier == "nli":
        return _load_nli(settings)
    if settings.classifier == "llm":
        from sayso.detect.models.llm import LlmClassifier  # Its HTTP client is slow to import.

        return LlmClassifier(settings)
    if settings.classifier == "neutral":
        return NeutralClassifier()
    if names_a_factory(settings.classifier):
        return cast("Classifier", _from_factory(settings.classifier, "contradiction.classifier", Classifier))
    raise Unavailable(
        f"There is no classifier {settings.classifier!r}. "
        "Set contradiction.classifier to nli, llm, neutral or module:factory."
    )


def load_screen(settings: ContradictionSettings, embedder: Embedder, classifier: Classifier) -> Screen | None:
    """The judge taught it, and it reads the built-in embedder's words and vectors, so it needs both."""
    model = embedder.english.model if isinstance(embedder, OnnxEmbedder) else None
    wanted = settings.screen and is_built_in(classifier)
    return TunedScreen(model, adapters.SCREEN) if wanted and isinstance(model, Bert) else None


def load_reading(
    wanted: str, settings: ContradictionSettings, embedder: Embedder | None, classifier: Classifier | None
) -> Reading:
    if wanted == "off" or (wanted == "auto" and not (is_built_in(embedder) or is_built_in(classifier))):
        return Wording()

    def load(model: str, base: hub.Pinned, adapter: Path, setting: str) -> TunedReader:
        """The reader needs the built-in base model, so it shares the judge's folder only if that holds a copy."""
        name, folder = _locate(model, base, MODEL_FILES, setting)
        return TunedReader(folder if name == base.label else hub.fetch(base, "HF_HUB_CACHE"), adapter, settings.threads)

    english = partial(load, settings.model, hub.NLI, adapters.ENGLISH_READER, "contradiction.model")
    other = partial(load, settings.multilingual_model, hub.MULTILINGUAL_NLI, adapters.MULTILINGUAL_READER)
    return ReaderByLanguage(
        english, lambda: other("contradiction.multilingual_model") if settings.multilingual_model else None
    )


def untuned(settings: ContradictionSettings, classifier: Classifier) -> Classifier:
    """The built-in judge's models without their adapters. Any other classifier is returned unchanged."""
    return _load_nli(settings, tuned=False) if is_built_in(classifier) else classifier


def self_test(classifier: Classifier) -> None:
    """Raise Unavailable unless the classifier tells plain contradictions from plain agreement."""
    if isinstance(classifier, NeutralClassifier):
        return
    remedy = "Choose another classifier or model, or set contradiction.enabled=false."
    for prior, new, contradicts in _KNOWN_PAIRS:
        try:
            stance = protocols.judge(classifier, prior, new).stance
        except Exception as error:
            cause = str(error) if isinstance(error, Unavailable) else f"It raised {error!r}."
            raise Unavailable(f"The classifier {classifier.name} failed its self-test. {cause} {remedy}") from error
        if (stance is Stance.CONTRADICTS) != contradicts:
            raise Unavailable(
                f"The classifier {classifier.name} failed its self-test: "
                f'it answered "{stance}" for "{prior}" and "{new}" {remedy}'
            )


def is_built_in(model: Embedder | Classifier | None) -> bool:
    """Whether this is the default embedder or judge, which the thresholds and the published figures come from."""
    return model is not None and model.name in (hub.EMBEDDER.label, adapters.judge_name())


def _load_nli(settings: ContradictionSettings, *, tuned: bool = True) -> NliClassifier:
    def load(model: str, built_in: hub.Pinned, adapter: Path, setting: str) -> tuple[str, PairModel]:
        name, folder = _locate(model, built_in, MODEL_FILES, setting)
        if tuned and name == built_in.label:
            return adapters.judge_name(), Judge(folder, adapter, settings.threads)
        return name, ThreeWay(folder, settings.threads)

    def for_other_languages() -> PairModel | None:
        if not settings.english_only:
            return english
        if not settings.multilingual_model:
            return None
        setting = "contradiction.multilingual_model"
        return load(settings.multilingual_model, hub.MULTILINGUAL_NLI, adapters.MULTILINGUAL, setting)[1]

    name, english = load(settings.model, hub.NLI, adapters.ENGLISH, "contradiction.model")
    return NliClassifier(name, english, for_other_languages)


def _locate(model: str, built_in: hub.Pinned, files: Sequence[str], setting: str) -> tuple[str, Path]:
    """Return the model's name and folder. The name comes from a checksum, so a copy of a built-in model keeps it."""
    if model == built_in.name:
        return built_in.label, hub.fetch(built_in, setting)
    folder = Path(model).expanduser()
    if not model or not folder.is_dir():
        raise Unavailable(f"{model!r} is neither a built-in model nor a folder. Set {setting} to {built_in.name}.")
    digest = hub.sha256(model_file(folder, files))
    if digest in built_in.files.values():
        return built_in.label, folder
    return f"{folder.resolve().name[:40]}@{digest[:8]}", folder


def names_a_factory(value: str) -> bool:
    return re.fullmatch(r"[^\W\d][\w.]*:[^\W\d]\w*", value) is not None


def _from_factory(reference: str, setting: str, protocol: type) -> object:
    """A user's own classifier or embedder."""
    module, _, attribute = reference.partition(":")
    try:
        factory = getattr(importlib.import_module(module), attribute)
    except Exception as error:  # Importing runs the user's code.
        raise Unavailable(
            f"Cannot import {reference} for {setting}: {error!r}. Install the module, or add its folder to PYTHONPATH."
        ) from error
    try:
        built = factory()
    except Exception as error:
        raise Unavailable(f"{reference}() raised {error!r}. Fix the factory, or change {setting}.") from error
    name = getattr(built, "name", None)
    if not (isinstance(built, protocol) and isinstance(name, str) and name.strip()):
        method = "embed(texts)" if protocol is Embedder else "classify(prior, new)"
        raise Unavailable(f"{reference} must return an object with a `name` string and `{method}`.")
    return built
