"""Whether a note says all that a claim does, by the NLI model.

A confirmation (`agreement.py`) refuses any rewording, since a missed one is cheap. A missed support tells an agent
that the memory is silent, so here the wording refuses only what the model is known to overlook.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from sayso.detect import counterclaims
from sayso.detect.inquiry import overstating
from sayso.detect.meanings import Meanings
from sayso.detect.models.nli import MAX_TOKENS as MODEL_TOKENS
from sayso.detect.models.nli import NliModel
from sayso.detect.wording import lexicon
from sayso.detect.wording.claim import MAX_CHARACTERS, Claim, read
from sayso.detect.wording.likeness import holds
from sayso.detect.wording.words import sentences

MAX_TOKENS = 512  # Put to the model for one note and claim. A claim that needs more is not supported.
MAX_SENTENCES = 200  # Read of a note.
MAX_CLAIM_SENTENCES = 12  # A longer claim is supported only by the same text.
_UNRELATED = 0.4  # Less similar than this, a passage must have half of the claim's words to be worth a call.


@dataclass(frozen=True)
class Support:
    model: NliModel
    meanings: Meanings | None
    threshold: float

    def confidence(self, note: str, claim: str, similarity: float) -> float:
        """Each sentence of the claim must follow from a passage of the note. The weakest gives the confidence."""
        parts = sentences(claim)
        if not 0 < len(parts) <= MAX_CLAIM_SENTENCES:
            return 0.0
        standing = list(_standing(sentences(note)[:MAX_SENTENCES]))
        # The wording is tried on every sentence first, because it costs far less than a call.
        questions = [list(self._questions(standing, part, similarity)) for part in _named(parts)]
        if not all(questions):
            return 0.0
        left, weakest = MAX_TOKENS, 1.0
        for pairs in questions:
            entails = 0.0
            for pair in pairs:
                length = self.model.length(*pair)
                if entails < self.threshold and length <= min(left, MODEL_TOKENS - 1):  # Never judge a text cut short.
                    left -= length
                    entails = self.model.infer(*pair).entails
            if entails < self.threshold:
                return 0.0
            weakest = min(weakest, entails)
        return weakest

    def _questions(self, standing: Sequence[Claim], claim: Claim, similarity: float) -> Iterator[tuple[str, str]]:
        if claim.text.startswith("Never "):  # As orders the two are one, but the model takes "never" to say more.
            claim = read(f"Do not {claim.text.removeprefix('Never ')}")
        for passage in _passages(standing, claim):
            shared = sum(holds(passage.content, word) for word in claim.content)
            if similarity < _UNRELATED and 2 * shared < len(claim.content):
                continue
            if not overstating.overstates(claim, passage, self._synonyms):
                yield (
                    passage.text,
                    counterclaims.with_units_of(counterclaims.with_names_of(claim, passage), passage).text,
                )

    def _synonyms(self, one: str, other: str) -> bool:
        """Rare words are names of things, and the embedder puts those close together."""
        common = self.model.knows(one) and self.model.knows(other)
        return common and self.meanings is not None and self.meanings.similarity(one, other) >= overstating.SYNONYMS


def _passages(standing: Sequence[Claim], claim: Claim) -> Iterator[Claim]:
    """The sentence with the most of the claim's words; then that and the one that adds the most to it."""
    held = [{word.key for word in claim.content if holds(sentence.content, word)} for sentence in standing]
    if not held:
        return
    places = range(len(held))
    best = max(places, key=lambda at: (standing[at].text == claim.text, len(held[at])))
    yield standing[best]
    other = max(places, key=lambda at: (len(held[at] - held[best]), -abs(at - best)))
    if held[other] - held[best]:
        yield read(" ".join(standing[at].text for at in sorted((best, other))))


def _standing(pieces: Sequence[str]) -> Iterator[Claim]:
    """The sentences that the note asserts, each with the heading that it stands under."""
    heading = ""
    for sentence, after in pairwise([*_named(pieces), read("")]):
        if sentence.text.endswith(":") and after.text:
            heading = sentence.text
        elif not (_takes_back(after) or _disowns(heading) or len(sentence.text) > MAX_CHARACTERS):
            yield read(f"{heading} {sentence.text}") if heading else sentence


def _named(pieces: Sequence[str]) -> Iterator[Claim]:
    """Read each sentence, with "It" or "Its" replaced by the subject before it."""
    subject = ""
    for piece in pieces:
        first, _, rest = piece.partition(" ")
        sentence = read(piece)
        if first in ("It", "They", "He", "She", "Its", "Their", "His", "Her"):
            owner = "" if first in ("It", "They", "He", "She") else "'s"
            yield read(f"{subject}{owner} {rest}") if subject and not _takes_back(sentence) else sentence
        else:
            subject = counterclaims.spelling(sentence, sentence.subject) if sentence.phrase("subject") else ""
            yield sentence


def _takes_back(sentence: Claim) -> bool:
    """True of "That is no longer true" and "Wrong.", which have next to no words of their own."""
    own = [word for word in sentence.content if word.text not in lexicon.RETRACTIONS | {"true", "case", "actually"}]
    return len(own) < 2 and (sentence.has(lexicon.RETRACTIONS) or (not own and sentence.has(lexicon.NEGATIONS)))


def _disowns(heading: str) -> bool:
    return read(heading).has(lexicon.NEGATIONS | lexicon.REFUSALS | lexicon.BANS | lexicon.RETRACTIONS)
