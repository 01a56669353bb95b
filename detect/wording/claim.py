"""A shallow reading of one English sentence: its subject, its phrases, what it denies and when it holds.

It goes by function words and endings, with no model, and is sometimes wrong. So it only ever serves to hold a
finding back.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from sayso.detect.wording import grammar, lexicon
from sayso.detect.wording.words import Kind, Word, split_words

MAX_CHARACTERS = 1200  # About what the model reads of one sentence. Bounds the work on text with no full stops.


class Tense(Enum):
    PAST = auto()
    PRESENT = auto()
    FUTURE = auto()


@dataclass(frozen=True, slots=True)
class Phrase:
    role: str  # "subject", "verb", "object", or the preposition or connective that opens it.
    words: tuple[Word, ...]  # Content words only.
    fronted: bool = False  # It stands before the subject, as "In staging," does.


@dataclass(frozen=True)
class Claim:
    text: str
    words: tuple[Word, ...]
    content: tuple[Word, ...]
    keys: frozenset[str]
    subject: tuple[Word, ...]  # Empty for an instruction.
    predicate: tuple[Word, ...]  # From the verb on.
    phrases: tuple[Phrase, ...]
    denials: tuple[tuple[Word, ...], ...]  # The content words under each negation.
    negative: bool  # The main verb is negated.
    instruction: bool
    tense: Tense

    @property
    def verb_group(self) -> Sequence[Word]:
        return _verb_group(self.predicate)

    @property
    def verb(self) -> str:
        """The key of the word after the auxiliaries, or "" when the verb is a bare "is" or "has"."""
        verbs = self.phrase("verb")
        copula = any(word.text in lexicon.COPULAS for word in self.predicate[:3])
        return verbs[0].key if verbs and (not copula or verbs[0].text.endswith(("ed", "en"))) else ""

    def mentions(self, word: Word) -> bool:
        if word.quantity is not None:
            equal = any(own.quantity is not None and own.quantity.equals(word.quantity) for own in self.content)
            return equal or word.text in self.keys
        return word.key in self.keys

    def lacks(self, words: Iterable[Word]) -> list[Word]:
        return [word for word in words if word.is_content and not self.mentions(word)]

    def has(self, texts: Iterable[str]) -> bool:
        return not {word.text for word in self.words}.isdisjoint(texts)

    def phrase(self, *roles: str) -> list[Word]:
        return [word for phrase in self.phrases if phrase.role in roles for word in phrase.words]


def read(sentence: str) -> Claim:
    words = split_words(sentence[:MAX_CHARACTERS])
    fronted, rest = grammar.split_front(grammar.without_asides(words))
    label, rest = grammar.split_label(rest)
    verb = 0 if grammar.is_instruction(rest) else grammar.find_verb(rest)
    instruction = verb == 0 and not label
    if label:
        subject, predicate = label, rest
    else:
        subject, predicate = rest[: verb or 0], rest[verb or 0 :]
    if any(word.text in ("it", "he", "she", "they") for word in subject):
        subject = [word for word in subject if not word.is_content]
    phrases = [Phrase(fronted[0].text, _content(fronted[1:] or fronted), fronted=True)] if fronted else []
    phrases += [Phrase("subject", _content(subject)), *_phrases(predicate)]
    content = _content(words)
    opening = [*subject[:2], *_verb_group(predicate)]
    return Claim(
        text=sentence,
        words=tuple(words),
        content=content,
        keys=frozenset(key for word in content for key in (word.key, *word.parts)),
        subject=tuple(subject),
        predicate=tuple(predicate),
        phrases=tuple(phrase for phrase in phrases if phrase.words),
        denials=_denials(words),
        negative=sum(word.text in lexicon.NEGATIONS | lexicon.REFUSALS | lexicon.BANS for word in opening) % 2 == 1,
        instruction=instruction,
        tense=Tense.PRESENT if instruction or label or verb is None else _tense(predicate),
    )


def _content(words: Iterable[Word]) -> tuple[Word, ...]:
    return tuple(word for word in words if word.is_content)


def _verb_group(predicate: Sequence[Word]) -> Sequence[Word]:
    """The auxiliaries and adverbs, up to and including the first content word."""
    end = next((index for index, word in enumerate(predicate) if word.is_content), len(predicate))
    return predicate[: end + 1]


def _phrases(predicate: Sequence[Word]) -> list[Phrase]:
    phrases: list[Phrase] = []
    role, held = "verb", list[Word]()
    for word in predicate:
        opens = word.kind is Kind.FUNCTION and word.text in lexicon.PREPOSITIONS | lexicon.CONNECTIVES
        if word.kind is Kind.MARK or (opens and word.text != "of" and role not in lexicon.CONNECTIVES):
            phrases.append(Phrase(role, tuple(held)))
            role, held = (word.text if opens else "aside"), []
        elif role == "verb" and word.kind is Kind.PLAIN:
            phrases.append(Phrase(role, (word,)))
            role = "object"
        elif word.is_content:
            role = "object" if role == "verb" else role
            held.append(word)
        elif role == "verb" and word.text in lexicon.DETERMINERS:
            role = "object"
    return [*phrases, Phrase(role, tuple(held))]


def _denials(words: Sequence[Word]) -> tuple[tuple[Word, ...], ...]:
    """A negation reaches to the end of its clause; a ban, such as "is forbidden", reaches back to the start."""
    denials: list[list[Word]] = []
    clause: list[Word] = []
    denying = False
    for word, before in zip(words, [None, *words], strict=False):
        pair = (before.text if before else "", word.text)
        contrast = pair in (("instead", "of"), ("rather", "than")) or (
            word.text == "over" and any(other.key.startswith(("prefer", "favo", "priorit")) for other in clause)
        )
        if word.kind is not Kind.IDENTIFIER and (contrast or word.text in lexicon.NEGATIONS | lexicon.REFUSALS):
            denials.append([])
            denying = True
        elif word.text in lexicon.BANS and not denying:
            denials.append(list(clause))
        elif word.kind is Kind.MARK or word.text in ("but", "because", "so", "unless", "since", "except", "which"):
            denying, clause = False, []
        elif word.is_content:
            clause.append(word)
            if denying:
                denials[-1].append(word)
    return tuple(tuple(denial) for denial in denials if denial)


def _tense(predicate: Sequence[Word]) -> Tense:
    verb = next((word.text for word in predicate if word.text not in lexicon.ADVERBS | lexicon.FORMERLY), "")
    if verb == "will":
        return Tense.FUTURE
    past = verb in lexicon.IRREGULAR_PAST or (verb.endswith("ed") and not verb.endswith("eed"))
    return Tense.PAST if past else Tense.PRESENT
