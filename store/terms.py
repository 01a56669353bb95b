"""Text as the terms that keyword search matches."""

import re
import threading
import unicodedata

import Stemmer

# An index is rebuilt when this changes, because a cell leaves the index by the terms that it would have now.
VERSION = f"1/{Stemmer.version()}/{unicodedata.unidata_version}"

# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul put no space around a word, or join particles to it.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003134f"
_UNSPACED_RUN = re.compile(f"[{_UNSPACED}]+")
_WORD = re.compile(r"(?:[^\W_]|[\u0300-\u036f\u0900-\u0963\u0966-\u0dff])+")
_COMPOUND = re.compile(rf"{_WORD.pattern}(?:[-_./:@]{{1,2}}{_WORD.pattern})*")
_ASCII_WORD = re.compile(r"[a-z0-9]+")
_ASCII_COMPOUND = re.compile(_COMPOUND.pattern.replace(_WORD.pattern, _ASCII_WORD.pattern))
_PUNCTUATION = ".,;:!?()`'\""

_stemmer = Stemmer.Stemmer("english", 0)  # With no cache of its own, since `keywords` has one of tokens.
_stemmer_lock = threading.Lock()


def of_cell(text: str) -> list[str]:
    text = _fold(text)
    runs = _UNSPACED_RUN.findall(text)
    return [*_spaced(text), *"".join(runs), *(pair for run in runs for pair in _pairs(run))]


def of_token(token: str) -> list[str]:
    """As `of_cell` but quicker, for lower-case ASCII without a space."""
    word = token.strip(_PUNCTUATION)
    return [stem(word)] if word.isalnum() else _terms(_ASCII_COMPOUND.findall(token), _ASCII_WORD)


def of_query(text: str) -> list[str]:
    text = _fold(text)
    return [*_spaced(text), *(term for run in _UNSPACED_RUN.findall(text) for term in _pairs(run) or [run])]


def identifiers(text: str) -> set[str]:
    """Terms such as `cache-01` or `ruff_python_ast`, of which a near miss is a different thing."""
    return {
        stem(compound)
        for compound in _COMPOUND.findall(_UNSPACED_RUN.sub(" ", _fold(text)))
        if re.search(r"[\d_./:@]", compound)
    }


def _fold(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def _spaced(text: str) -> list[str]:
    return _terms(_COMPOUND.findall(_UNSPACED_RUN.sub(" ", text)), _WORD)


def _terms(compounds: list[str], word: re.Pattern[str]) -> list[str]:
    terms: list[str] = []
    for compound in compounds:
        words = word.findall(compound)
        terms += map(stem, words)
        if len(words) > 1:
            terms.append(compound)
    return terms


def _pairs(run: str) -> list[str]:
    return [run[at : at + 2] for at in range(len(run) - 1)]


def stem(word: str) -> str:
    if not word.isalpha():
        return word
    with _stemmer_lock:
        return str(_stemmer.stemWord(word))
