"""The model-labelled notes and questions of scripts/inquiry_notes."""

import json
from dataclasses import dataclass

from run import ROOT


@dataclass(frozen=True)
class Labelled:
    notes: list[str]
    answers: dict[str, set[str]]  # For each query, the notes that answer it.


def load(name: str) -> Labelled:
    """Without the questions that nothing answers."""
    notes, questions = (
        [
            json.loads(line)
            for line in (ROOT / "scripts" / "inquiry_notes" / name / file).read_text("utf-8").splitlines()
        ]
        for file in ("notes.jsonl", "questions.jsonl")
    )
    texts = {note["id"]: note["text"] for note in notes}
    answers = {each["question"]: {texts[note] for note in each["answers"]} for each in questions if each["answers"]}
    return Labelled(list(texts.values()), answers)
