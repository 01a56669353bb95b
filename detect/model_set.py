"""The models that a node runs, as one value."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from hashlib import blake2b
from itertools import accumulate

import numpy as np

from sayso.detect import parts
from sayso.detect.detector import Detector
from sayso.detect.language import ByLanguage
from sayso.detect.protocols import Embedder
from sayso.detect.relevance import ReaderByLanguage, Reading, Wording
from sayso.store.errors import Unavailable
from sayso.store.vectors import Vector, as_stored, to_unit_length


@dataclass(frozen=True)
class Models:
    reading: Reading = field(default_factory=Wording)
    embedder: Embedder | None = None
    detector: Detector | None = None
    may_dissent: bool = False
    tag: str = ""  # Changes with anything that could change a verdict.
    threads: int = 1  # For the calls that one question makes.

    @property
    def judge(self) -> bytes:
        """Equal on nodes that can check for each other, and empty on one that finds nothing."""
        if self.detector is None or self.detector.name == "neutral":
            return b""
        return blake2b(f"{self.tag} {self.detector.neighbours} {self.may_dissent}".encode(), digest_size=8).digest()

    @property
    def has_a_reader(self) -> bool:
        return isinstance(self.reading, ReaderByLanguage)

    @property
    def multilingual(self) -> bool:
        """Whether the embedder chooses a model by a text's language. One from a user's factory does not."""
        return isinstance(self.embedder, ByLanguage)


def embed(embedder: Embedder, texts: Sequence[str], width: int | None) -> Vector:
    """Rows of unit length. One bad row from a user's embedder would spoil every later search, so all are checked."""
    rows = np.asarray(embedder.embed(texts), np.float32)
    if not (rows.ndim == 2 and rows.shape == (len(texts), width or rows.shape[1] or 1) and np.isfinite(rows).all()):
        raise Unavailable(
            f"the embedder {embedder.name} returned an array of shape {rows.shape} for {len(texts)} texts, "
            "and must return one finite row for each text, always of one width"
        )
    return to_unit_length(rows)


def embed_notes(embedder: Embedder, texts: Sequence[str], width: int | None) -> list[Vector]:
    """For each text, a row for the whole and one for each of its parts, just as a store would give them back."""
    pieces = [parts.to_embed(text) for text in texts]
    rows = as_stored(embed(embedder, [piece for each in pieces for piece in each], width))
    return [rows[end - len(each) : end] for each, end in zip(pieces, accumulate(map(len, pieces)), strict=True)]
