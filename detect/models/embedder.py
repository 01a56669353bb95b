"""The built-in embedder: the mean of a transformer's token vectors."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from sayso.detect.models.transformer import Transformer, model_file

MAX_TOKENS = 256  # The default model was trained on no more. The rest of a long cell does not move its vector.
BATCH_TOKENS = 1024  # Larger batches are no faster on a CPU, and take more memory.


class OnnxEmbedder:
    def __init__(self, name: str, folder: Path, threads: int = 1) -> None:
        self.name = name
        self._model = Transformer(folder, model_file(folder), max_tokens=MAX_TOKENS, threads=threads)
        self._width = self._model.run([self._model.encode("width")]).shape[-1]

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        encodings = [self._model.encode(text) for text in texts]
        by_length: defaultdict[int, list[int]] = defaultdict(list)
        for row, encoding in enumerate(encodings):
            by_length[len(encoding)].append(row)
        vectors = np.empty((len(texts), self._width), dtype=np.float32)
        for length, rows in by_length.items():
            step = max(1, BATCH_TOKENS // max(1, length))
            for start in range(0, len(rows), step):
                batch = rows[start : start + step]
                output = self._model.run([encodings[row] for row in batch])
                vectors[batch] = output.mean(axis=1) if output.ndim == 3 else output  # Some graphs pool themselves.
        vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
        return vectors
