"""From settings to working models, or to an error that names the cause and the remedy."""

from collections.abc import Sequence
from pathlib import Path

from sayso.detect import plugins
from sayso.detect.models import hub
from sayso.detect.models.embedder import OnnxEmbedder
from sayso.detect.models.neutral import NeutralClassifier
from sayso.detect.models.nli import MODEL_FILES, NliModel
from sayso.detect.models.transformer import ONNX_FILES, model_file
from sayso.detect.protocols import Classifier, Embedder, Stance
from sayso.detect.settings import ContradictionSettings, EmbeddingSettings
from sayso.store.errors import Unavailable

# Each is (prior, new, whether they contradict). Any classifier worth running gets these right.
_KNOWN_PAIRS = (
    ("The service is running.", "The service is not running.", True),
    ("The cache is never shared.", "The cache is shared.", True),
    ("The service is running.", "The service is running.", False),
    ("The service is running.", "The service is written in Go.", False),
)


def load_embedder(settings: EmbeddingSettings) -> Embedder:
    if plugins.names_a_factory(settings.model):
        return plugins.build_embedder(settings.model)
    name, folder = _locate(settings.model, hub.EMBEDDER, ONNX_FILES, "embedding.model")
    return OnnxEmbedder(name, folder, settings.threads)


def load_classifier(settings: ContradictionSettings) -> Classifier:
    if settings.classifier == "nli":
        name, folder = _locate(settings.model, hub.NLI, MODEL_FILES, "contradiction.model")
        return NliModel(name, folder, settings.threads)
    if settings.classifier == "llm":
        from sayso.detect.models.llm import LlmClassifier  # Its HTTP client is slow to import.

        return LlmClassifier(settings)
    if settings.classifier == "neutral":
        return NeutralClassifier()
    if plugins.names_a_factory(settings.classifier):
        return plugins.build_classifier(settings.classifier)
    raise Unavailable(
        f"There is no classifier {settings.classifier!r}. "
        "Set contradiction.classifier to nli, llm, neutral or module:factory."
    )


def self_test(classifier: Classifier) -> None:
    """Raise Unavailable unless the classifier tells plain contradictions from plain agreement."""
    if isinstance(classifier, NeutralClassifier):
        return
    remedy = "Choose another classifier or model, or set contradiction.enabled=false."
    for prior, new, contradicts in _KNOWN_PAIRS:
        try:
            stance = plugins.judge(classifier, prior, new).stance
        except Exception as error:
            cause = str(error) if isinstance(error, Unavailable) else f"It raised {error!r}."
            raise Unavailable(f"The classifier {classifier.name} failed its self-test. {cause} {remedy}") from error
        if (stance is Stance.CONTRADICTS) != contradicts:
            raise Unavailable(
                f"The classifier {classifier.name} failed its self-test: "
                f'it answered "{stance}" for "{prior}" and "{new}" {remedy}'
            )


def thresholds_validated(embedder: Embedder) -> bool:
    """Whether the default similarity band and the published figures were measured with this embedder."""
    return embedder.name == hub.EMBEDDER.label


def _locate(model: str, built_in: hub.Pinned, files: Sequence[str], setting: str) -> tuple[str, Path]:
    """Return the model's name and folder. A folder is named for its content, so a copy of a built-in model is it."""
    if model == built_in.name:
        return built_in.label, hub.fetch(built_in, setting)
    folder = Path(model).expanduser()
    if not model or not folder.is_dir():
        raise Unavailable(f"{model!r} is neither a built-in model nor a folder. Set {setting} to {built_in.name}.")
    digest = hub.sha256(model_file(folder, files))
    if digest in built_in.files.values():
        return built_in.label, folder
    return f"{folder.resolve().name[:40]}@{digest[:8]}", folder
