"""Whether a note falls under a standing interest, such as "anything about the billing database"."""

import re
from functools import lru_cache

from sayso.detect import vocabulary
from sayso.store import terms

_PREAMBLE = re.compile(
    r"\A(?:(?:please )?(?:tell|notify|alert|warn) me (?:about|of|if|when)|(?:i(?: am|'m) )?interested in|i care about|"
    r"(?:any(?:thing)?|every(?:thing)?|all)?\s*(?:news|updates?|changes?|notes?)?\s*"
    r"(?:about|on|to|regarding|concerning|related to|to do with))\s+",
    re.IGNORECASE,
)


def topic(interest: str) -> str:
    return _PREAMBLE.sub("", interest.strip()) or interest


def matches(interest: str, text: str, *, near: bool) -> bool:
    """Whether the text has all the topic's words, or is `near` in meaning and has the topic's identifiers."""
    wanted, identifiers = _terms(interest)
    held = _held(text)
    return bool(wanted and wanted <= held) or (near and identifiers <= held)


@lru_cache(maxsize=4096)
def _terms(interest: str) -> tuple[frozenset[str], frozenset[str]]:
    words = vocabulary.without_function_words(topic(interest))
    return frozenset(terms.of_query(words)), frozenset(terms.identifiers(words))


@lru_cache(maxsize=1)  # One note is compared with all the beacons in turn.
def _held(text: str) -> frozenset[str]:
    return frozenset(terms.of_cell(text))
