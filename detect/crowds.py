"""Subjects that many notes share, and notes that share none, found by their words alone."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

from sayso.detect import vocabulary
from sayso.store.terms import stem

CROWD = 8  # The fewest notes that make a crowd.
MOST_TERMS = 4
_READ_CHARACTERS = 400  # A note names its subject early.
_TOKEN = re.compile(r"\w+(?:[-./:]\w+)*|[,;:.()]")
_NO_SUBJECT = vocabulary.COMMANDS | vocabulary.STATIVES | vocabulary.RELATIONS


@dataclass(frozen=True)
class Crowd:
    key: str  # Stays the same as the crowd grows.
    terms: list[str]  # The words that nearly all of its notes share.
    texts: list[str]


def find(texts: Sequence[str]) -> list[Crowd]:
    """A subject is a note's first content word, an identifier, or two content words side by side. Largest first."""
    read = list(map(_terms, texts))
    holders: defaultdict[str, list[int]] = defaultdict(list)
    for number, terms in enumerate(read):
        held = [term for term in terms if term]
        subjects = {*held[:1], *(term for term in held if not term.isalpha())}
        for subject in subjects | {f"{one} {other}" for one, other in pairwise(terms) if one and other}:
            holders[subject].append(number)
    crowds, taken = [], set[int]()
    large = (subject for subject, numbers in holders.items() if len(numbers) >= CROWD)
    for subject in sorted(large, key=lambda subject: (-len(holders[subject]), -subject.count(" "), subject)):
        numbers = holders[subject]
        if 2 * len(taken.intersection(numbers)) < len(numbers):
            taken.update(numbers)
            members = [texts[number] for number in numbers]
            crowds.append(Crowd(subject, _shared(subject, members[:200]), members))
    return crowds


def apart(texts: Sequence[str]) -> list[int]:
    """The indexes of the texts that share no content word with another."""
    read = [set(filter(None, _terms(text))) for text in texts]
    holders = Counter(term for terms in read for term in terms)
    return [number for number, terms in enumerate(read) if all(holders[term] == 1 for term in terms)]


def _terms(text: str) -> list[str | None]:
    return [_term(token) for token in _TOKEN.findall(text[:_READ_CHARACTERS].lower())]


@lru_cache(maxsize=65_536)
def _term(token: str) -> str | None:
    if len(token) < 2 or token in vocabulary.FUNCTION_WORDS or not any(character.isalpha() for character in token):
        return None
    if token in _NO_SUBJECT or token.removesuffix("s") in _NO_SUBJECT:
        return None
    return stem(token) if token.isalpha() else token


def _shared(subject: str, texts: list[str]) -> list[str]:
    counts: Counter[str] = Counter()
    spelled: dict[str, str] = {}
    for text in texts:
        terms = {term: token for token in _TOKEN.findall(text[:_READ_CHARACTERS].lower()) if (term := _term(token))}
        counts.update(terms.keys())
        spelled = terms | spelled
    common = (term for term, count in counts.most_common() if count >= 0.8 * len(texts))
    return [spelled[term] for term in dict.fromkeys([*subject.split(), *common])][:MOST_TERMS]
