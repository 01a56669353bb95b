"""Reasons why two sentences can both be true, whatever an NLI model makes of them.

Such a model was taught that its two sentences describe one scene, so it reads any difference as a conflict. Two notes
conflict only when they speak of the same thing, in the same place, at the same time.
"""

from collections.abc import Sequence
from enum import StrEnum

from sayso.detect import lexicon
from sayso.detect.claim import Claim, Tense
from sayso.detect.words import Kind, Word, stem

_MANY_VALUED = frozenset(stem(word) for word in lexicon.MANY_VALUED)
_REPEATABLE = frozenset(stem(word) for word in lexicon.REPEATABLE)
_SINGLE_HOLDER = frozenset(stem(word) for word in lexicon.SINGLE_HOLDER)


class Veto(StrEnum):
    OTHER_SUBJECT = "other subject"
    OTHER_SCOPE = "other scope"
    OTHER_TIME = "other time"
    ANOTHER_VALUE = "another value"


def veto(one: Claim, other: Claim) -> Veto | None:
    """The same in either order."""
    if _other_subject(one, other):
        return Veto.OTHER_SUBJECT
    if _other_scope(one, other):
        return Veto.OTHER_SCOPE
    if _dated(one, other) or _dated(other, one):
        return Veto.OTHER_TIME
    if _another_value(one, other):
        return Veto.ANOTHER_VALUE
    return None


def _other_subject(one: Claim, other: Claim) -> bool:
    if not (one.phrase("subject") and other.phrase("subject")):
        return False
    if _narrower(one, other) or _narrower(other, one):
        return True
    ours, theirs = other.lacks(one.subject), one.lacks(other.subject)
    if [word.key for word in one.predicate] == [word.key for word in other.predicate] and _same_amount(one, other):
        # Only the subjects differ. That is a conflict if there is room for one alone, or if it is their number.
        return bool(ours or theirs) and not (_single_holder(one) or (_counts(one, ours) and _counts(other, theirs)))
    if not (ours and theirs):
        parallel = bool(one.predicate and other.predicate) and one.predicate[0].text == other.predicate[0].text
        return parallel and _own_name(one, other) and _own_name(other, one)
    siblings = one.phrase("subject")[-1].key == other.phrase("subject")[-1].key or (
        len(ours) < len(one.phrase("subject")) and len(theirs) < len(other.phrase("subject")) and _shared_word(one, other)
    )
    named = _is_named(one, ours) and _is_named(other, theirs)
    return named or (_same_amount(one, other) and (siblings or _verb(one) == _verb(other)))


def _shared_word(one: Claim, other: Claim) -> bool:
    return not {word.key for word in one.phrase("subject")}.isdisjoint(word.key for word in other.phrase("subject"))


def _same_amount(one: Claim, other: Claim) -> bool:
    """False for "all strings" beside "only long strings", where the narrower subject is the point at issue."""
    limits = [claim.subject[0].text in ("only", "no", "nobody", "none", "neither") for claim in (one, other)]
    return limits[0] == limits[1]


def _own_name(one: Claim, other: Claim) -> bool:
    keys = {word.key for word in other.subject}
    return any(word.key not in keys and (word.is_specific or word.start == 0) for word in one.phrase("subject"))


def _narrower(one: Claim, other: Claim) -> bool:
    """Whether one speaks of "Falcon 9" or "Ana's sister", and the other of Falcon or Ana."""
    texts = [word.text for word in one.subject]
    shorter = [word.text for word in other.subject]
    if len(shorter) < len(texts) and texts[: len(shorter)] == shorter and one.subject[len(shorter)].is_specific:
        return not other.mentions(one.subject[len(shorter)]) and _verb(one) == _verb(other)
    if "'s" not in texts or other.has(["'s", "of"]):
        return False
    owner, owned = one.subject[: texts.index("'s")], one.subject[texts.index("'s") :]
    return not other.lacks(owner) and bool(other.lacks(owned)) and _verb(one) == _verb(other) != ""


def _is_named(claim: Claim, words: Sequence[Word]) -> bool:
    # A singular that opens a sentence with no article is a name, though its capital proves nothing.
    bare = len(claim.subject) == 1 and not claim.subject[0].text.endswith("s")
    return bare or any(word.is_specific for word in words)


def _counts(claim: Claim, words: Sequence[Word]) -> bool:
    """Whether the words are the "three" of "three nurses", and not the "3" of "room 3" or of "3 Leonis"."""
    subject = claim.phrase("subject")
    return list(words) == subject[:1] and words[0].quantity is not None and subject[-1].kind is Kind.PLAIN


def _single_holder(claim: Claim) -> bool:
    texts = [word.text for word in claim.predicate]
    if len(texts) > 2 and texts[0] in lexicon.COPULAS and (texts[1] in ("the", "our") or "'s" in texts[2:4]):
        return True
    return bool(texts) and claim.predicate[0].key in _SINGLE_HOLDER


