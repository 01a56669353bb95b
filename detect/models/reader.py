"""The reader: the judge's base model under another adapter. It says whether a note answers a question."""

import math
from pathlib import Path

from sayso.detect.models import deberta

LABELS = ("answers", "no", "changes")  # In the order of its outputs.


class TunedReader:
    def __init__(self, folder: Path, adapter: Path, threads: int = 1) -> None:
        self._logits = deberta.adapted(folder, adapter, threads)

    def answers(self, question: str, note: str) -> float:
        return self._against_no("answers", note, question)

    def changes(self, question: str, prior: str, new: str) -> float:
        return self._against_no("changes", *about_a_change(question, prior, new))

    def _against_no(self, label: str, premise: str, hypothesis: str) -> float:
        logits = self._logits(premise, hypothesis)
        return 1 / (1 + math.exp(logits[LABELS.index("no")] - logits[LABELS.index(label)]))


def about_a_change(question: str, prior: str, new: str) -> tuple[str, str]:
    """The premise and the hypothesis that ask whether `new` changes the answer that `prior` gave."""
    return f"Earlier: {prior} Later: {new}", f"Changed: {question}"
