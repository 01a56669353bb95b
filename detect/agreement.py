"""Whether the wording allows one sentence to confirm another. A missed confirmation is cheap, so any doubt says no."""

from sayso.detect.wording import lexicon
from sayso.detect.wording.claim import Claim
from sayso.detect.wording.words import Kind, Word, stem

_OVERLAP = 0.5  # A note that repeats fewer of another's words than this is not taken to confirm it.
MAX_CHARACTERS = 1000  # The model would not read to the end of a longer pair.
_SENSES = {stem(word): group for group in lexicon.SYNONYMS for word in group}


def may_confirm(prior: Claim, new: Claim) -> bool:
    missing, added = _unmatched(prior, new), _unmatched(new, prior)
    if len(prior.text) + len(new.text) > MAX_CHARACTERS or len(missing) > (1 - _OVERLAP) * len(prior.content):
        return False
    if any(word.kind in (Kind.IDENTIFIER, Kind.QUANTITY) for word in missing):
        return False
    if missing and added:  # The model takes two values that look or sound alike for one.
        return False
    if new.has(["except", "unless"]) and not prior.has(["except", "unless"]):  # It also overlooks an exception.
        return False
    # A label, an aside or a further clause may take back the rest.
    return not (added and (_breaks(new) > _breaks(prior) or len(new.denials) > len(prior.denials)))


def _unmatched(claim: Claim, other: Claim) -> list[Word]:
    """The content words for which `other` has neither a form nor a synonym. Part of an identifier does not count."""
    senses = {_sense(word) for word in other.content}
    return [word for word in claim.content if not (other.mentions(word) if word.quantity else _sense(word) in senses)]


def _sense(word: Word) -> object:
    return _SENSES.get(word.key, word.key) if word.kind is Kind.PLAIN else word.key


def _breaks(claim: Claim) -> int:
    marks = sum(word.kind is Kind.MARK or word.text in lexicon.CONNECTIVES for word in claim.words)
    return marks + sum(map(claim.text.count, '."!?[\u201c')) - claim.text.endswith((".", "!"))
