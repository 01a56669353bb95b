"""The model-labelled notes and questions of the stories in training/."""

from dataclasses import dataclass

from run import ROOT
from sayso.node.tools import story


@dataclass(frozen=True)
class Labelled:
    notes: list[str]
    answers: dict[str, set[str]]  # For each query, the notes that answer it.


def load(name: str) -> Labelled:
    """Without the questions that nothing answers."""
    notes, questions, _ = story.read(ROOT / "training" / "blind" / "stories" / name)
    answers = {
        each.question: {note.text for note in notes if each.answer_contains in note.text}
        for each in questions
        if each.answer_contains
    }
    return Labelled([note.text for note in notes], answers)
