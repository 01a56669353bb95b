"""How the words of two notes differ. Needs no model."""

import re
import unicodedata
from collections import Counter, defaultdict
from typing import Literal

from sayso.detect.quantities import Quantity, find_quantities, in_one_spelling
from sayso.store.kinds import Span

# A word keeps its inner punctuation, so that `cache-01` and `v2.3` stay whole. Scripts without spaces go by character.
_UNSPACED = r"\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(
    rf"[{_UNSPACED}]|[-$./]{{0,2}}[^\W{_UNSPACED}]+(?:[-.,:/@'\u2019=]+[^\W{_UNSPACED}]+)*[%+#]*|[<>!=]=|[<>≤≥≠]"
)
_PIECE = re.compile(rf"{_WORD.pattern}|\s{{2,}}|[^ ]")  # All of a text but its single spaces.
_INERT = frozenset(["", "a", "an", "the", *".,;:'\"`\u2019\u201c\u201d\u3002\uff0c"])
_FIRST_PERSON = re.compile(
    r"(?<![\w./-])(?:I|[Mm]y|[Mm]e|[Ii]ch|[Mm]ein\w{0,2}|[Yy]o|[Mm]is?|[Jj]e|[Mm](?:on|a|es)|[Mm]eus?|[Mm]inhas?|Eu)(?![\w/-])"
    r"|\b[Jj]['\u2019]|我(?![们們])"
)
_NEGATION = re.compile(r"\b(?:not|no|never|cannot)\b|n['\u2019]t\b", re.IGNORECASE)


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


def same_words(prior: str, new: str) -> bool:
    """Whether they differ in nothing but case, punctuation, articles and the spelling of amounts."""
    prior, new = in_one_spelling(prior, new)
    ours, theirs = (
        [piece for piece in _PIECE.findall(text.casefold().rstrip("!")) if piece.strip() not in _INERT]
        for text in (prior, new)
    )
    return ours == theirs and _amounts(prior) == _amounts(new)  # Only case tells 8 MB from 8 Mb.


def negating_side(prior: str, new: str) -> Literal["prior", "new"] | None:
    """The text that has an English negation, if the other has none."""
    by_prior, by_new = (bool(_NEGATION.search(text)) for text in (prior, new))
    return None if by_prior == by_new else "prior" if by_prior else "new"


def speaks_of_its_author(text: str) -> bool:
    """Whether the same words from another author may be about someone else."""
    return bool(_FIRST_PERSON.search(text))


def differing_spans(prior: str, new: str) -> tuple[list[Span], list[Span]]:
    """Where the texts differ, in each. Outside these spans they are the same, in order, but for single spaces."""
    ours, theirs = _pieces(prior), _pieces(new)
    left, right = [prior[start:end] for start, end in ours], [new[start:end] for start, end in theirs]
    start = _in_common(left, right)
    end = _in_common(left[start:][::-1], right[start:][::-1])
    only_left, only_right = _unaligned(left[start : len(left) - end], right[start : len(right) - end])
    return _joined([ours[start + at] for at in only_left]), _joined([theirs[start + at] for at in only_right])


def _in_common(one: list[str], other: list[str]) -> int:
    """How many words they start with alike."""
    unlike = (at for at, (ours, theirs) in enumerate(zip(one, other, strict=False)) if ours != theirs)
    return next(unlike, min(len(one), len(other)))


def _amounts(text: str) -> list[Quantity]:
    return [amount for _, _, amount in find_quantities(text)]


def _beyond(words: list[str], others: list[str]) -> list[str]:
    unmatched = Counter(word.casefold() for word in others)
    extra = []
    for word in words:
        unmatched[word.casefold()] -= 1
        if unmatched[word.casefold()] < 0:
            extra.append(word)
    return extra


def _pieces(text: str) -> list[Span]:
    # To `re`, a vowel sign or a joiner is no letter, and a mark that began at one would break its word's shape.
    within = {ord(each): "a" for each in set(text) if unicodedata.category(each)[0] == "M" or each in "\u200c\u200d"}
    return [piece.span() for piece in _PIECE.finditer(text.translate(within))]


def _unaligned(left: list[str], right: list[str]) -> tuple[list[int], list[int]]:
    """The places in each that a longest common subsequence leaves out.

    Each row of the usual table is one integer, with a bit clear wherever the length grows (Hyyrö's bit-parallel
    method). `difflib` can take cubic time.
    """
    places: defaultdict[str, int] = defaultdict(int)
    for at, piece in enumerate(left):
        places[piece] |= 1 << at
    rows = [every := (1 << len(left)) - 1]
    for piece in right:
        matches = rows[-1] & places[piece]
        rows.append(((rows[-1] + matches) | (rows[-1] - matches)) & every)

    def length(ours: int, theirs: int) -> int:
        return ours - (rows[theirs] & ((1 << ours) - 1)).bit_count()

    only_left, only_right = set(range(len(left))), set(range(len(right)))
    ours, theirs = len(left), len(right)
    remaining = length(ours, theirs)
    while remaining:
        if left[ours - 1] == right[theirs - 1]:
            ours, theirs, remaining = ours - 1, theirs - 1, remaining - 1
            only_left.remove(ours)
            only_right.remove(theirs)
        elif length(ours - 1, theirs - 1) == remaining:  # First, so that of two swapped numbers both are marked.
            ours, theirs = ours - 1, theirs - 1
        elif rows[theirs] >> (ours - 1) & 1:
            ours -= 1
        else:
            theirs -= 1
    return sorted(only_left), sorted(only_right)


def _joined(spans: list[Span]) -> list[Span]:
    joined: list[Span] = []
    for start, end in spans:
        touches = joined and joined[-1][1] == start
        joined.append((joined.pop()[0] if touches else start, end))
    return joined
