"""A shallow reading of one English question: the words that an answer must cover, and what it is to supply."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from itertools import pairwise, takewhile

from sayso.detect.inquiry import vocabulary
from sayso.detect.inquiry.words import Kind, Word, split_words

MAX_CHARACTERS = 400  # Bounds the work on a question that is really a document.


class Wants(Enum):
    ANYTHING = auto()
    TIME = auto()
    FREQUENCY = auto()
    AMOUNT = auto()
    PERSON = auto()
    PLACE = auto()
    YES_OR_NO = auto()
    TOPIC = auto()  # Bare keywords.


_BY_OPENER = {"when": Wants.TIME, "where": Wants.PLACE}
_BY_OPENER |= dict.fromkeys(("who", "whom", "whose"), Wants.PERSON)
_BY_OPENER |= dict.fromkeys(("what", "whats", "which", "why", "how"), Wants.ANYTHING)
_BY_KIND = dict.fromkeys(("time", "day", "date", "month", "year", "soon", "late", "early"), Wants.TIME)
_BY_KIND |= dict.fromkeys(("often", "frequently"), Wants.FREQUENCY)
_BY_KIND |= dict.fromkeys(("long", "big", "large", "times", "money"), Wants.AMOUNT)


@dataclass(frozen=True, slots=True)
class Question:
    text: str
    words: tuple[Word, ...]
    wants: Wants
    topic: tuple[Word, ...]  # An answer has each of these, or says it in other words.
    kind: tuple[Word, ...] = ()  # The "database" of "Which database ...", in whose place an answer has "Postgres".
    value: tuple[Word, ...] = ()  # The part of `topic` that a yes-or-no question puts forward.


def read_question(text: str) -> Question:
    text = text[:MAX_CHARACTERS]
    words = split_words(text)
    wants, kind = _opening(words)
    content = [word for word in words if word.is_content and word not in kind]
    topic = [word for word in content if word.is_specific or word.text not in vocabulary.FRAMING]
    if not topic:
        topic, kind = kind or content, []
    elif wants is Wants.TOPIC and len(topic) > 1 and not topic[-1].is_specific:
        kind = [topic.pop()]  # "billing database" asks which database.
    if len(kind) == 1 and kind[0].text in _BY_KIND:
        wants, kind = _BY_KIND[kind[0].text], []
    kind = [word for word in kind if word.text not in vocabulary.FRAMING]
    value = _put_forward(words, topic) if wants is Wants.YES_OR_NO and len(topic) > 1 else []
    return Question(text, tuple(words), wants, tuple(topic), tuple(kind), tuple(value))


def _opening(words: Sequence[Word]) -> tuple[Wants, list[Word]]:
    texts = [word.text for word in words]
    at = next((index for index, text in enumerate(texts) if text in _BY_OPENER), None)
    indirect = at is not None and not {"know", "tell", "remember", "remind"}.isdisjoint(texts[:at])
    if texts and texts[0] in vocabulary.AUXILIARIES and not indirect:
        return Wants.YES_OR_NO, []
    if at is None:
        return Wants.TOPIC, []
    rest = words[at + 1 :]
    if texts[at] == "how" and rest and rest[0].text in ("many", "much"):
        return Wants.AMOUNT, [word for word in rest[1:2] if word.text in ("times", "money")]
    if texts[at] == "how" and rest and rest[0].kind is Kind.PLAIN:
        return Wants.AMOUNT, [rest[0]]
    return _BY_OPENER[texts[at]], _kind(rest) if texts[at] in ("what", "which") else []


def _kind(rest: Sequence[Word]) -> list[Word]:
    """The noun after "what" or "which"."""
    if len(rest) > 2 and rest[0].text in ("kind", "type", "sort") and rest[1].text == "of":
        rest = rest[2:]
    phrase = list(takewhile(lambda word: word.is_content, rest))
    after = rest[len(phrase)].text if len(phrase) < len(rest) else ""
    if after in vocabulary.AUXILIARIES or after == "of":
        return [word for word in phrase[-2:] if not word.is_specific or word is phrase[-1]]
    # The phrase runs on into the verb, as in "Which team owns billing?", or is the verb: "What caused it?"
    return phrase[:1] if len(phrase) > 1 and not phrase[0].text.endswith(("ed", "s")) else []


def _put_forward(words: Sequence[Word], topic: Sequence[Word]) -> list[Word]:
    """What is used, or else the closing names and amounts, or else the last word."""
    opening = takewhile(lambda word: word is topic[0] or word.is_specific, words[words.index(topic[0]) :])
    subject = [] if words[1].text in vocabulary.PRONOUNS else list(opening)
    later = [word for word in topic if word not in subject]
    used = [word for verb, word in pairwise(words) if verb.text in ("use", "using") and word in later]
    if used:  # In "Does billing use Redis for Acme?", Acme is not open to replacement.
        return [*used, *takewhile(lambda word: word.is_specific, words[words.index(used[0]) + 1 :])]
    closing = list(takewhile(lambda word: word.is_specific and word in later, reversed(words)))
    return closing or later[-1:]
