"""Questions and notes, as the reader is taught them. `training/README.md` describes the files."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from random import Random
from typing import NamedTuple

from sayso import Draft
from sayso.detect import loading
from sayso.detect.loading import NeutralClassifier
from sayso.detect.models.nli import about_a_change
from sayso.detect.settings import EmbeddingSettings
from sayso.testing import Simulation
from training.lessons import Lesson

HITS = 10
NEGATIVES = 2  # For each question, in each epoch.
COMPATIBLE = 0.15  # The share of answers that an epoch also shows beside a near miss, which changes nothing.
_NOTE = re.compile(r"(\d+)(?:<(\d+))?\. (.+)")
_QUESTION = re.compile(r"\? (.+) =([ \d]*)")


class Question(NamedTuple):
    text: str
    answers: list[str]
    near_misses: list[str]  # The other hits of a real search, best first.
    changes: list[tuple[str, str]]  # Each answer that a later note changes in some way, with that note.


def labelled(files: Iterable[Path]) -> list[Lesson]:
    lessons = []
    for file in sorted(files):
        for number, line in enumerate(file.read_text("utf-8").splitlines(), 1):
            match line.split(" | "):
                case ["yes" | "no" as label, question, note]:
                    lessons.append(_lesson(question, note, label == "yes"))
                case ["yes" | "no" as label, question, prior, new]:
                    lessons.append(_change(question, prior, new, label == "yes"))
                case _:
                    raise SystemExit(f"{file}:{number} is not `yes|no | question | note`, with or without a later one.")
    return lessons


def quizzes(files: Iterable[Path]) -> list[Question]:
    embedder = loading.load_embedder(EmbeddingSettings(threads=2))
    return [
        question
        for file in sorted(files)
        for question in _quiz(file, Simulation(1, embedder=embedder, classifier=NeutralClassifier()))
    ]


def epoch(questions: Iterable[Question], rng: Random) -> list[Lesson]:
    """The higher a near miss was ranked, the likelier it is to be shown."""
    lessons = []
    for text, answers, near_misses, changes in questions:
        ranks = sorted(range(len(near_misses)), key=lambda rank: rng.expovariate((rank + 1) ** -1.3))
        lessons += [_lesson(text, note, True) for note in rng.sample(answers, min(3, len(answers)))]
        lessons += [_lesson(text, near_misses[rank], False) for rank in ranks[:NEGATIVES]]
        lessons += [_change(text, prior, new, new in answers) for prior, new in changes if rng.random() < 0.5]
        if answers and ranks and rng.random() < COMPATIBLE:
            lessons.append(_change(text, rng.choice(answers), near_misses[ranks[0]], False))
    return lessons


def _quiz(file: Path, simulation: Simulation) -> Iterator[Question]:
    notes: dict[str, str] = {}
    changed, asked = [], []
    for number, line in enumerate(file.read_text("utf-8").splitlines(), 1):
        if note := _NOTE.fullmatch(line):
            notes[note[1]] = note[3]
            changed += [(notes[note[2]], note[3])] if note[2] else []
        elif question := _QUESTION.fullmatch(line):
            asked.append((question[1], [notes[each] for each in question[2].split()]))
        elif line:
            raise SystemExit(f"{file}:{number} is neither a note nor a question.")
    (node,) = simulation.nodes
    node.add_many([Draft(text) for text in notes.values()])
    simulation.run(5)
    for text, answers in asked:
        near_misses = [hit.text for hit in node.search(text, limit=HITS) if hit.text not in answers]
        yield Question(text, answers, near_misses, [pair for pair in changed if pair[0] in answers])


def _lesson(question: str, note: str, answers: bool) -> Lesson:
    return Lesson(note, question, ("answers" if answers else "no",))


def _change(question: str, prior: str, new: str, changes: bool) -> Lesson:
    return Lesson(*about_a_change(question, prior, new), ("changes" if changes else "no",))
