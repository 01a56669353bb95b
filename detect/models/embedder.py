"""The built-in embedder: the mean of a transformer's token vectors.

Other languages go to a multilingual model, whose vectors a learnt linear map, the bridge, carries into the English
model's space. So all cells share one index, and English loses nothing.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from sayso.detect.language import ByLanguage
from sayso.detect.models.bert import Bert
from sayso.detect.models.transformer import Transformer
from sayso.store.vectors import Vector, to_unit_length

BATCH_TOKENS = 1024  # Larger batches are no faster on a CPU, and take more memory.


class Pooling:
    """One embedding model."""

    def __init__(self, model: Transformer | Bert, bridge: Path | None = None) -> None:
        self.model = model
        self._bridge = load_file(bridge) if bridge else None

    def embed(self, texts: Sequence[str]) -> Vector:
        vectors = pooled(self.model, texts)
        return to_unit_length(vectors @ self._bridge["weight"] + self._bridge["bias"]) if self._bridge else vectors


class OnnxEmbedder(ByLanguage[Pooling]):
    @cached_property
    def _width(self) -> int:
        return int(self.english.embed(["width"]).shape[1])

    def embed(self, texts: Sequence[str]) -> Vector:
        rows: defaultdict[Pooling, list[int]] = defaultdict(list)
        for row, text in enumerate(texts):
            rows[self.model_for(text) or self.english].append(row)
        vectors = np.empty((len(texts), self._width), np.float32)
        for model, model_rows in rows.items():
            vectors[model_rows] = model.embed([texts[row] for row in model_rows])
        return vectors


def pooled(model: Transformer | Bert, texts: Sequence[str]) -> Vector:
    encodings = [model.tokens.encode(text) for text in texts]
    by_length: defaultdict[int, list[int]] = defaultdict(list)
    for row, encoding in enumerate(encodings):
        by_length[len(encoding)].append(row)
    vectors: dict[int, Vector] = {}
    for length, rows in by_length.items():
        step = max(1, BATCH_TOKENS // max(1, length))
        for start in range(0, len(rows), step):
            batch = rows[start : start + step]
            output = model.run([encodings[row] for row in batch])
            means = output.mean(axis=1) if output.ndim == 3 else output  # Some graphs pool themselves.
            vectors.update(zip(batch, means, strict=True))
    return to_unit_length(np.array([vectors[row] for row in range(len(texts))]))
