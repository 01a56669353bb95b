"""Pairs as a node would propose them, from all the notes in training/, for the judge to teach the screen with."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from random import Random

import numpy as np

from sayso.detect import parts
from sayso.detect.language import is_english
from sayso.detect.protocols import Embedder
from sayso.detect.settings import ContradictionSettings
from training import lessons

IN_A_QUIZ = 2  # How many of its nearest earlier notes each note of a quiz meets.
ACROSS_FILES = 24_000  # Pairs from one store of all the notes, which is as crowded as a large one on one subject.
KEPT = 10_000  # Of all those, since each costs a call of the judge.
OF_THE_PROJECT = 4000
_SOURCES = ("detect", "gossip", "node", "scripts", "store", "tests", "trust")
_PROSE = re.compile(r'"""(.*?)"""|((?:[ \t]*# [^\n]*\n)+)', re.DOTALL)
_QUIZ_NOTE = re.compile(r"^(\d+)(?:<(\d+))?\. (.+)", re.MULTILINE)


def proposed(data: Path, labelled: Sequence[lessons.Pair], embedder: Embedder, rng: Random) -> list[tuple[str, str]]:
    """An earlier and a later note. None of the pairs is among the labelled ones."""
    quizzes, changes = [], []
    for file in sorted(data.glob("quizzes/*.txt")):
        lines = _QUIZ_NOTE.findall(file.read_text("utf-8"))
        by_number = {number: note for number, _, note in lines}
        quizzes.append(list(by_number.values()))
        changes += [(by_number[changed], note) for _, changed, note in lines if changed]
    notes = {note for pair in labelled for note in pair[1:]} | {note for quiz in quizzes for note in quiz}
    for file in sorted([*data.glob("questions/*.txt"), *data.glob("changes/*.txt")]):
        for _, _, *some in (line.split(" | ") for line in file.read_text("utf-8").splitlines()):
            notes.update(some)
            changes += [some] if len(some) == 2 else []
    texts = sorted(text for text in {part for note in notes for part in _parts(note)} if is_english(text))
    vectors, rows = embedder.embed(texts), {text: row for row, text in enumerate(texts)}
    settings = ContradictionSettings()
    pairs = [(rows[prior], rows[new]) for prior, new in changes if prior in rows and new in rows]

    def nearest(row: int, among: Sequence[int] | slice) -> Iterator[int]:
        similarities = vectors[among] @ vectors[row]
        ranked = np.argsort(-similarities, kind="stable")[: settings.neighbours + 1]
        return (place for place in ranked.tolist() if similarities[place] >= settings.min_similarity)

    for quiz in quizzes:
        written = [rows[part] for note in quiz for part in _parts(note) if part in rows]
        for number, row in enumerate(written[1:], 1):
            pairs += [(written[place], row) for place in list(nearest(row, written[:number]))[:IN_A_QUIZ]]
    for row in rng.sample(range(len(texts)), ACROSS_FILES):
        if others := [other for other in nearest(row, slice(None)) if other != row]:
            pairs.append((rng.choice(others), row))
    known = {frozenset(pair[1:]) for pair in labelled}
    distinct = {frozenset((texts[prior], texts[new])): (texts[prior], texts[new]) for prior, new in pairs}
    return rng.sample([pair for both, pair in distinct.items() if len(both) == 2 and both not in known], KEPT)


def of_the_project(root: Path, embedder: Embedder, rng: Random) -> list[tuple[str, str]]:
    """The nearest pairs among sayso's own comments and docstrings: terse, on one subject, and hardly ever at odds."""
    sources = (file.read_text("utf-8") for name in _SOURCES for file in sorted((root / name).rglob("*.py")))
    passages = (
        " ".join("".join(found).replace("#", " ").split()) for text in sources for found in _PROSE.findall(text)
    )
    sentences = {passage[start:end] for passage in passages for start, end in parts.sentences(passage)}
    texts = sorted(text for text in sentences if 4 <= len(text.split()) <= 30 and is_english(text))
    vectors = embedder.embed(texts)
    similarities = np.triu(vectors @ vectors.T, 1)
    nearest = np.argsort(-similarities, axis=None, kind="stable")[:OF_THE_PROJECT]
    pairs = (rng.sample(divmod(place, len(texts)), 2) for place in nearest.tolist())
    return [(texts[prior], texts[new]) for prior, new in pairs]


def _parts(note: str) -> list[str]:
    return parts.to_embed(note)[1:] or [note]
