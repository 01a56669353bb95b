"""The ways in which a claim can go beyond a passage and still be taken by the NLI model to follow from it."""

from collections import Counter
from collections.abc import Callable, Iterator
from difflib import SequenceMatcher
from itertools import pairwise

from sayso.detect.wording import lexicon, likeness
from sayso.detect.wording.claim import Claim
from sayso.detect.wording.likeness import holds, repeats
from sayso.detect.wording.words import Kind, Word, symbols

SYNONYMS = 0.6  # The cosine from which two common words may stand for each other.
_LOOKALIKE = 0.7  # Two words with this much of their spelling in common are two names, like npm and pnpm.


def overstates(claim: Claim, passage: Claim, synonyms: Callable[[str, str], bool]) -> bool:
    if claim.text == passage.text:
        return False
    return (
        _adds_a_name(claim, passage)
        or bool(Counter(symbols(claim.text)) - Counter(symbols(passage.text)))
        or _drops_a_doubt(claim, passage)
        or _widens_a_denial(claim, passage)
        or _reverses_roles(claim, passage)
        or any(_lookalikes(*pair) or not synonyms(pair[0].text, pair[1].text) for pair in _swaps(claim, passage))
    )


def _adds_a_name(claim: Claim, passage: Claim) -> bool:
    names = [word for word in claim.content if word.is_specific]
    subject = claim.phrase("subject")
    # A singular that opens a sentence with no article is a name, though its capital proves nothing.
    if len(subject) == 1 and subject[0].start == 0 and not subject[0].text.endswith(("s", "ing")):
        names += [word for word in subject if word.text not in ("people", "men", "women", "children")]
    lacking = [word for word in names if not (repeats(passage.content, word) or _in_a_date(word, passage))]
    return bool(lacking or likeness.relabelled(claim.words, passage.words))


def _in_a_date(word: Word, passage: Claim) -> bool:
    """True of "July" and "1996" beside "18 July 1996"."""
    dates = [own.text for own in passage.content if own.quantity is not None and own.quantity.dimension == "date"]
    return len(word.text) > 2 and any(set(word.text.split()) <= set(date.replace(",", "").split()) for date in dates)


def _drops_a_doubt(claim: Claim, passage: Claim) -> bool:
    doubts = {word.text for word in passage.words if word.text in lexicon.HEDGES | lexicon.RETRACTIONS}
    if doubts and not claim.has(lexicon.HEDGES | lexicon.RETRACTIONS | lexicon.CONDITIONS):
        return True
    if doubts & {"except", "unless"} and not claim.has(["except", "unless"]):
        return True
    return passage.text.endswith("?") != claim.text.endswith("?") or _habit(passage) != _habit(claim)


def _habit(claim: Claim) -> bool:
    return [word.text for word in claim.predicate[:2]] == ["used", "to"]


def _widens_a_denial(claim: Claim, passage: Claim) -> bool:
    """A note that says "never force-push to main" does not say "never push to main"."""
    if not claim.denials or not all(holds(passage.content, word) for word in claim.content):
        return False
    denied = [denial for denial in passage.denials if any(holds(claim.denials[0], word) for word in denial)]
    return bool(denied) and all(any(not holds(claim.content, word) for word in denial) for denial in denied)


def _reverses_roles(claim: Claim, passage: Claim) -> bool:
    ours, theirs = claim.phrase("subject"), passage.phrase("subject")
    verbs = [[word.text for word in each.verb_group] for each in (claim, passage)]
    if not (ours and theirs and claim.verb and verbs[0] == verbs[1]):
        return False
    moved = [word for word in ours if not repeats(theirs, word)], [word for word in theirs if not repeats(ours, word)]
    crossed = all(repeats(passage.predicate, word) for word in moved[0])
    return all(moved) and crossed and all(repeats(claim.predicate, word) for word in moved[1])


def _swaps(claim: Claim, passage: Claim) -> Iterator[tuple[Word, Word]]:
    """Words of the claim, other than its verb, for which the passage has another: "main" for "master"."""
    new = [word for word in claim.content if not holds(passage.content, word)]
    dropped = [word for word in passage.content if not holds(claim.content, word)]
    yield from (
        (one, other) for one in new for other in dropped if _lookalikes(one, other) and one.text[:3] != other.text[:3]
    )
    subject, their_subject = claim.phrase("subject"), passage.phrase("subject")
    yield from (pair for pair in likeness.rivals(claim.subject, passage.subject) if pair[0] in new)
    if (
        subject
        and their_subject
        and subject[-1] in new
        and their_subject[-1] in dropped
        and not _general(claim, subject[0])
    ):
        yield subject[-1], their_subject[-1]
    ours, theirs = ([word for word in each.words if word.text not in lexicon.ARTICLES] for each in (claim, passage))
    matcher = SequenceMatcher(None, [word.key for word in ours], [word.key for word in theirs], autojunk=False)
    for change, start, end, their_start, their_end in matcher.get_opcodes():
        if change == "replace" and end - start == their_end - their_start == 1:
            one, other = ours[start], theirs[their_start]
            if one in new and other in dropped and one not in claim.phrase("verb") and not _general(claim, one):
                yield one, other


def _general(claim: Claim, word: Word) -> bool:
    """True of "a pet", which follows from "a dog": the model knows which way round."""
    return any(article.text in ("a", "an") and noun is word for article, noun in pairwise(claim.words))


def _lookalikes(one: Word, other: Word) -> bool:
    return one.kind is Kind.PLAIN and SequenceMatcher(None, one.text, other.text).ratio() >= _LOOKALIKE
