"""How much of a question the wording of a note covers, and whether it is plainly about something else."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, product

from sayso.detect.inquiry import likeness, vocabulary
from sayso.detect.inquiry.likeness import holds
from sayso.detect.inquiry.question import Question, Wants
from sayso.detect.inquiry.supplying import supplies
from sayso.detect.inquiry.words import Kind, Word, sentences, split_words, stem
from sayso.store import terms

MAX_SENTENCES = 4  # Read closely in a long note. More finds an answer in other words, and takes longer.
MAX_CHARACTERS = 600  # Of one sentence.
_HOLDING = frozenset(map(stem, vocabulary.SINGLE_HOLDER | vocabulary.UNIQUE_ROLES))


@dataclass(frozen=True, slots=True)
class Coverage:
    passage: str  # The sentence or two of the note that come nearest.
    found: tuple[Word, ...]  # Of the question's topic.
    missing: tuple[Word, ...]
    open: tuple[Word, ...]  # The kind or the value in the question, if the note has some other word for it.
    offered: tuple[Word, ...]  # The content words of the passage that the question lacks.
    rivals: tuple[tuple[Word, Word], ...]  # Missing words, each with the word in its place.
    anchored: bool  # Some word of the topic is there itself, and not only a related one.
    same_frame: bool  # The note has the question's last word, `open` aside: its "use", or its "in".
    other_name: bool  # The question has a name, an identifier or a number that the note lacks.
    ruled_out: bool  # By such a name, for having no time when one is asked for, or for being about Ana's sister.


def cover(question: Question, text: str) -> Coverage:
    passage, words = _passage(question, text)
    found = [word for word in question.topic if holds(words, word)]
    missing = [word for word in question.topic if word not in (*found, *_alternatives(question, found))]
    if _speaks_of_the_user(words):
        missing = [word for word in missing if word.key != "user"]
    offered = [word for word in words if word.is_content and not likeness.repeats(question.words, word)]
    rivals = list(likeness.rivals(question.words, words))
    anchored = any(likeness.repeats(words, word) for word in found)
    replaced = _replaced(question, words, missing) if anchored else []
    missing = [word for word in missing if word not in replaced]
    names = [word for word in missing if word.is_specific and not _is_attribute(word, question)]
    names += [number for number in likeness.relabelled(question.words, words) if number not in replaced]
    left_open = (*replaced, *(word for word in question.kind if not holds(words, word)))
    frame = [word for word in question.words if word not in left_open][-1:]
    other_possession = _possesses(question.words, words) or _possesses(words, question.words)
    # "billing port" wants a number as much as "how many" does.
    measured = any(word.text.removesuffix("s") in vocabulary.MEASURES for word in (*missing, *left_open))
    supplied = supplies(Wants.AMOUNT if measured else question.wants, words, offered)
    return Coverage(
        passage,
        tuple(found),
        tuple(missing),
        left_open,
        tuple(offered),
        tuple(pair for pair in rivals if pair[0] in missing),
        anchored=anchored,
        same_frame=any(holds(words, last) or last.text in {word.text for word in words} for last in frame),
        other_name=bool(names),
        ruled_out=bool(names) or other_possession or not supplied,
    )


def _passage(question: Question, text: str) -> tuple[str, list[Word]]:
    """The sentence with the most of the question's words, and an earlier one if that adds any, such as its subject."""
    pieces = [piece[:MAX_CHARACTERS] for piece in _likeliest(question, sentences(text))] or [""]
    split = [split_words(piece) for piece in pieces]
    if len(pieces) == 1:
        return pieces[0], split[0]
    asked = (*question.topic, *question.kind)
    held = [{index for index, word in enumerate(asked) if holds(words, word)} for words in split]
    supplied = [supplies(question.wants, words, [word for word in words if word.is_content]) for words in split]

    def worth(choice: tuple[int, int]) -> tuple[int, bool, bool]:
        earlier, at = choice
        return len(held[earlier] | held[at]), supplied[at], earlier == at

    choices = [(earlier, at) for at in range(len(pieces)) for earlier in (at, max(0, at - 1), max(0, at - 2), 0)]
    chosen = sorted(set(max(choices, key=worth)))
    passage = " ".join(pieces[at] for at in chosen)
    return passage, [word for at in chosen for word in split[at]]


