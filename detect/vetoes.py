"""Reasons why two sentences can both be true, whatever an NLI model makes of them.

Such a model was taught that its two sentences describe one scene, so it reads any difference as a conflict. Two notes
conflict only when they speak of the same thing, in the same place, at the same time.
"""

from collections.abc import Sequence
from enum import StrEnum
from itertools import pairwise, takewhile

from sayso.detect.subjects import other_subject
from sayso.detect.wording import lexicon
from sayso.detect.wording.claim import Claim, Tense
from sayso.detect.wording.words import Kind, Word, stem

_MANY_VALUED = frozenset(stem(word) for word in lexicon.MANY_VALUED)
_REPEATABLE = frozenset(stem(word) for word in lexicon.REPEATABLE)


class Veto(StrEnum):
    NO_CLAIM = "no claim"
    OTHER_SUBJECT = "other subject"
    OTHER_SCOPE = "other scope"
    OTHER_ATTRIBUTE = "other attribute"
    OTHER_TIME = "other time"
    ANOTHER_VALUE = "another value"
    MORE_PRECISE = "more precise"


def veto(one: Claim, other: Claim) -> Veto | None:
    """The same in either order."""
    if _no_claim(one, other):
        return Veto.NO_CLAIM
    if other_subject(one, other):
        return Veto.OTHER_SUBJECT
    if _other_scope(one, other):
        return Veto.OTHER_SCOPE
    if _other_attribute(one, other):
        return Veto.OTHER_ATTRIBUTE
    if _more_precise(one, other) or _more_precise(other, one):
        return Veto.MORE_PRECISE
    if _dated(one, other) or _dated(other, one):
        return Veto.OTHER_TIME
    if _another_value(one, other):
        return Veto.ANOTHER_VALUE
    return None


def _no_claim(one: Claim, other: Claim) -> bool:
    """A question asserts nothing, and nor do two titles."""
    if any(claim.text.rstrip(" -=~*_").endswith("?") for claim in (one, other)):
        return True
    if any(claim.subject or claim.instruction or claim.denials or len(claim.words) > 8 for claim in (one, other)):
        return False
    ours, theirs = other.lacks(one.content), one.lacks(other.content)
    return any(word.kind is Kind.NAME for word in ours + theirs) and not any(map(_has_figure, (ours, theirs)))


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


def _other_attribute(one: Claim, other: Claim) -> bool:
    """Both give a value, each for something else: a read timeout and a write timeout, reads from and writes to."""
    ours, theirs = other.lacks(one.predicate), one.lacks(other.predicate)
    if not (any(word.is_specific for word in ours) and any(word.is_specific for word in theirs)):
        return False
    if _has_figure(ours) and _has_figure(theirs) and _qualified(one, ours) & _qualified(other, theirs):
        return True
    verbs = all(claim.verb and claim.verb not in rival.keys for claim, rival in ((one, other), (other, one)))
    return verbs and not one.instruction and not other.instruction and not _roles(one, ours) & _roles(other, theirs)


def _qualified(claim: Claim, own: Sequence[Word]) -> set[str]:
    """The nouns that one of these plain words stands before."""
    return {
        noun.key
        for phrase in claim.phrases
        for word, noun in pairwise(phrase.words)
        if word in own and word.kind is noun.kind is Kind.PLAIN and noun.start == word.end + 1
        if not noun.text.endswith(("ing", "ed")) and not word.text.endswith("s")
    }


def _roles(claim: Claim, own: Sequence[Word]) -> set[str]:
    return {phrase.role for phrase in claim.phrases if any(word.is_specific and word in own for word in phrase.words)}


def _more_precise(one: Claim, other: Claim) -> bool:
    """Whether `one` has "Node 20.11" for the other's "Node 20", and they differ in nothing else."""
    if len(one.words) != len(other.words):
        return False
    changed = [index for index, word in enumerate(one.words) if word.text != other.words[index].text]
    if len(changed) != 1 or not changed[0]:
        return False
    before, longer, shorter = one.words[changed[0] - 1], one.words[changed[0]], other.words[changed[0]]
    if not (longer.text.startswith(f"{shorter.text}.") and _has_figure([longer])):
        return False
    return longer.quantity is None or before.is_specific or before.text in ("version", "release")  # Not 2.5 for 2.


def _dated(one: Claim, other: Claim) -> bool:
    """Whether `one` is set in the past or the future, and `other` is not."""
    if _formerly(one):
        return not _formerly(other)
    if one.tense is other.tense:
        return False
    if one.tense is Tense.FUTURE:
        return one.has(lexicon.LATER) or _names_a_year(one)
    perfect = [word.text for word in other.verb_group[:1]] in (["has"], ["have"]) and other.has(["been", "yet"])
    if one.tense is Tense.PAST and not perfect:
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
    if one.has(lexicon.ADDITIVES) != other.has(lexicon.ADDITIVES) and one.verb == other.verb != "":
        return True
    if one.negative:
        return True
    if one.instruction and other.instruction:
        further = other.lacks(one.phrase("object")) == ours and one.lacks(other.phrase("object")) == theirs
        return further and one.verb == other.verb and one.verb in _REPEATABLE
    if other.lacks(one.subject) + one.lacks(other.subject):
        return False
    if _relations(one) & _relations(other):
        return True
    if not (one.subject and other.subject) or one.predicate[0].text != other.predicate[0].text:
        return False
    things = _one_of_many(one), _one_of_many(other)
    return (all(things) and things[0] != things[1]) or (_episode(one, ours) and _episode(other, theirs))


def _one_of_many(claim: Claim) -> str:
    """The noun of an indefinite object: the "boat" of "has a red boat called Tern"."""
    if len(claim.predicate) < 3 or claim.predicate[1].text not in ("a", "an"):
        return ""
    verb = claim.predicate[0].text
    if verb in lexicon.COPULAS | (lexicon.SETTLING - {"had"}) or verb.removesuffix("s") in lexicon.STATIVES:
        return ""
    rest = takewhile(lambda word: word.is_content and not word.text.endswith("ed"), claim.predicate[3:])
    return [claim.predicate[2], *rest][-1].key


def _episode(claim: Claim, own: Sequence[Word]) -> bool:
    """Whether it tells of something done, at no set time, and these words say what it was done to."""
    if claim.tense is not Tense.PAST or claim.predicate[0].text in lexicon.AUXILIARIES | lexicon.SETTLING:
        return False
    if _names_a_year(claim) or claim.has(lexicon.DATING):
        return False
    return all(word in claim.phrase("object", "about") for word in own)


def _has_figure(words: Sequence[Word]) -> bool:
    return any(word.quantity is not None or any(character.isdigit() for character in word.text) for word in words)


def _relations(claim: Claim) -> set[str]:
    """The many-valued relations that the claim's verb expresses."""
    texts = [word.text for word in claim.predicate[:6]]
    if claim.instruction or not texts or (texts[0] in lexicon.COPULAS and "by" in texts[:3]):
        return set()
    relations = {word.key for word in claim.phrase("verb")} & _MANY_VALUED
    if texts[:2] in (["has", "a"], ["has", "an"]) and len(texts) == 3:
        relations.add("has a")
    if texts[0] in ("can", "may"):
        relations.add(f"can {claim.verb}")
    if texts[1:2] in (["a"], ["an"]) and not {"in", "of", "on", "for"}.isdisjoint(texts[3:5]):
        # "has an office in Porto" and "is a member of the board" are each one of several.
        noun = claim.predicate[2]
        if texts[0] in ("has", "have") or noun.text.endswith(("er", "or")):
            relations.add(f"a {noun.key}")
    return relations
