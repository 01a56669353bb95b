"""Loading the models that a node's settings name, and how many checks it runs at once."""

import math
import os
from contextlib import suppress
from pathlib import Path

from sayso.detect import loading
from sayso.detect.detector import Detector
from sayso.detect.loading import NeutralClassifier
from sayso.detect.model_set import Models
from sayso.detect.models import adapters
from sayso.detect.protocols import Classifier, Embedder
from sayso.detect.settings import ContradictionSettings
from sayso.node.runtime.settings import Settings

FEWEST_CHECKS = 2  # So that one slow check does not hold up the rest.
MOST_CHECKS = 8  # About an eighth of a check holds Python's lock, so more would only queue for it.
CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")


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
    screen = loading.load_screen(chosen, embedder, classifier)
    detector = Detector(chosen, classifier, screen)
    thresholds = (chosen.threshold, chosen.entailment_threshold, chosen.min_similarity, chosen.max_similarity)
    languages = (chosen.english_only, bool(chosen.multilingual_model), bool(settings.embedding.multilingual_model))
    tag = f"{embedder.name} {classifier.name} {thresholds} {languages} {type(reading).__name__} {bool(screen)}"
    return Models(reading, embedder, detector, may_dissent, tag, threads)


def concurrent_checks(settings: ContradictionSettings, models: Models) -> int:
    """Only the built-in judge is known to need nothing but a core. Another may be a paid API, or hold a GPU."""
    if settings.max_concurrent_checks:
        return settings.max_concurrent_checks
    if not (models.detector and models.detector.name == adapters.judge_name()):
        return FEWEST_CHECKS
    return min(max(FEWEST_CHECKS, _cores() // settings.threads), MOST_CHECKS)


def _cores() -> int:
    """Those that this process may use. A container sees all of its host's, and is paused when it passes its quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # With no quota, the file is missing or says "max".
        quota, period = map(int, CPU_QUOTA.read_text().split())
        cores = min(cores, math.ceil(quota / period))
    return cores
