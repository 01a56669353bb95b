"""Real technical English for the benchmarks, with real vectors: sentences from the installed Python code's prose.

Random vectors have no near neighbours, and templated notes have too many, so either would misjudge an index.
"""

import json
import re
import sysconfig
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random

import numpy as np

from sayso.detect import loading
from sayso.detect.settings import EmbeddingSettings

NOTES = 100_000
SPARE = 3_000

_PROSE = re.compile(r'"""(.*?)"""|((?:^[ \t]*#.*?\n)+)', re.DOTALL | re.MULTILINE)
_SENTENCE = re.compile(r"[A-Za-z]+,?(?: [\w,;'`\"()./:*-]+){4,30}")


@dataclass(frozen=True)
class Corpus:
    notes: list[str]
    vectors: np.ndarray
    spare: list[str]  # Not among the notes: for queries, and for writes to a full store.
    spare_vectors: np.ndarray


class Precomputed:
    """An embedder that looks its vectors up. A few sentences are long enough to have parts, which all get one."""

    name = "precomputed"

    def __init__(self, corpus: Corpus) -> None:
        self._vectors = dict(zip(corpus.notes, corpus.vectors, strict=True))
        self._vectors |= zip(corpus.spare, corpus.spare_vectors, strict=True)
        self._any = corpus.spare_vectors[-1]

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        return np.array([self._vectors.get(text, self._any) for text in texts])


def load(work: Path) -> Corpus:
    """The first call embeds it all, which takes some minutes. It leaves corpus.json and corpus.npy, notes first."""
    texts, vectors_file = sentences(work), work / "corpus.npy"
    if not vectors_file.exists():
        np.save(vectors_file, _embed(texts))
    vectors = np.load(vectors_file)
    return Corpus(texts[:NOTES], vectors[:NOTES], texts[NOTES:], vectors[NOTES:])


def sentences(work: Path) -> list[str]:
    """The texts alone, in a random order, for a section that has a node embed them."""
    file = work / "corpus.json"
    if not file.exists():
        work.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(Random(0).sample(sorted(set(_sentences())), NOTES + SPARE)))
    return list(json.loads(file.read_text()))


def _sentences() -> Iterator[str]:
    stdlib, installed = (Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib"))
    files = [*(file for file in stdlib.rglob("*.py") if "site-packages" not in file.parts), *installed.rglob("*.py")]
    for file in files:
        for docstring, comment in _PROSE.findall(file.read_text("utf-8", "replace")):
            for paragraph in re.split(r"\n\s*\n", docstring or comment.replace("#", " ")):
                yield from filter(_SENTENCE.fullmatch, re.split(r"(?<=\.) ", " ".join(paragraph.split())))


def _embed(texts: list[str]) -> np.ndarray:
    embedder = loading.load_embedder(EmbeddingSettings())
    return np.concatenate([embedder.embed(texts[at : at + 1024]) for at in range(0, len(texts), 1024)])
