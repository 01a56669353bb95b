"""Whether a note bears on a question, or on an open problem.

A verdict depends on one question and one note, never on the other hits, some of which may be outdated.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from sayso.detect.inquiry import likeness, unspaced
from sayso.detect.inquiry.coverage import Coverage, cover
from sayso.detect.inquiry.meanings import Meanings
from sayso.detect.inquiry.question import Question, Wants, read_question
from sayso.detect.inquiry.words import Kind, Word, split_words
from sayso.detect.loading import thresholds_validated
from sayso.detect.protocols import Embedder


class Signs(NamedTuple):
    """What is weighed for a note that the wording does not rule out."""

    similarity: float
    missing: float  # The share of the question's topic that the note lacks.
    remainder: float  # How far what the note adds is from what it lacks; 0 if it lacks nothing.
    rival: float  # 1 if it has another word in the place of a missing one.
    nameless: float  # 1 if a kind of thing or a value is in question, and it names none.
    constant: float = 1.0


# A logistic regression, from `python scripts/measure_inquiry.py --fit`. A note answers if the sum is positive.
WEIGHTS = Signs(similarity=12.76, missing=-6.52, remainder=-6.67, rival=-3.21, nameless=-2.03, constant=-2.74)

_OFF_TOPIC = 0.2  # Under this, shared words are a coincidence.
_PARAPHRASE = 0.45  # A note that has none of the question's words needs this much to be weighed at all.
_ALIKE = 0.6  # Two phrases this close leave nothing to explain.
_SYNONYMS = 0.7
_UNMISTAKABLE = 0.9  # Under an unknown embedder. Some put unrelated texts at 0.8.
_PROBLEM = 0.45  # Lower sends a person more pairs to review.
_PROBLEM_CHARACTERS = 2000
_DENIAL = re.compile(r"\b(?:do(?:es)?(?: not|n't)|not|never|no longer) ", re.IGNORECASE)


class Relevance:
    """Several threads may share one."""

    def __init__(self, embedder: Embedder | None) -> None:
        # Any other embedder is never called: its scale is unknown, and it may be slow, paid for, or scripted.
        self._meanings = Meanings(embedder) if embedder is not None and thresholds_validated(embedder) else None

    def to_question(self, question: str, texts: Sequence[str], similarities: Sequence[float | None]) -> list[bool]:
        """Whether each text is an answer to the question, right or wrong.

        `similarities` are cosines with the question, or None on a node with no embedder.
        """
        asked = read_question(question)
        hits = zip(texts, similarities, strict=True)
        if unspaced.is_unspaced(asked.text):
            return [unspaced.covers(asked.text, text) or self._unmistakable(similarity) for text, similarity in hits]
        return [self._answers(asked, text, similarity) for text, similarity in hits]

    def to_problem(self, problem: str, text: str, similarity: float) -> float:
        """The confidence that a decision or resolution deals with the problem, or 0 if it is not worth a look."""
        ours, theirs = (split_words(each[:_PROBLEM_CHARACTERS]) for each in (problem, text))
        content = list({word.key: word for word in ours if word.is_content}.values())
        if similarity < _OFF_TOPIC or not content or _names_a_sibling(ours, theirs):
            return 0.0
        if unspaced.is_unspaced(problem):
            shared = unspaced.overlap(problem, text)
            return shared if shared >= _PROBLEM else 0.0
        shared = sum(likeness.holds(theirs, word) for word in content) / len(content)
        if self._meanings is None:
            return min(1.0, similarity) if similarity >= _UNMISTAKABLE or min(similarity, shared) >= 0.5 else 0.0
        # A fix speaks of the cure and a problem of the symptom, so neither cosine nor wording suffices alone.
        confidence = similarity + 0.3 * (shared - 0.4) - 0.1 * any(likeness.rivals(ours, theirs))
        return min(1.0, confidence) if confidence >= _PROBLEM else 0.0

    def signs(self, question: Question, text: str, similarity: float) -> Signs | None:
        """None for a note that is ruled out. Needs the built-in embedder."""
        assert self._meanings is not None
        coverage = cover(question, text)
        if coverage.ruled_out or not question.topic or not (coverage.found or similarity >= _PARAPHRASE):
            return None
        if similarity < _OFF_TOPIC and coverage.passage == text:
            return None
        if coverage.passage != text and len(coverage.missing) > 2 * len(coverage.found):
            return None  # A long note shares a word or two with any question.
        # A denial lowers the cosine, as do a long note's other sentences, and neither makes it less of an answer.
        plain = _DENIAL.sub("", coverage.passage)
        if plain != text and len(coverage.missing) <= len(coverage.found):
            similarity = max(similarity, self._meanings.similarity(question.text, plain))
        lacking = _phrase((*coverage.missing, *coverage.open))
        return Signs(
            similarity,
            len(coverage.missing) / len(question.topic),
            _ALIKE - self._meanings.similarity(lacking, _phrase(coverage.offered)) if lacking else 0.0,
            any(self._meanings.similarity(ours.text, theirs.text) < _SYNONYMS for ours, theirs in coverage.rivals),
            bool(coverage.open) and not any(word.kind in (Kind.NAME, Kind.IDENTIFIER) for word in coverage.offered),
        )

    def _answers(self, question: Question, text: str, similarity: float | None) -> bool:
        if self._meanings is not None and similarity is not None:
            signs = self.signs(question, text, similarity)
            return signs is not None and sum(sign * weight for sign, weight in zip(signs, WEIGHTS, strict=True)) > 0
        if similarity is not None and similarity < _OFF_TOPIC:
            return False
        coverage = cover(question, text)
        if self._unmistakable(similarity):
            return not (coverage.other_name or coverage.rivals)
        return _worded_as_an_answer(question, coverage)

    def _unmistakable(self, similarity: float | None) -> bool:
        return self._meanings is None and similarity is not None and similarity >= _UNMISTAKABLE


def _worded_as_an_answer(question: Question, coverage: Coverage) -> bool:
    if (
        coverage.ruled_out
        or coverage.rivals
        or not coverage.anchored
        or 3 * len(coverage.missing) > len(coverage.found)
    ):
        return False
    # Wording cannot tell that Postgres is a database, only that both texts speak of what billing uses.
    return not coverage.open or (coverage.same_frame and question.wants is not Wants.TOPIC)


def _names_a_sibling(ours: Sequence[Word], theirs: Sequence[Word]) -> bool:
    """Whether the problem is about cache-01, and the text only about cache-02."""
    named = [word for word in ours if word.kind is Kind.IDENTIFIER]
    rivalled = [word for word in named if any(likeness.siblings(word, other) for other in theirs)]
    return bool(rivalled) and not any(likeness.repeats(theirs, word) for word in rivalled)


def _phrase(words: Sequence[Word]) -> str:
    return " ".join(word.text for word in words)
