"""What to show a reader of a dispute. Needs no model."""

import re
from collections import Counter
from difflib import SequenceMatcher

Span = tuple[int, int]
MAX_ALIGNED = 100 * 100  # Pairs of words. Aligning can take cubic time, so longer stretches are compared as sets.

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


def differing_spans(prior: str, new: str) -> tuple[list[Span], list[Span]]:
    """Where the texts differ, in each. Unlike `differing_words`, this tells which "not" is the extra one."""
    words = [list(_WORD.finditer(text)) for text in (prior, new)]
    left, right = ([word[0].casefold() for word in side] for side in words)
    start = in_common(left, right)
    end = in_common(left[start:][::-1], right[start:][::-1])
    left, right = left[start : len(left) - end], right[start : len(right) - end]
    blocks = (
        SequenceMatcher(None, left, right, autojunk=False).get_matching_blocks()
        if len(left) * len(right) <= MAX_ALIGNED
        else None
    )

    def spans(side: int, own: list[str], others: list[str]) -> list[Span]:
        if blocks is None:
            held = set(others)
            shared = {at for at, word in enumerate(own) if word in held}
        else:
            shared = {at for block in blocks for at in range(block[side], block[side] + block.size)}
        return [words[side][start + at].span() for at in range(len(own)) if at not in shared]

    return spans(0, left, right), spans(1, right, left)


def in_common(one: list[str], other: list[str]) -> int:
    """How many words they start with alike."""
    unlike = (at for at, (ours, theirs) in enumerate(zip(one, other, strict=False)) if ours != theirs)
    return next(unlike, min(len(one), len(other)))


def _beyond(words: list[str], others: list[str]) -> list[str]:
    unmatched = Counter(word.casefold() for word in others)
    extra = []
    for word in words:
        unmatched[word.casefold()] -= 1
        if unmatched[word.casefold()] < 0:
            extra.append(word)
    return extra
