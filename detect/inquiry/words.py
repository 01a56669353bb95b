"""Cutting a note into sentences and words."""

import re
import threading
from dataclasses import dataclass
from enum import Enum, auto

import Stemmer

from sayso.detect import parts
from sayso.detect.inquiry import vocabulary
from sayso.detect.quantities import Quantity, find_quantities


class Kind(Enum):
    PLAIN = auto()
    NAME = auto()  # Capitalised, other than for opening the sentence.
    IDENTIFIER = auto()  # Code, a path, a version: compared letter for letter.
    QUANTITY = auto()
    FUNCTION = auto()
    MARK = auto()


@dataclass(frozen=True, slots=True)
class Word:
    text: str  # In lower case.
    kind: Kind
    start: int
    end: int
    key: str  # Equal for two forms of one word.
    parts: frozenset[str] = frozenset()  # The keys of the words inside an identifier.
    quantity: Quantity | None = None

    @property
    def is_content(self) -> bool:
        return self.kind not in (Kind.FUNCTION, Kind.MARK)

    @property
    def is_specific(self) -> bool:
        """Whether it picks out one thing, so that no other word is its synonym."""
        return self.is_content and self.kind is not Kind.PLAIN


_TOKEN = re.compile(
    r"""`[^`\n]{1,200}`
    | (?:ca(?=nnot\b)n | \w+?(?=n't\b) | n't\b | '(?:s|re|ll|ve|m)\b)
    | (?:(?<!\w)(?:--?|[./~$@\#]{1,3}))?\w+(?:(?:[-./@=]|::?|://|'(?!(?:s|re|ll|ve|m)\b))\w+)*(?:\+\+|\#|/|\(\))?
    | [,;:()\u2013\u2014] | (?<=\ )(?:--?|=)(?=\ )""",
    re.VERBOSE | re.IGNORECASE,
)
_CONTRACTED = {"n't": "not", "ca": "can", "wo": "will", "'re": "are", "'ll": "will", "'ve": "have", "'m": "am"}
_BULLET = re.compile(r"^(?:[-*+\u2022]|#{1,6}|\d{1,2}[.)])\s+")
_local = threading.local()


def stem(word: str) -> str:
    if not hasattr(_local, "stemmer"):  # A stemmer must not be shared between threads.
        _local.stemmer = Stemmer.Stemmer("english", 0)  # With no cache, which each thread would fill anew.
    return str(_local.stemmer.stemWord(word))


def sentences(text: str) -> list[str]:
    return [_BULLET.sub("", " ".join(text[start:end].split())) for start, end in parts.sentences(text)]


def split_words(sentence: str) -> list[Word]:
    text = sentence.replace("\u2019", "'")
    quantities = {start: (end, quantity) for start, end, quantity in find_quantities(text)}
    words: list[Word] = []
    position = 0
    while match := _TOKEN.search(text, position):
        start, position = match.span()
        start += match[0][0] in "$~" and start + 1 in quantities
        if start in quantities and not (words and words[-1].text == "no" and match[0] == "one"):
            position, quantity = quantities[start]
            key = f"{quantity.dimension}:{quantity.value}"
            words.append(Word(text[start:position].lower(), Kind.QUANTITY, start, position, key, quantity=quantity))
        elif re.fullmatch(r"[^\W\d_]+(?:-[^\W\d_]+)+", match[0]):
            for part in re.finditer(r"[^-]+", match[0]):
                words.append(_word(part[0], start + part.start(), first=not words, compound=True))
        else:
            words.append(_word(match[0], start, first=not words))
    return words


def _word(token: str, start: int, *, first: bool, compound: bool = False) -> Word:
    end = start + len(token)
    bare = token.strip("`")
    text = _CONTRACTED.get(bare.lower(), bare.lower()) if bare.islower() or first or "'" in bare else bare.lower()
    if bare == token and not any(character.isalnum() for character in token):
        return Word(text, Kind.MARK, start, end, text)
    acronym = text in ("us", "it", "who", "a") and token.isupper() and not (first and text == "a")
    if bare == token and text in vocabulary.FUNCTION_WORDS and not acronym and not compound:
        return Word(text, Kind.FUNCTION, start, end, text)
    if not bare.replace("'", "").isalpha():
        inner = frozenset(stem(part) for part in re.findall(r"[^\W_]+", text))
        return Word(text, Kind.IDENTIFIER, start, end, text.strip("/") or text, inner)
    if bare != token:
        return Word(text, Kind.IDENTIFIER, start, end, stem(text))
    if len(token) > 2 and token[:-1].isupper() and token[-1] == "s":
        return Word(text, Kind.NAME, start, end, stem(text[:-1]))  # The stemmer leaves "PRs" as it is.
    if token[0].isupper() and len(short := re.sub(r"(?:db|ql|js|lang)$", "", text)) >= 4:
        text_key = stem(short)  # One product goes by Mongo and MongoDB, or Postgres and PostgreSQL.
    else:
        text_key = stem(text)
    named = not (token[1:] if first else token).islower() and token.lower() != token and len(token) > first
    return Word(text, Kind.NAME if named else Kind.PLAIN, start, end, text_key)
