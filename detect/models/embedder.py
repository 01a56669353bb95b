"""The built-in embedder: the mean of a transformer's token vectors.

Other languages go to a multilingual model, whose vectors a learnt linear map, the bridge, carries into the English
model's space. So all cells share one index, and English loses nothing.
"""

import json
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file
from tokenizers import Encoding

from sayso.detect.language import ByLanguage
from sayso.detect.models.graph import Encoder, Floats, Weights
from sayso.detect.models.transformer import TEXT_TOKENS, WEIGHTS_FILE, Tokens, Transformer, loading, session
from sayso.store.vectors import Vector, to_unit_length

BATCH_TOKENS = 1024  # Larger batches are no faster on a CPU, and take more memory.


class Bert:
    """A BERT encoder (Devlin et al. 2019) that is published with no ONNX file."""

    def __init__(self, folder: Path, threads: int) -> None:
        self.tokens = Tokens(folder, TEXT_TOKENS)
        with loading(folder):
            self._session = session(_bert_graph(folder), threads)
            self._weights = weights = Weights(folder / WEIGHTS_FILE)
        segment = weights["embeddings.token_type_embeddings.weight"][0]
        self._places = weights["embeddings.position_embeddings.weight"] + segment

    def run(self, encodings: Sequence[Encoding]) -> Floats:
        """A vector for each token of each encoding. They are of one length."""
        words = (self._weights.rows("embeddings.word_embeddings.weight", encoding.ids) for encoding in encodings)
        return np.array([self._session.run(None, {"embedded": rows + self._places[: len(rows)]})[0] for rows in words])


class Pooling:
    """One embedding model. The folder holds an ONNX export or, with a bridge, a BERT's safetensors."""

    def __init__(self, folder: Path, threads: int, bridge: Path | None = None) -> None:
        self._model = Bert(folder, threads) if bridge else Transformer(folder, threads)
        self._bridge = load_file(bridge) if bridge else None

    def embed(self, texts: Sequence[str]) -> Vector:
        vectors = pooled(self._model, texts)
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


def _bert_graph(folder: Path) -> bytes:
    config = json.loads((folder / "config.json").read_bytes())
    graph = Encoder(Weights(folder / WEIGHTS_FILE), config["num_attention_heads"], config["layer_norm_eps"])
    state = graph.norm(graph.input("embedded"), "embeddings")
    for number in range(config["num_hidden_layers"]):
        layer = f"encoder.layer.{number}"
        attended = graph.attention(state, [f"{layer}.attention.self.{part}" for part in ("query", "key", "value")])
        state = graph.after_attention(state, attended, layer)
    return graph.finish(state)
