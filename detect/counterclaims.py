"""Rewriting a sentence, to put a sharper question to the model.

An NLI model calls many unrelated sentences contradictory, but seldom says that one entails another when it does not.
So a conflict is put to it as an entailment: does this note imply the opposite of that one?
"""

from collections.abc import Sequence

from sayso.detect.wording import lexicon
from sayso.detect.wording.claim import MAX_CHARACTERS, Claim, read
from sayso.detect.wording.words import Kind, Word, clauses


def replace(claim: Claim, words: Sequence[Word], text: str) -> str:
    """The sentence with the stretch that `words` cover replaced."""
    rewritten = " ".join(f"{claim.text[: words[0].start]}{text}{claim.text[words[-1].end :]}".split())
    return rewritten if text or words[0].start else rewritten[:1].upper() + rewritten[1:]


def spelling(claim: Claim, words: Sequence[Word]) -> str:
    return claim.text[words[0].start : words[-1].end]


def opposite(claim: Claim) -> str:
    """The sentence with its main verb negated, or with its negation taken away."""
    return _affirmed(claim) or _negated(claim) or f"It is not true that {claim.text}"


def affirmed_denial(claim: Claim, other: Claim) -> str | None:
    """Of the negated clauses, the one closest to `other`, with its negation taken away."""
    parts = [read(clause) for clause in clauses(claim.text[:MAX_CHARACTERS])]
    options = [(len(clause.content) - len(other.lacks(clause.content)), _affirmed(clause)) for clause in parts]
    return max(((shared, text) for shared, text in options if shared and text), default=(0, None))[1]


def with_value_of(claim: Claim, other: Claim) -> str | None:
    """The sentence with one of its names, identifiers or amounts replaced by the rival that `other` has for it."""
    own = [word for word in other.lacks(claim.content) if word.is_specific]
    rivals = [word for word in claim.lacks(other.content) if word.is_specific]
    options = [(word, rival) for word in own[:8] for rival in rivals[:8] if bool(word.quantity) == bool(rival.quantity)]
    if not options:
        return None
    word, rival = max(options, key=lambda pair: len(_setting(claim, pair[0]) & _setting(other, pair[1])))
    return replace(claim, [word], spelling(other, [rival]))


def with_units_of(claim: Claim, other: Claim) -> Claim:
    """The sentence with its amounts put as `other` puts them. The model cannot convert units."""
    amounts = [(word, word.quantity) for word in other.content if word.quantity is not None]
    text = claim.text
    for word in reversed(claim.content):
        if (own := word.quantity) is None:
            continue
        equal = [spelling(other, [twin]) for twin, amount in amounts if own.equals(amount)]
        units = [amount.unit for _, amount in amounts if amount.dimension == own.dimension]
        if equal:
            text = text[: word.start] + equal[0] + text[word.end :]
        elif units and min(units) < own.unit and own.unit not in units:
            recurring = word.text.endswith("ly") or word.text.startswith(("every", "each"))
            text = text[: word.start] + "every " * recurring + own.spelled_in(min(units)) + text[word.end :]
    return claim if text == claim.text else read(text)


def with_names_of(claim: Claim, other: Claim) -> Claim:
    """The sentence with each name that both hold spelled as `other` spells it."""
    names = {word.key: word for word in other.content if word.kind is Kind.NAME}
    text = claim.text
    for word in reversed(claim.content):
        if word.kind is Kind.NAME and word.key in names and abs(len(word.text) - len(names[word.key].text)) > 1:
            text = text[: word.start] + spelling(other, [names[word.key]]) + text[word.end :]
    return claim if text == claim.text else read(text)


def _setting(claim: Claim, word: Word) -> set[str]:
    index = claim.words.index(word)
    return {near.key for near in claim.words[max(0, index - 3) : index + 3]} | word.parts


def _affirmed(claim: Claim) -> str | None:
    subject, verb = claim.subject, claim.verb_group
    if subject and subject[0].text == "no":
        return replace(claim, subject[:1], "Some")
    if len(subject) > 2 and subject[0].text == "only":
        return replace(claim, subject[:2], "All")
    for before, word in zip((None, *verb), verb, strict=False):
        if word.text == "not" and before is not None and before.text in lexicon.MODALS:
            return replace(claim, [before, word], before.text)  # "can't" leaves "ca" behind otherwise.
        if word.text in ("not", "never"):
            return replace(claim, [verb[0] if claim.instruction else word, word], "")
        if word.text == "avoid":
            return replace(claim, [word], "Use")
    return None


def _negated(claim: Claim) -> str | None:
    if not claim.predicate:
        return None
    verb = claim.predicate[0]
    if verb.text == "always":
        return replace(claim, [verb], "never")
    if claim.instruction:
        return replace(claim, [verb], f"{'do' if verb.start else 'Do'} not {verb.text}")
    if not claim.subject or claim.text[claim.subject[-1].end : verb.start].strip():
        return None
    if verb.text in lexicon.AUXILIARIES - {"has", "have", "had"}:
        return replace(claim, [verb], f"{verb.text} not")
    if verb.kind is not Kind.PLAIN:
        return None
    return replace(claim, [verb], f"does not {verb.text[:-1]}" if verb.text.endswith("s") else f"do not {verb.text}")
