"""Telling English from other languages. An English model answers as firmly about text that it cannot read."""

import re
import unicodedata
from collections.abc import Callable

from sayso.detect.wording import lexicon

# English function words that other languages have too.
_SHARED = frozenset({"a", "an", "am", "as", "do", "i", "in", "is", "me", "no", "on", "per", "so", "to", "was", "we"})
_CODE_OR_PARTICLE = re.compile(r"`[^`\n]{1,200}`|(?:\b(?:v[ao]n|de[lnr]?|d[aiu]) ){1,2}(?=[A-Z])")
_SAMPLE_CHARACTERS = 2000


def is_english(text: str, known: Callable[[str], bool]) -> bool:
    """`known` says whether a word is whole in an English model's vocabulary. Names and code count for neither side."""
    text = unicodedata.normalize("NFC", _CODE_OR_PARTICLE.sub(" ", text[:_SAMPLE_CHARACTERS]))
    tokens = [token.strip(".,;:!?()\"'\u00bf\u00a1") for token in text.split()]
    first = [token.lower() for token in tokens[:1]]
    rest = [token for token in tokens[1:] if token.isalpha() and token.islower()]
    english = sum(word in lexicon.FUNCTION_WORDS and word not in _SHARED for word in first + rest)
    english += sum(word in lexicon.COMMANDS or word in lexicon.NOUN_VERBS for word in first)
    letters = [character for character in text if character.isalpha()]
    other_scripts = sum(not unicodedata.name(letter, "").startswith("LATIN") for letter in letters)
    # An English sentence may quote a foreign name, but a few product names do not make a Chinese one English.
    if other_scripts > max(1, len(letters) * (0.4 if english else 0.1)):
        return False
    foreign = sum(word in lexicon.FOREIGN for word in first + rest) + sum(not word.isascii() for word in rest)
    long = [word for word in rest if len(word) > 3]
    rare = sum(not known(word) for word in long)
    against = foreign + (rare / 2 if foreign or not english else 0)
    return against < 1.5 or against <= english + (len(long) - rare) / 2
