"""A shallow reading of one English sentence: its subject, its phrases, what it denies and when it holds.

It goes by function words and endings, with no model, and is sometimes wrong. So it only ever serves to hold a
finding back.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from sayso.detect import lexicon
from sayso.detect.words import Kind, Word, split_words

MAX_CHARACTERS = 1200  # About what the model reads of one sentence. Bounds the work on text with no full stops.
_BREAKS = frozenset({":", "=", "-", "--", "\u2013", "\u2014"})
_ADVERBS = frozenset({"never", "always", "also", "only", "now", "still", "not", "just", "already", "no", "longer"})
_KNOWN_VERBS = lexicon.COMMANDS | lexicon.NOUN_VERBS | lexicon.STATIVES | lexicon.MANY_VALUED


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
    fronted, rest = _front(_without_asides(words))
    label, rest = _label(rest)
    verb = 0 if _is_instruction(rest) else _find_verb(rest)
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


def _without_asides(words: Sequence[Word]) -> list[Word]:
    kept, depth = [], 0
    for word in words:
        depth += word.text == "("
        if not depth:
            kept.append(word)
        depth -= depth > 0 and word.text == ")"
    return kept


def _front(words: list[Word]) -> tuple[list[Word], list[Word]]:
    """Split off an opening such as "In staging," or "Locally"."""
    if len(words) < 3:
        return [], words
    first = words[0]
    if first.kind is Kind.FUNCTION and first.text in lexicon.PREPOSITIONS | lexicon.CONDITIONS:
        commas = [index for index, word in enumerate(words) if word.text in (",", ":")]
        if commas:
            return words[: commas[0]], words[commas[0] + 1 :]
        openers = lexicon.ARTICLES | lexicon.PRONOUNS | lexicon.COMMANDS
        end = next((index for index in range(2, len(words)) if words[index].text in openers), 2)
        return words[:end], words[end:]
    if first.text in lexicon.PLACES:
        return words[:1], words[1 + (words[1].text == ",") :]
    if words[1].text == "," and (first.kind is Kind.FUNCTION or first.text.endswith("ly")):
        return [], words[2:]
    participle = first.text.endswith("ed") or first.text in lexicon.IRREGULAR_PAST
    if participle and words[1].text in lexicon.PREPOSITIONS:
        # "Founded in 1890, the college" starts at the comma.
        return [], words[next((index + 1 for index, word in enumerate(words) if word.text == ","), 0) :]
    return [], words


def _label(words: list[Word]) -> tuple[list[Word], list[Word]]:
    """Split "`src/` - the sources" or "Timeout: 30 s" into a label, which acts as the subject, and the rest."""
    for index, word in enumerate(words[:8]):
        if index and word.text in _BREAKS and index + 1 < len(words):
            return words[:index], words[index + 1 :]
        if word.text in lexicon.AUXILIARIES or (index == 0 and word.text in lexicon.COMMANDS):
            break
    return [], words


def _is_instruction(words: Sequence[Word]) -> bool:
    if len(words) < 2:
        return False
    first, second = words[0], words[1]
    if first.text == "do" or (first.text in ("only", "also") and second.text in lexicon.COMMANDS | lexicon.NOUN_VERBS):
        return _main_auxiliary(words[2:]) is None or first.text == "do"
    if first.kind is Kind.IDENTIFIER or second.text in lexicon.AUXILIARIES:
        return False
    if first.text in lexicon.COMMANDS:
        return True
    if first.kind is Kind.PLAIN and (second.text in lexicon.DETERMINERS or second.text in ("up", "out")):
        return not first.text.endswith("ing") and _main_auxiliary(words) is None
    if first.text not in lexicon.NOUN_VERBS:
        return False
    verb = _find_verb(words)
    if verb is None or not second.is_content:
        return True
    # "Mark slow tests with a label" has a plural where "Test data comes from a seed" has a verb.
    after = words[verb + 1].text if verb + 1 < len(words) else ""
    doubtful = words[verb].is_content and _is_plural(words[verb]) and after not in lexicon.DETERMINERS
    return doubtful and words[verb].text.removesuffix("s") not in lexicon.STATIVES


def _main_auxiliary(words: Sequence[Word]) -> int | None:
    for index, word in enumerate(words):
        if word.kind is Kind.FUNCTION and word.text in lexicon.AUXILIARIES:
            coordinated = index and words[index - 1].text in ("and", "or", "to")
            return None if coordinated else index
        if word.kind is Kind.MARK or (word.kind is Kind.FUNCTION and word.text in lexicon.CONNECTIVES):
            return None
    return None


def _find_verb(words: Sequence[Word]) -> int | None:
    auxiliary = _main_auxiliary(words)
    verb = auxiliary or None
    relative = False
    habit = next((index for index in range(1, min(len(words), 8)) if _used_to(words, index)), None)
    if habit:
        return habit
    for index in range(1, auxiliary or min(len(words), 16)):
        word = words[index]
        if word.text in ("that", "which", "who"):
            relative = True
        elif (word.kind is Kind.FUNCTION and word.text in lexicon.AUXILIARIES) or _looks_finite(words, index):
            # "The debug logs for the API are kept": before an auxiliary, only a verb with an object of its own wins.
            if auxiliary and words[index + 1].text not in lexicon.DETERMINERS:
                continue
            if not relative or words[index - 1].is_content:
                verb = index
                break
    while verb and verb > 1 and words[verb - 1].text in _ADVERBS | lexicon.FORMERLY:
        verb -= 1
    return verb


def _used_to(words: Sequence[Word], index: int) -> bool:
    """True of "the wiki used to run on", and not of "the key used to sign releases is kept in"."""
    return [word.text for word in words[index : index + 2]] == ["used", "to"] and _main_auxiliary(words) is None


def _looks_finite(words: Sequence[Word], index: int) -> bool:
    word = words[index]
    before = next((other for other in reversed(words[:index]) if other.text not in _ADVERBS), None)
    after = words[index + 1] if index + 1 < len(words) else None
    if word.kind is not Kind.PLAIN or before is None or word.text.endswith(("ly", "ing")):
        return False
    if not (before.is_content or before.text in lexicon.PRONOUNS) or (after and after.text in ("of", "'s", ",")):
        return False
    if word.text in lexicon.IRREGULAR_PAST or word.text.endswith("ed"):
        return True
    if before.quantity is not None and before is words[0]:
        return False
    if _is_plural(word):
        # In "Reset links expire", the word in -s is a noun and the verb comes next.
        if after is None or after.kind is not Kind.PLAIN or word.text.removesuffix("s") in lexicon.STATIVES:
            return True
        following = words[index + 2].text if index + 2 < len(words) else ""
        if following.endswith("s") and following[:-1] in lexicon.STATIVES | lexicon.MANY_VALUED:
            return False
        return after.text not in lexicon.STATIVES | lexicon.COMMANDS and after.text not in _ADVERBS | {"rarely"}
    if word.text not in _KNOWN_VERBS and after is not None and after.kind is Kind.PLAIN and _is_plural(after):
        return False  # "The orders service depends"
    return _is_plural(before) or before.text in ("i", "we", "you", "they", "people", "men", "women", "children")


def _is_plural(word: Word) -> bool:
    return word.text.endswith("s") and not word.text.endswith(("ss", "us", "is")) and word.quantity is None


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
    verb = next((word.text for word in predicate if word.text not in _ADVERBS | lexicon.FORMERLY), "")
    if verb == "will":
        return Tense.FUTURE
    past = verb in lexicon.IRREGULAR_PAST or (verb.endswith("ed") and not verb.endswith("eed"))
    return Tense.PAST if past else Tense.PRESENT