def _likeliest(question: Question, pieces: list[str]) -> list[str]:
    """Of a long note, the opening and the sentences that share the most search terms, each with the one before."""
    if len(pieces) <= 2 * MAX_SENTENCES:
        return pieces
    asked = set(terms.of_query(" ".join(word.text for word in (*question.topic, *question.kind))))
    openings = tuple(term[:4] for term in asked)  # Far cheaper than stemming the whole note.
    shared = [sum(opening in piece for opening in openings) for piece in map(str.casefold, pieces)]
    best = sorted(range(len(pieces)), key=lambda at: -shared[at])[:MAX_SENTENCES]
    return [pieces[at] for at in sorted({0, *best, *(at - 1 for at in best if at)})]


def _speaks_of_the_user(words: Sequence[Word]) -> bool:
    """Notes on the user often say "I", or leave the subject out: "Prefers tea"."""
    opens_with_a_verb = bool(words) and words[0].text in vocabulary.HABITS
    return opens_with_a_verb or any(word.text in ("i", "my", "me") for word in words)


def _is_attribute(word: Word, question: Question) -> bool:
    """True of the acronym in "the URL of the wiki" or "the wiki's URL", which names no subject."""
    if word.kind is not Kind.NAME or not question.text[word.start : word.end].isupper():
        return False
    at = question.words.index(word)
    before, after = question.words[max(0, at - 1)], question.words[at + 1 : at + 2]
    if after:
        return after[0].text in ("of", "for") or before.text in ("much", "many")
    return at > 1 and question.words[1].text in ("is", "'s") and (before.is_content or before.text == "'s")


def _possesses(ours: Sequence[Word], theirs: Sequence[Word]) -> bool:
    """Whether we speak of something of Ana's that they do not mention, and they speak of Ana herself."""
    if any(before.is_content and word.text == "'s" for before, word in pairwise(theirs)):
        return False
    for at, (owner, mark, owned) in enumerate(zip(ours, ours[1:], ours[2:], strict=False)):
        if mark.text == "'s" and owner.is_content and holds(theirs, owner) and not holds(theirs, owned):
            # Both go on to say one thing, such as "lives", and so they say it of different subjects.
            return any(holds(theirs, word) for word in ours[at + 3 :] if word.is_content)
    return False


def _replaced(question: Question, words: Sequence[Word], missing: Sequence[Word]) -> list[Word]:
    """The missing words of a yes-or-no question for which the note gives another value, and so answers no."""
    offered = [word for word in words if word.is_content and not likeness.repeats(question.words, word)]
    if question.wants is not Wants.YES_OR_NO or not (offered and missing):
        return []
    holder = list(missing) == [question.topic[0]] and missing[0].kind is Kind.NAME
    if holder and any(word.key in _HOLDING for word in question.topic):  # "Does Dana own it?"
        return list(missing)
    value = [word for word in missing if word in question.value]
    if any(word.quantity is not None for word in value):
        return value if any(word.quantity is not None for word in offered) else []
    asked, told = ([word for word in side if word.text not in vocabulary.ARTICLES] for side in (question.words, words))
    lead = next((before for before, word in pairwise(asked) if word in value), None)
    # What follows "of" or "for" is a subject, and so as a rule is a numbered thing.
    if lead is None or lead.text in ("of", "for") or any(likeness.siblings(*pair) for pair in product(value, offered)):
        return []
    # A value comes after a verb or a preposition. Not every note on backups says whether they are encrypted.
    at_the_verb = any(likeness.same(lead, word) for word in told[1:] if word.text.endswith(("s", "ed")))
    same_verb = lead.text in vocabulary.PREPOSITIONS or (lead.is_content and at_the_verb)
    if same_verb and any(likeness.same(lead, before) and word in offered for before, word in pairwise(told)):
        return value
    named = all(word.is_specific for word in value) and any(word.is_specific for word in offered)
    return value if named or lead.text in ("use", "using") else []


def _alternatives(question: Question, found: Sequence[Word]) -> list[Word]:
    """A note on spaces answers "Tabs or spaces?"."""
    triples = zip(question.words, question.words[1:], question.words[2:], strict=False)
    pairs = [(one, other) for one, middle, other in triples if middle.text == "or"]
    return [word for pair in pairs if any(word in found for word in pair) for word in pair]
