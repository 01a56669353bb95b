"""Telling English from other languages. An English model answers as firmly about text that it cannot read."""

import re
import unicodedata
from collections.abc import Callable

from sayso.detect import lexicon

# Common words of other languages in Latin script, other than those that are also words of English or of computing.
_FOREIGN = frozenset(
    """
    der die das den dem ist sind nicht und ein eine einen kein keine auf mit von wird werden nie muss darf im zu bei
    le la les des du une est sont pas ne et dans avec sur pour jamais doit au aux chaque
    el los las una es son con para por del nunca debe cada que se y en de usa
    il lo gli di della che ogni sono deve mai uma da das dos na em foi
    het een niet van zijn wordt geen elke inte och att ikke og er av ett ei ovat
    nie jest na je ve bir bu ile yang tidak dan adalah setiap este nu nem az
    """.split()
)
# English function words that other languages have too.
_SHARED = frozenset({"a", "an", "am", "as", "do", "i", "in", "is", "me", "no", "on", "per", "so", "to", "was", "we"})
_CODE = re.compile(r"`[^`\n]{1,200}`")
_SAMPLE_CHARACTERS = 2000


def is_english(text: str, known: Callable[[str], bool]) -> bool:
    """`known` says whether a word is whole in an English model's vocabulary. Names and code count for neither side."""
    text = unicodedata.normalize("NFC", _CODE.sub(" ", text[:_SAMPLE_CHARACTERS]))
    tokens = [token.strip(".,;:!?()\"'\u00bf\u00a1") for token in text.split()]
    words = [word for word in [*map(str.lower, tokens[:1]), *tokens[1:]] if word.isalpha() and word.islower()]
    english = sum(word in lexicon.FUNCTION_WORDS and word not in _SHARED for word in words)
    letters = [character for character in text if character.isalpha()]
    other_scripts = sum(not unicodedata.name(letter, "").startswith("LATIN") for letter in letters)
    # An English sentence may quote a foreign name, but a few product names do not make a Chinese one English.
    if other_scripts > len(letters) * (0.4 if english else 0.1):
        return False
    foreign = sum(word in _FOREIGN for word in words)
    # The first word may be a name, so it never counts as foreign for being rare.
    rest = [word for word in tokens[1:] if word.isalpha() and word.islower() and len(word) > 3]
    rare = sum(not known(word) for word in rest)
    accented = sum(not word.isascii() for word in rest)
    against = foreign + (rare + accented) / 2
    return against < 1.5 or against <= english + (len(rest) - rare) / 2
