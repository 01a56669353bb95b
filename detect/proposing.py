"""The first stage: which pairs are worth a classifier's time. It can only say no."""

from sayso.detect.wording import lexicon
from sayso.detect.wording.claim import read
from sayso.detect.wording.words import Kind, Word, sentences, split_words, symbols


def share_a_subject(one: str, other: str) -> bool:
    """Whether both hold one name or identifier, one holds the other's subject, or they share a third of their words."""
    ours, theirs = _content(one), _content(other)
    shared = ours.keys() & theirs.keys()
    if any(ours[key].kind in (Kind.NAME, Kind.IDENTIFIER) for key in shared):
        return True
    if len(shared) * 3 >= min(len(ours), len(theirs)) > 0:
        return True
    subjects = (read(sentence).phrase("subject") for text in (one, other) for sentence in sentences(text)[:1])
    return any(subject and all(word.key in shared for word in subject) for subject in subjects)


def restates(one: str, other: str) -> bool:
    """Whether the texts differ in nothing but case, punctuation, articles and the spelling of amounts."""
    ours, theirs = _substance(one), _substance(other)
    return len(ours) == len(theirs) > 0 and all(map(_same, ours, theirs)) and symbols(one) == symbols(other)


def _content(text: str) -> dict[str, Word]:
    return {word.key: word for word in split_words(text) if word.is_content}


def _substance(text: str) -> list[Word]:
    return [word for word in split_words(text) if word.kind is not Kind.MARK and word.text not in lexicon.INERT]


def _same(one: Word, other: Word) -> bool:
    if one.quantity is not None and other.quantity is not None:
        return one.quantity.equals(other.quantity)
    return one.text == other.text
