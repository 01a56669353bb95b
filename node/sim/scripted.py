"""Models for a simulation: scripted ones that err at set rates, and a cache that lets all nodes share real ones."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from hashlib import sha256
from random import Random
from typing import NamedTuple

import numpy as np

from sayso.detect import loading
from sayso.detect.detector import Check, Detector, Neighbour, Note
from sayso.detect.model_set import Models
from sayso.detect.protocols import Classifier, Embedder, Judgement, Stance
from sayso.detect.relevance import Reading, Wording
from sayso.detect.settings import ContradictionSettings
from sayso.store.vectors import Vector

DENIAL = "It is not true that "
_WIDTH = 64  # Each coordinate is ±1/8, so a vector has unit length and every product is exact on every machine.
_QUESTION = re.compile(r"(?:what|who|where|when|which) (?:is|are) (.*)\?", re.DOTALL)
_CLAIM = re.compile(
    r"(?P<subject>.*?)(?:(?: is | are |: | = )(?P<now>now )?(?P<not>not )?(?P<value>.*?))?\.?(?: \([^()]*\))?\.?",
    re.DOTALL,
)


class Claim(NamedTuple):
    subject: str
    value: str = ""
    denied: bool = False
    changed: bool = False  # It says "is now".


def read(text: str) -> Claim:
    """ "The port is 80 (from the logs)" has the subject "the port" and the value "80"."""
    if asked := _QUESTION.fullmatch(text.strip().lower()):
        return Claim(asked[1])
    claim = _CLAIM.fullmatch(text.removeprefix(DENIAL).strip().lower())
    assert claim is not None
    denial = text.startswith(DENIAL)
    return Claim(
        claim["subject"], claim["value"] or "", denial != bool(claim["not"]), bool(claim["now"] and not denial)
    )


class ScriptedReader(Wording):
    """ "What is SUBJECT?" is answered by the notes on that subject, and any other question by its wording."""

    def answers(self, question: str, note: str) -> float:
        asked = _QUESTION.fullmatch(question.strip().lower())
        return float(read(note).subject == asked[1]) if asked else super().answers(question, note)


class Scripted:
    """An embedder and a classifier. Its mistakes depend on the texts and the seed, so every node makes the same."""

    name = "scripted"

    def __init__(self, seed: int, recall: float, false_alarms: float) -> None:
        self._seed = seed
        self._recall = recall
        self._false_alarms = false_alarms
        self._vectors: dict[str, Vector] = {}
        self._mistaken_for: dict[str, str] = {}

    def embed(self, texts: Sequence[str]) -> Vector:
        return np.stack([self._vectors[text] if text in self._vectors else self._place(text) for text in texts])

    def classify(self, prior: str, new: str) -> Judgement:
        if self._mistaken_for.get(new) == prior or self._mistaken_for.get(prior) == new:
            return Judgement(Stance.CONTRADICTS, 0.99)
        before, after, stance = read(prior), read(new), Stance.NEUTRAL
        if before.subject == after.subject and self._dice(*sorted((prior, new))).random() < self._recall:
            if before.value == after.value:
                stance = Stance.ENTAILS if before.denied == after.denied else Stance.CONTRADICTS
            elif not (before.denied or after.denied):
                stance = Stance.CONTRADICTS
        return Judgement(stance, 0.99, update=stance is Stance.CONTRADICTS and after.changed)

    def _place(self, text: str) -> Vector:
        subject, dice = read(text).subject, self._dice(text)
        signs = np.unpackbits(np.frombuffer(sha256(subject.encode()).digest()[: _WIDTH // 8], np.uint8))
        vector: Vector = (signs.astype(np.float32) - 0.5) / 4
        if self._vectors and not text.endswith("?") and dice.random() < self._false_alarms:
            other = dice.choice(list(self._vectors))
            if read(other).subject != subject:
                self._mistaken_for[text] = other
                vector[np.flatnonzero(vector != self._vectors[other])[::2]] *= -1  # Halfway between the two subjects.
        self._vectors[text] = vector
        return vector

    def _dice(self, *texts: str) -> Random:
        return Random("\0".join((str(self._seed), *texts)))


def shared(settings: ContradictionSettings, classifier: Classifier, embedder: Embedder) -> Models:
    """Models that embed each text, and judge each pair, once for all the nodes."""
    reading: Reading = ScriptedReader()
    if not isinstance(classifier, Scripted):
        reading = loading.load_reading("auto", settings, embedder, classifier)
    detector = _SharedDetector(settings, classifier)
    return Models(reading, _SharedEmbedder(embedder), detector, True, detector.name)


class _SharedEmbedder:
    def __init__(self, embedder: Embedder) -> None:
        self.name = embedder.name
        self._row = cache(lambda text: embedder.embed([text])[0])

    def embed(self, texts: Sequence[str]) -> Vector:
        return np.array([self._row(text) for text in texts])


class _SharedDetector(Detector):
    def __init__(self, settings: ContradictionSettings, classifier: Classifier) -> None:
        super().__init__(settings, classifier)
        self._judged: dict[tuple[str, str, bool, bool], Check] = {}

    def check(
        self, note: Note, neighbours: Sequence[Neighbour], *, however_far: bool = False, spans: bool = True
    ) -> Check:
        if not self.can_read(note.text):
            return super().check(note, ())
        findings = []
        neighbours = neighbours if however_far else self.near_enough(note, neighbours)
        for other in neighbours:
            texts = (other.note.text, note.text) if other.earlier else (note.text, other.note.text)
            pair = (*texts, note.author == other.note.author, however_far)
            if pair not in self._judged:
                self._judged[pair] = super().check(note, [other], however_far=however_far)
            findings += [
                replace(finding, neighbour=other, skippable=finding.skippable or other is not neighbours[0])
                for finding in self._judged[pair].findings
            ]
        return Check(tuple(findings), len(neighbours))

    def near_enough(self, note: Note, neighbours: Sequence[Neighbour]) -> list[Neighbour]:
        return [other for other in neighbours if self.proposes(note, other.note)]
