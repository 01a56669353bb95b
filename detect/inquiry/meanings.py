"""How close two words or two sentences are, by the built-in embedder."""

import threading
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from sayso.detect.protocols import Embedder

MAX_REMEMBERED = 20_000  # About 35 MB. When it is full, the older half goes.


class Meanings:
    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder
        self._vectors: dict[int, NDArray[np.float32]] = {}  # By hash, so that no forgotten text lingers here.
        self._lock = threading.Lock()

    def similarities(self, rows: Sequence[str], columns: Sequence[str]) -> NDArray[np.float32]:
        texts = list(dict.fromkeys([*rows, *columns]))
        with self._lock:
            found = {text: self._vectors[hash(text)] for text in texts if hash(text) in self._vectors}
        if missing := [text for text in texts if text not in found]:
            found |= {text: row.copy() for text, row in zip(missing, self._embedder.embed(missing), strict=True)}
            with self._lock:
                if len(self._vectors) > MAX_REMEMBERED:
                    self._vectors = dict(list(self._vectors.items())[MAX_REMEMBERED // 2 :])
                self._vectors |= {hash(text): found[text] for text in missing}
        return np.array([found[text] for text in rows]) @ np.array([found[text] for text in columns]).T

    def similarity(self, one: str, other: str) -> float:
        return float(self.similarities([one], [other])[0, 0])
