"""Whether a sentence holds the sort of thing that a question wants: a time for "when", an amount for "how many"."""

import re
from collections.abc import Sequence
from itertools import pairwise

from sayso.detect.inquiry import vocabulary
from sayso.detect.inquiry.question import Wants
from sayso.detect.inquiry.words import Kind, Word

_CODED_TIME = re.compile(r"[qh]\d|\d+(?:st|nd|rd|th)|\d+[-/:.]\d.*|1\d{3}|2[01]\d\d")  # Q3, 15th, 3/4/25, 2021.
_CODED_AMOUNT = re.compile(r"^[v$+]?\d|[=:]\d|\d\.\d")  # v2, 4xl, host:80, python3.11; not eu-west-1.
_PEOPLE = (vocabulary.PRONOUNS - {"it", "there"}) | {
    "team",
    "group",
    "department",
    "user",
    "engineer",
    "admin",
    "staff",
}
_PLACING = vocabulary.PREPOSITIONS - {"for", "of", "after", "before", "until", "since", "during", "per", "than", "as"}


def supplies(wants: Wants, words: Sequence[Word], offered: Sequence[Word]) -> bool:
    """`offered` are the content words that the question lacks. Any doubt says yes."""
    if not offered and any(word.text in vocabulary.NEGATIONS for word in words):
        return True  # "Backups never run" answers when they do.
    match wants:
        case Wants.TIME:
            return any(map(_is_time, words))
        case Wants.FREQUENCY:
            return any(word.text in vocabulary.FREQUENCIES or _is_rate(word) for word in words)
        case Wants.AMOUNT:
            return any(map(_is_amount, offered))
        case Wants.PERSON:
            return any(word.text in _PEOPLE for word in words) or any(
                _is_name(word) or word.start == 0 or word.text.endswith("s") for word in offered
            )
        case Wants.PLACE:
            return any(_is_name(word) or word.text in vocabulary.PLACES for word in offered) or any(
                before.text in _PLACING and not (word.quantity or _is_time(word) or word.text == "port")
                for before, word in pairwise(words)
            )
        case _:
            return True


def _is_time(word: Word) -> bool:
    if word.quantity is not None and word.quantity.dimension in ("time", "date", "clock"):
        return True
    return not vocabulary.TIMES.isdisjoint((word.text, word.text.removesuffix("s"))) or bool(
        _CODED_TIME.fullmatch(word.text)
    )


def _is_amount(word: Word) -> bool:
    if word.quantity is not None:
        return word.quantity.dimension != "date"
    return word.text in vocabulary.EXTENTS or bool(_CODED_AMOUNT.search(word.text))


def _is_rate(word: Word) -> bool:
    """True of "every day" and "a week", which are read as amounts."""
    return word.quantity is not None and word.text.startswith(("every ", "each ", "a ", "an "))


def _is_name(word: Word) -> bool:
    return word.kind in (Kind.NAME, Kind.IDENTIFIER) and not _is_time(word) and word.text not in ("utc", "gmt")
