"""Whether a note bears on a question, or on an open problem."""

from collections.abc import Sequence

from sayso.detect.protocols import Embedder
from sayso.detect.words import split_words


class Relevance:
    """Several threads may share one."""

    def __init__(self, embedder: Embedder | None) -> None:
        self._embedder = embedder

    def to_question(self, question: str, texts: Sequence[str], similarities: Sequence[float | None]) -> list[bool]:
        """`similarities` are cosines with the question, or None on a node with no embedder."""
        asked = [word for word in split_words(question) if word.is_content]
        verdicts = []
        for text, similarity in zip(texts, similarities, strict=True):
            held = {word.key for word in split_words(text)}
            missing = [word for word in asked if word.key not in held]
            close = 2 * len(missing) < len(asked) if similarity is None else similarity >= 0.5
            verdicts.append(close and not any(word.is_specific for word in missing))
        return verdicts

    def to_problem(self, problem: str, text: str, similarity: float) -> float:
        """The confidence that a decision or resolution deals with the problem, or 0 if it is not worth a look."""
        return similarity if similarity >= 0.55 else 0.0