def _verb(claim: Claim) -> str:
    """The key of the word after the auxiliaries, or "" when the verb is a bare "is" or "has"."""
    verbs = claim.phrase("verb")
    copula = any(word.text in lexicon.COPULAS for word in claim.predicate[:3])
    return verbs[0].key if verbs and (not copula or verbs[0].text.endswith(("ed", "en"))) else ""


def _other_scope(one: Claim, other: Claim) -> bool:
    """Each names a place or a condition that the other does not, and they differ in something else besides."""
    ours, theirs = _scope(one, other), _scope(other, one)
    for role in ours.keys() & theirs.keys():
        if role == "front" or one.negative != other.negative or _switched(one, other):
            return True
        if _changed_roles(one, other, ours[role]) & _changed_roles(other, one, theirs[role]):
            return True
    return False


def _switched(one: Claim, other: Claim) -> bool:
    return one.has(["off"]) != other.has(["off"])


def _changed_roles(claim: Claim, other: Claim, scope: Sequence[Word]) -> set[str]:
    """The parts of the sentence, other than its scope, that hold a word which the other lacks."""
    return {
        phrase.role
        for phrase in claim.phrases
        if phrase.role not in ("subject", "aside")
        and any(word not in scope for word in other.lacks(phrase.words))
        # A change of verb is a change of value only where the two otherwise run in step: "enabled", "disabled".
        and (phrase.role != "verb" or [own.role for own in claim.phrases] == [its.role for its in other.phrases])
    } | ({"value"} if _has_figure([word for word in other.lacks(claim.predicate) if word not in scope]) else set())


def _scope(claim: Claim, other: Claim) -> dict[str, list[Word]]:
    found: dict[str, list[Word]] = {}
    for phrase in claim.phrases:
        missing = other.lacks(phrase.words)
        if not missing or not (phrase.fronted or phrase.role in lexicon.SCOPES):
            continue
        if phrase.fronted:
            found["front"] = missing
        found["when" if phrase.role in lexicon.CONDITIONS else phrase.role] = missing
    return found


def _dated(one: Claim, other: Claim) -> bool:
    """Whether `one` is set in the past or the future, and `other` is not."""
    if _formerly(one):
        return not _formerly(other)
    if one.tense is other.tense:
        return False
    if one.tense is Tense.FUTURE:
        return one.has(lexicon.LATER) or _names_a_year(one)
    if one.tense is Tense.PAST:
        return one.has(lexicon.DATING) or (_names_a_year(one) and not _names_a_year(other))
    return False


def _formerly(claim: Claim) -> bool:
    verb = [word.text for word in claim.predicate[:3]]
    opening = {word.text for word in (*claim.words[:1], *claim.predicate[:3])}
    return verb[:2] == ["used", "to"] or not opening.isdisjoint(lexicon.FORMERLY)


def _names_a_year(claim: Claim) -> bool:
    return any(
        word.quantity is not None
        and (word.quantity.dimension == "date" or (len(word.text) == 4 and 1000 < word.quantity.value < 2200))
        for word in claim.content
    )


def _another_value(one: Claim, other: Claim) -> bool:
    """Both add to a list: two things supported, or two things forbidden."""
    if one.negative != other.negative or len(one.denials) != len(other.denials):
        return False
    if one.has(lexicon.EXCLUSIVES) or other.has(lexicon.EXCLUSIVES):
        return False
    ours, theirs = other.lacks(one.predicate), one.lacks(other.predicate)
    if not (ours and theirs) or (_has_figure(ours) and _has_figure(theirs)):
        return False
    if one.has(lexicon.ADDITIVES) != other.has(lexicon.ADDITIVES) and _verb(one) == _verb(other) != "":
        return True
    if one.negative:
        return True
    if one.instruction and other.instruction:
        further = other.lacks(one.phrase("object")) == ours and one.lacks(other.phrase("object")) == theirs
        return further and _verb(one) == _verb(other) and _verb(one) in _REPEATABLE
    return bool(_relations(one) & _relations(other)) and not other.lacks(one.subject) + one.lacks(other.subject)


def _has_figure(words: Sequence[Word]) -> bool:
    return any(word.quantity is not None or any(character.isdigit() for character in word.text) for word in words)


def _relations(claim: Claim) -> set[str]:
    """The many-valued relations that the claim's verb expresses."""
    texts = [word.text for word in claim.predicate[:6]]
    if claim.instruction or not texts or (texts[0] in lexicon.COPULAS and "by" in texts[:3]):
        return set()
    relations = {word.key for word in claim.phrase("verb")} & _MANY_VALUED
    if texts[0] in ("can", "may"):
        relations.add(f"can {_verb(claim)}")
    if texts[1:2] in (["a"], ["an"]) and not {"in", "of", "on", "for"}.isdisjoint(texts[3:5]):
        # "has an office in Porto" and "is a member of the board" are each one of several.
        noun = claim.predicate[2]
        if texts[0] in ("has", "have") or noun.text.endswith(("er", "or")):
            relations.add(f"a {noun.key}")
    return relations
