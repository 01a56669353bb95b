"""Whether a note answers a question, and whether a later note changes that answer."""

import re
from collections.abc import Callable
from typing import Protocol

from sayso.detect import parts, vocabulary
from sayso.detect.language import is_english
from sayso.detect.models.languages import OnDemand
from sayso.store import terms
from sayso.store.vectors import Vector

# Both were chosen on training/tuning. Lower answers more questions, and more that nothing in the memory answers.
ANSWERS = 0.5
CHANGES = 0.2  # Higher lets an outdated note answer more of what did not change, and more of what did.
PARTS_READ = 2  # Of a long note.


class Reading(Protocol):
    """Each gives a probability. Several threads may call them at once."""

    def answers(self, question: str, note: str) -> float: ...

    def changes(self, question: str, prior: str, new: str) -> float: ...


class Wording:
    """For a node with no reader: a note answers if it has the question's identifiers, and most of its words."""

    def answers(self, question: str, note: str) -> float:
        share = _share(question, note)
        return share if share > 0.5 and terms.identifiers(question) <= set(terms.of_cell(note)) else 0.0

    def changes(self, question: str, prior: str, new: str) -> float:
        return 1.0


class ByEitherReader:
    """The reader for the texts' language, loaded when it is first needed."""

    def __init__(self, english: Callable[[], Reading | None], other: Callable[[], Reading | None]) -> None:
        self._readers = {
            True: OnDemand(english, "questions are matched by their wording alone"),
            False: OnDemand(other, "questions and notes in other languages are matched by their wording alone"),
        }

    def answers(self, question: str, note: str) -> float:
        return self._for(question, note).answers(question, note)

    def changes(self, question: str, prior: str, new: str) -> float:
        return self._for(question, prior, new).changes(question, prior, new)

    @property
    def warnings(self) -> list[str]:
        return [reader.warning for reader in self._readers.values() if reader.warning]

    def _for(self, *texts: str) -> Reading:
        return self._readers[all(map(is_english, texts))].get() or Wording()


def passage(text: str, vectors: Vector | None, question: str, query: Vector | None) -> str:
    """The note, or those parts of a long one that are nearest to the question."""
    spans = parts.of(text)
    if len(spans) == 1:
        return text
    if query is not None and vectors is not None and len(vectors) == len(spans) + 1:
        nearness = (vectors[1:] @ query).tolist()
    else:
        nearness = [_share(question, text[start:end]) for start, end in spans]
    first, *rest = sorted(sorted(range(len(spans)), key=lambda number: -nearness[number])[:PARTS_READ])
    return " ".join([parts.in_context(text, spans, first), *(text[slice(*spans[number])] for number in rest)])


def _share(question: str, text: str) -> float:
    wanted = set(terms.of_query(vocabulary.without_function_words(re.sub(r"'s\b|[?,]", " ", question))))
    return len(wanted.intersection(terms.of_cell(text))) / max(1, len(wanted))
