"""Where the parts of an English sentence begin: an opening, a label, and the main verb."""

from collections.abc import Sequence

from sayso.detect.wording import lexicon
from sayso.detect.wording.words import Kind, Word

_BREAKS = frozenset({":", "=", "-", "--", "\u2013", "\u2014"})
_KNOWN_VERBS = lexicon.COMMANDS | lexicon.NOUN_VERBS | lexicon.STATIVES | lexicon.MANY_VALUED


def without_asides(words: Sequence[Word]) -> list[Word]:
    kept, depth = [], 0
    for word in words:
        depth += word.text == "("
        if not depth:
            kept.append(word)
        depth -= depth > 0 and word.text == ")"
    return kept


def split_front(words: list[Word]) -> tuple[list[Word], list[Word]]:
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


def split_label(words: list[Word]) -> tuple[list[Word], list[Word]]:
    """Split "`src/` - the sources" or "Timeout: 30 s" into a label, which acts as the subject, and the rest."""
    for index, word in enumerate(words[:8]):
        if index and word.text in _BREAKS and index + 1 < len(words):
            return words[:index], words[index + 1 :]
        if word.text in lexicon.AUXILIARIES or (index == 0 and word.text in lexicon.COMMANDS):
            break
    return [], words


def is_instruction(words: Sequence[Word]) -> bool:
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
    verb = find_verb(words)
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


def find_verb(words: Sequence[Word]) -> int | None:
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
    while verb and verb > 1 and words[verb - 1].text in lexicon.ADVERBS | lexicon.FORMERLY:
        verb -= 1
    return verb


def _used_to(words: Sequence[Word], index: int) -> bool:
    """True of "the wiki used to run on", and not of "the key used to sign releases is kept in"."""
    return [word.text for word in words[index : index + 2]] == ["used", "to"] and _main_auxiliary(words) is None


def _looks_finite(words: Sequence[Word], index: int) -> bool:
    word = words[index]
    before = next((other for other in reversed(words[:index]) if other.text not in lexicon.ADVERBS), None)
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
        return after.text not in lexicon.STATIVES | lexicon.COMMANDS and after.text not in lexicon.ADVERBS | {"rarely"}
    if word.text not in _KNOWN_VERBS and after is not None and after.kind is Kind.PLAIN and _is_plural(after):
        return False  # "The orders service depends"
    return _is_plural(before) or before.text in ("i", "we", "you", "they", "people", "men", "women", "children")


def _is_plural(word: Word) -> bool:
    return word.text.endswith("s") and not word.text.endswith(("ss", "us", "is")) and word.quantity is None
