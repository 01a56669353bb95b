"""Cutting a note into sentences and words."""

import re
import threading
import unicodedata
from dataclasses import dataclass
from enum import Enum, auto

import Stemmer

from sayso.detect.wording import lexicon
from sayso.detect.wording.quantities import Quantity, find_quantities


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
_SENTENCE_END = re.compile(r"(?:(?<=[a-z]{2}[.!?])|(?<=[A-Z]{2}[.!?])|(?<=[\d`)\"%][.!?]))[ \t]+(?=[A-Z`])|\n")
_CLAUSE_END = re.compile(
    r";\s|\s[-\u2013\u2014]\s|,\s(?=(?:and|but|so|because|since|as|which)\s)|\s(?=(?:but|because)\s)"
)
_ABBREVIATION = re.compile(r"\b(?:Mrs?|Ms|Dr|St|Jr|Sr|Mt|No|Inc|Co|Corp|Ltd|Bros|Prof|Gen|Lt|vs|approx)\.$")
_BULLET = re.compile(r"^(?:[-*+\u2022]|#{1,6}|\d{1,2}[.)])\s+")
_OPERATORS = str.maketrans({"\u2265": ">=", "\u2264": "<=", "\u2260": "!=", "`": ""})
_local = threading.local()


def stem(word: str) -> str:
    if not hasattr(_local, "stemmer"):  # A stemmer must not be shared between threads.
        _local.stemmer = Stemmer.Stemmer("english", 0)  # With no cache, which each thread would fill anew.
    return str(_local.stemmer.stemWord(word))


def sentences(text: str) -> list[str]:
    """Split at full stops and list items. A line that was only wrapped is joined to the one before."""
    found: list[str] = []
    for piece in _SENTENCE_END.split(text):
        piece = " ".join(piece.split())
        wrapped = piece[:1].islower() and found and found[-1][-1] not in ".!?" and len(found[-1]) > 60
        if piece and found and (wrapped or _ABBREVIATION.search(found[-1][-8:])):
            found[-1] += f" {piece}"
        elif any(character.isalnum() for character in piece):
            found.append(_BULLET.sub("", piece))
    return found


def clauses(sentence: str) -> list[str]:
    return [clause.strip() for clause in _CLAUSE_END.split(sentence) if clause.strip()] or [sentence]


def symbols(text: str) -> list[str]:
    """The operators, currency signs and pictographs, in order. `split_words` passes over most of them."""
    found = re.findall(r"!(?=[=\w])|[^\w\s!]", text.translate(_OPERATORS))
    return [each for each in found if each == "!" or unicodedata.category(each).startswith("S")]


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
    if bare == token and text in lexicon.FUNCTION_WORDS and not acronym and not compound:
        return Word(text, Kind.FUNCTION, start, end, text)
    if not bare.replace("'", "").isalpha():
        parts = frozenset(stem(part) for part in re.findall(r"[^\W_]+", text))
        return Word(text, Kind.IDENTIFIER, start, end, text.strip("/") or text, parts)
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
