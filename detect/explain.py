"""What to show a reader of a dispute. Needs no model."""

import re
from collections import Counter

# A word keeps its inner punctuation, so that `cache-01` and `v2.3` stay whole. Scripts without spaces go by character.
_UNSPACED = r"\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[-$./]{{0,2}}[^\W{_UNSPACED}]+(?:[-.,:/@'\u2019=]+[^\W{_UNSPACED}]+)*[%+#]*")


def differing_words(prior: str, new: str) -> tuple[list[str], list[str]]:
    """Return the words that only `prior` has and those that only `new` has, in order, in linear time.

    When the two hold the same words in another order, return those that changed places.
    """
    left, right = _WORD.findall(prior), _WORD.findall(new)
    only_left, only_right = _beyond(left, right), _beyond(right, left)
    if only_left or only_right:
        return only_left, only_right
    moved = [(one, other) for one, other in zip(left, right, strict=True) if one.casefold() != other.casefold()]
    return [one for one, _ in moved], [other for _, other in moved]


def _beyond(words: list[str], others: list[str]) -> list[str]:
    unmatched = Counter(word.casefold() for word in others)
    extra = []
    for word in words:
        unmatched[word.casefold()] -= 1
        if unmatched[word.casefold()] < 0:
            extra.append(word)
    return extra
