"""Loading the models that a node's settings name."""

from sayso.detect import loading
from sayso.detect.detector import Detector
from sayso.detect.loading import NeutralClassifier
from sayso.detect.model_set import Models
from sayso.detect.protocols import Classifier, Embedder
from sayso.node.runtime.settings import Settings


def load(settings: Settings, embedder: Embedder | None, classifier: Classifier | None) -> Models:
    """A node that is asked to detect, and cannot, does not start."""
    chosen, threads = settings.contradiction, settings.answers.threads
    embedder = (embedder or loading.load_embedder(settings.embedding)) if settings.embedding.enabled else None
    classifier = (classifier or loading.load_classifier(chosen)) if embedder and chosen.enabled else None
    reading = loading.load_reading(settings.answers.reader, chosen, embedder, classifier)
    if not (embedder and classifier):
        return Models(reading, embedder, threads=threads)
    loading.self_test(classifier)
    may_dissent = settings.node.dissent and not isinstance(classifier, NeutralClassifier)
    detector = Detector(chosen, classifier)
    thresholds = (chosen.threshold, chosen.entailment_threshold, chosen.min_similarity, chosen.max_similarity)
    tag = f"{embedder.name} {classifier.name} {thresholds} {type(reading).__name__}"
    return Models(reading, embedder, detector, may_dissent, tag, threads)
