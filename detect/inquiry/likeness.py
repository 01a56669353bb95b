"""Whether a text has a word of another, in any form, and which word it has in its place if not."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from sayso.detect.inquiry import vocabulary
from sayso.detect.inquiry.words import Kind, Word, stem

_GROUPS = [frozenset(map(stem, group)) for group in (*vocabulary.RELATED, *vocabulary.SYNONYMS)]
_RELATED = {key: frozenset().union(*(group for group in _GROUPS if key in group)) for keys in _GROUPS for key in keys}
# The stemmer keeps "editor" from "edit", and "postgresql" from "postgres".
_ENDINGS = frozenset({"", "s", "r", "d", "ed", "er", "ers", "or", "ors", "ter", "ing", "ship"})
_NUMBERED = re.compile(r"(\D{2,})\d+")
_PRODUCT_ENDINGS = frozenset({"", "ql", "db", "js", "lang"})


def repeats(words: Sequence[Word], word: Word) -> bool:
    """Whether one of the words is this one, or the same amount."""
    return any(same(own, word) for own in words if own.is_content) or _spelled_out(words, word)


def holds(words: Sequence[Word], word: Word) -> bool:
    """As `repeats`, but a related word will do, or part of an identifier."""
    return repeats(words, word) or any(_akin(own, word) for own in words if own.is_content)


def same(one: Word, other: Word) -> bool:
    if one.quantity is not None and other.quantity is not None:
        return one.quantity.equals(other.quantity)
    return one.key == other.key or one.text == other.text or _differ_by(one, other, _PRODUCT_ENDINGS)


def rivals(ours: Sequence[Word], theirs: Sequence[Word]) -> Iterator[tuple[Word, Word]]:
    """Each of our words with the one that they have in its place: "search service" against "billing service"."""
    for one, two in pairwise(ours):
        for first, second in pairwise(theirs):
            if two.is_content and same(two, second) and _unshared(one, first, ours, theirs):
                yield one, first
            named = second.kind in (Kind.NAME, Kind.QUANTITY) and (one.is_content or one.text == "of")
            if named and same(one, first) and _unshared(two, second, ours, theirs):
                yield two, second


def relabelled(ours: Sequence[Word], theirs: Sequence[Word]) -> list[Word]:
    """Our numbers that name a thing, as in "node 7", where they give that noun only other numbers."""
    labels = _labels(theirs)
    return [
        number
        for noun, number in _labels(ours)
        if (others := [other for key, other in labels if key == noun]) and not repeats(others, number)
    ]


def siblings(one: Word, other: Word) -> bool:
    """True of project-17 and project-18."""
    names = [_NUMBERED.fullmatch(word.key) if word.kind is Kind.IDENTIFIER else None for word in (one, other)]
    return names[0] is not None and names[1] is not None and names[0][1] == names[1][1] and one.key != other.key


def _labels(words: Sequence[Word]) -> list[tuple[str, Word]]:
    return [(noun.key, word) for noun, word in pairwise(words) if noun.is_content and word.text.isdecimal()]


def _unshared(one: Word, other: Word, ours: Sequence[Word], theirs: Sequence[Word]) -> bool:
    telling = all(word.is_content and word.text not in vocabulary.FRAMING for word in (one, other))
    return telling and not holds(theirs, one) and not holds(ours, other)


def _spelled_out(words: Sequence[Word], word: Word) -> bool:
    """Whether some words in a row make it up: "time zone" for "timezone", or "pull request" for "PR"."""
    if any(word.text in (one.text + two.text, one.key + two.text) for one, two in pairwise(words)):
        return True
    letters = word.text.removesuffix("s") if len(word.text) > 2 else word.text
    if word.kind is not Kind.NAME or not 1 < len(letters) < 4:
        return False
    return letters in "".join(own.text[:1] if own.kind in (Kind.PLAIN, Kind.NAME) else " " for own in words)


def _akin(own: Word, word: Word) -> bool:
    if word.kind is Kind.IDENTIFIER:  # `LOG_LEVEL` is in `LOG_LEVEL=debug`, but cache-1 is not in cache-12.
        pieces = own.text.replace("=", " ").replace("(", " ").split()
        return word.text in pieces or own.key.endswith(f"/{word.key}") or word.key in own.parts
    if word.kind is Kind.QUANTITY:
        return False
    if word.key in own.parts or not _RELATED.get(word.key, frozenset()).isdisjoint(
        (own.key, own.text.partition(":")[0])
    ):
        return True
    return word.kind is own.kind is Kind.PLAIN and _differ_by(own, word, _ENDINGS)


def _differ_by(one: Word, other: Word, endings: frozenset[str]) -> bool:
    if one.text[:4] != other.text[:4]:
        return False
    bases = [{word.text.removesuffix(ending) for ending in endings} for word in (one, other)]
    return any(len(base) > 3 for base in bases[0] & bases[1])
