"""Whether two sentences speak of different things. Most false alarms of a bare NLI model are of this kind."""

from collections.abc import Sequence
from itertools import pairwise, takewhile

from sayso.detect.wording import lexicon
from sayso.detect.wording.claim import Claim
from sayso.detect.wording.words import Kind, Word, stem

_SINGLE_HOLDER = frozenset(stem(word) for word in lexicon.SINGLE_HOLDER)


def other_subject(one: Claim, other: Claim) -> bool:
    """In the main: each subject has a word that the other sentence lacks."""
    if not (one.phrase("subject") and other.phrase("subject")):
        return False
    if _narrower(one, other) or _narrower(other, one):
        return True
    ours, theirs = other.lacks(one.subject), one.lacks(other.subject)
    if [word.key for word in one.predicate] == [word.key for word in other.predicate] and _equally_limited(one, other):
        # Only the subjects differ. That is a conflict if there is room for one alone, or if it is their number.
        return bool(ours or theirs) and not (_single_holder(one) or (_counts(one, ours) and _counts(other, theirs)))
    if not (ours and theirs):
        parallel = bool(one.predicate and other.predicate) and one.predicate[0].text == other.predicate[0].text
        if not (parallel and (_shared_word(one, other) or one.verb == other.verb != "")):
            return False
        longer_name = _extends_name(one, ours) or _extends_name(other, theirs)
        return longer_name or (_own_name(one, other) and _own_name(other, one))
    named = _is_named(one, ours) and _is_named(other, theirs)
    return named or (_equally_limited(one, other) and (_shared_word(one, other) or one.verb == other.verb))


def _shared_word(one: Claim, other: Claim) -> bool:
    return not {word.key for word in one.phrase("subject")}.isdisjoint(word.key for word in other.phrase("subject"))


def _equally_limited(one: Claim, other: Claim) -> bool:
    """False for "all strings" beside "only long strings", where the narrower subject is the point at issue."""
    limits = [claim.subject[0].text in ("only", "no", "nobody", "none", "neither") for claim in (one, other)]
    return limits[0] == limits[1]


def _own_name(one: Claim, other: Claim) -> bool:
    """Whether the subject has a name that the other's subject lacks, even if the other has it further on."""
    keys = {word.key for word in other.subject}
    return any(word.key not in keys and (word.is_specific or word.start == 0) for word in one.phrase("subject"))


def _extends_name(claim: Claim, extra: Sequence[Word]) -> bool:
    """Whether one of the extra words is the "South" of "South Sudan"."""
    return any(word in extra and word.kind is name.kind is Kind.NAME for word, name in pairwise(claim.subject))


def _narrower(one: Claim, other: Claim) -> bool:
    """Whether one speaks of "Falcon 9" or "Ana's sister", and the other of Falcon or Ana."""
    texts = [word.text for word in one.subject]
    shorter = [word.text for word in other.subject]
    if len(shorter) < len(texts) and texts[: len(shorter)] == shorter and one.subject[len(shorter)].is_specific:
        return not other.mentions(one.subject[len(shorter)]) and one.verb == other.verb
    if "'s" not in texts or other.has(["'s", "of"]):
        return False
    owner, owned = one.subject[: texts.index("'s")], one.subject[texts.index("'s") :]
    return not other.lacks(owner) and bool(other.lacks(owned)) and one.verb == other.verb != ""


def _is_named(claim: Claim, words: Sequence[Word]) -> bool:
    # A singular that opens a sentence with no article is a name, though its capital proves nothing.
    bare = len(claim.subject) == 1 and not claim.subject[0].text.endswith("s")
    return bare or any(word.is_specific for word in words)


def _counts(claim: Claim, words: Sequence[Word]) -> bool:
    """Whether the words are the "three" of "three nurses", and not a number within a name, as in "room 3"."""
    subject = claim.phrase("subject")
    return list(words) == subject[:1] and words[0].quantity is not None and subject[-1].kind is Kind.PLAIN


def _single_holder(claim: Claim) -> bool:
    """Whether the predicate is a definite, unique role: "is the owner" or "leads the team", but not "leads a team"."""
    texts = [word.text for word in claim.predicate]
    role = takewhile(lambda text: text == "of" or text not in lexicon.PREPOSITIONS | lexicon.CONNECTIVES, texts)
    if not texts or not lexicon.INDEFINITES.isdisjoint(role):
        return False
    if len(texts) > 2 and texts[0] in lexicon.COPULAS:
        possessed = texts[1] in ("my", "our", "their") or "'s" in texts[2:5]
        return not lexicon.UNIQUE_ROLES.isdisjoint(texts[2:]) if possessed else texts[1] == "the"
    return claim.predicate[0].key in _SINGLE_HOLDER
