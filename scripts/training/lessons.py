"""The labelled pairs, as the judge is taught them. `training/README.md` describes the files."""

from collections.abc import Iterable
from pathlib import Path
from random import Random
from typing import NamedTuple

from sayso.detect.models.nli import question

LABELS = ("same", "fine", "clash", "update")  # In the order of the judge's outputs.
TURNED = 0.3  # The share of pairs that an epoch shows the other way round.
# What is then known of a pair: only whether it contradicts, since the earlier note may be worded as a change too.
_WHEN_TURNED = {label: half for half in (LABELS[:2], LABELS[2:]) for label in half}


class Pair(NamedTuple):
    labels: list[str]  # If one author wrote both notes, and then if two did, where that differs.
    prior: str
    new: str


class Lesson(NamedTuple):
    premise: str
    hypothesis: str
    right: tuple[str, ...]  # Any of these labels will do.


def read(files: Iterable[Path]) -> list[Pair]:
    pairs = []
    for file in sorted(files):
        for number, line in enumerate(file.read_text("utf-8").splitlines(), 1):
            label, *notes = line.split(" | ")
            if len(notes) != 2 or not set(label.split("/")) <= set(LABELS):
                raise SystemExit(f"{file}:{number} is not `label | earlier | later`.")
            pairs.append(Pair(label.split("/"), *notes))
    return pairs


def epoch(pairs: Iterable[Pair], rng: Random) -> list[Lesson]:
    """A pair whose label depends on its authors is shown both ways, and any other in one."""
    lessons = []
    for labels, prior, new in pairs:
        turned = rng.random() < TURNED
        for two_authors in (False, True) if len(labels) == 2 else (rng.random() < 0.5,):
            label = labels[-two_authors]
            if turned and len(labels) == 1:
                lessons.append(Lesson(*question(new, prior, two_authors), _WHEN_TURNED[label]))
            else:
                lessons.append(Lesson(*question(prior, new, two_authors), (label,)))
    return lessons
