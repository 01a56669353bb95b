"""The models that a node runs, and the threads that keep them off the event loop."""

import os
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import accumulate
from typing import TypeVar

import numpy as np
import trio
from msgspec.structs import replace

from sayso.detect import loading, parts
from sayso.detect.detector import Detector
from sayso.detect.models.languages import ByLanguage
from sayso.detect.models.neutral import NeutralClassifier
from sayso.detect.protocols import Classifier, Embedder
from sayso.detect.relevance import ByEitherReader, Reading, Wording
from sayso.detect.settings import ContradictionSettings
from sayso.node.settings import Settings
from sayso.store.errors import Unavailable
from sayso.store.vectors import Vector

T = TypeVar("T")

STOP_GRACE_S = 2.0
BACKGROUND_NICENESS = 10  # Higher starves the backlog on a machine that is busy with other work.
DOUBT_MARGIN = 0.2  # Scores differ a little between CPUs, and a borderline pair must not split the vote.


@dataclass(frozen=True)
class Models:
    reading: Reading = field(default_factory=Wording)
    embedder: Embedder | None = None
    detector: Detector | None = None
    reviewer: Detector | None = None  # For the pairs that peers report.
    may_dissent: bool = False
    tag: str = ""  # Changes with anything that could change a verdict.
    threads: int = 1  # For the calls that one question makes.

    @property
    def has_a_reader(self) -> bool:
        return isinstance(self.reading, ByEitherReader)

    @property
    def multilingual(self) -> bool:
        """Whether the embedder is a built-in one, which goes by a text's language."""
        return isinstance(self.embedder, ByLanguage)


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
    detector, reviewer = (Detector(each, classifier) for each in (chosen, lenient(chosen)))
    thresholds = (chosen.threshold, chosen.entailment_threshold, chosen.min_similarity, chosen.max_similarity)
    tag = f"{embedder.name} {classifier.name} {thresholds} {type(reading).__name__}"
    return Models(reading, embedder, detector, reviewer, may_dissent, tag, threads)


def lenient(settings: ContradictionSettings) -> ContradictionSettings:
    return replace(settings, threshold=max(0.0, settings.threshold - DOUBT_MARGIN))


def embed(embedder: Embedder, texts: Sequence[str], width: int | None) -> Vector:
    """One bad row from a user's embedder would spoil every later search, so rows are checked before they are kept."""
    rows = np.asarray(embedder.embed(texts), np.float32)
    if rows.ndim != 2 or rows.shape != (len(texts), width or rows.shape[1]) or not np.isfinite(rows).all():
        raise Unavailable(f"it must return one finite row for each text, always of one width, and gave {rows.shape}")
    return np.asarray(rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12), np.float32)


def embed_notes(embedder: Embedder, texts: Sequence[str], width: int | None) -> list[Vector]:
    """For each text, a row for the whole and one for each of its parts."""
    pieces = [parts.to_embed(text) for text in texts]
    rows = embed(embedder, [piece for its in pieces for piece in its], width)
    return [rows[end - len(its) : end] for its, end in zip(pieces, accumulate(map(len, pieces)), strict=True)]


def yielding(call: Callable[[], T]) -> T:
    """Run work that nobody waits for so that any request takes the core from it. Only Linux ranks single threads."""
    if sys.platform != "linux":
        return call()
    outcome: Future[T] = Future()

    def run() -> None:  # In a thread of its own, since a priority cannot be raised again.
        with suppress(OSError):
            os.nice(BACKGROUND_NICENESS)
        _settle(outcome, call)

    threading.Thread(target=run, daemon=True).start()
    return outcome.result()


async def in_thread(call: Callable[[], T], limiter: trio.CapacityLimiter, grace_s: float = STOP_GRACE_S) -> T:
    """On cancellation a model gets a moment to finish, since the process may be about to exit; a stuck one is left."""
    outcome: Future[T] = Future()

    def run() -> None:
        if outcome.set_running_or_notify_cancel():  # A thread may begin only after the node has stopped.
            _settle(outcome, call)

    try:
        await trio.to_thread.run_sync(run, abandon_on_cancel=True, limiter=limiter)
    except trio.Cancelled:
        with trio.move_on_after(grace_s, shield=True):
            while not (outcome.cancel() or outcome.done()):  # noqa: ASYNC110 - the thread may outlive the loop.
                await trio.sleep(0.01)
        raise
    return outcome.result()


def _settle(outcome: Future[T], call: Callable[[], T]) -> None:
    try:
        outcome.set_result(call())
    except BaseException as error:
        outcome.set_exception(error)
