"""Choosing what to compare within two cells. The model judges one short sentence far better than a paragraph."""

import heapq
from dataclasses import dataclass

from sayso.detect import counterclaims
from sayso.detect.explain import in_common
from sayso.detect.wording.claim import MAX_CHARACTERS, Claim, read
from sayso.detect.wording.words import clauses, sentences

MAX_SENTENCES = 400  # Of one cell, after those that both cells hold are set aside.
MAX_PAIRS = 4  # Judged for one pair of cells. More finds a change among many rewordings, at more calls.
_LONG_WORDS = 40
_CONTEXT_WORDS = 12


@dataclass(frozen=True)
class Passages:
    pairs: list[tuple[Claim, Claim]]  # (prior, new), the likeliest first.
    # Each sentence is either repeated in its place or paired with the one in its place. Any other sentence, such as a
    # heading or an afterthought, may reverse what the rest says.
    in_step: bool
    openings: tuple[Claim, Claim] | None = None  # The first sentences, when both cells go on.


def align(prior: str, new: str) -> Passages:
    ours, theirs = sentences(prior) or [prior], sentences(new) or [new]
    if len(ours) == len(theirs) == 1:
        return Passages([_trimmed(ours[0], theirs[0])], in_step=True)
    left, right = _claims(ours, set(theirs)), _claims(theirs, set(ours))
    scored = (
        (-shared / (len(one.keys) * len(other.keys)) ** 0.5, row, column)
        for row, one in enumerate(left)
        for column, other in enumerate(right)
        if (shared := len(one.keys & other.keys))
    )
    ranked = heapq.nsmallest(MAX_PAIRS, scored)
    best = [(row, column) for score, row, column in ranked if score <= ranked[0][0] / 2]
    changed = sum(one != other for one, other in zip(ours, theirs, strict=False))
    return Passages(
        [_trimmed(left[row].text, right[column].text) for row, column in best],
        len(ours) == len(theirs) and all((place, place) in best for place in range(changed)),
        (read(ours[0]), read(theirs[0])) if min(len(ours), len(theirs)) > 1 else None,
    )


def closest_clause(claim: Claim, other: Claim) -> Claim:
    """The clause of `claim` that holds the most of the other's words."""
    parts = [read(clause) for clause in clauses(claim.text[:MAX_CHARACTERS])]
    return min(parts, key=lambda part: len(part.lacks(other.content)))


def _claims(own: list[str], skipped: set[str]) -> list[Claim]:
    """Read each sentence once, with "It" replaced by the subject before it."""
    claims: dict[str, Claim] = {}
    before = ""
    for sentence in own:
        if sentence.partition(" ")[0] not in ("It", "They", "He", "She"):
            before = sentence
        if sentence in skipped or sentence in claims:
            continue
        claims[sentence] = claim = read(sentence)
        if before != sentence and (antecedent := read(before)).phrase("subject"):
            named = counterclaims.spelling(antecedent, antecedent.subject)
            claims[sentence] = read(counterclaims.replace(claim, claim.words[:1], named))
        if len(claims) == MAX_SENTENCES:
            break
    return list(claims.values())


def _trimmed(prior: str, new: str) -> tuple[Claim, Claim]:
    """Shorten two long sentences to their opening and the words around their difference."""
    ours, theirs = prior.split(), new.split()
    if min(len(ours), len(theirs)) > _LONG_WORDS:
        head = in_common(ours, theirs)
        tail = in_common(ours[head:][::-1], theirs[head:][::-1])
        for words in (ours, theirs):
            del words[len(words) - max(0, tail - _CONTEXT_WORDS) :]
            del words[_CONTEXT_WORDS : max(0, head - 2 * _CONTEXT_WORDS)]
    return read(" ".join(ours)), read(" ".join(theirs))
