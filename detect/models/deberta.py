"""DeBERTa-v3 sequence classifiers, run from their published safetensors (He, Gao and Chen 2021).

The graph is built at each start, which takes about two seconds and leaves no converted file to go stale. It takes one
pair at a time. Dense layers are quantised to 8 bits in blocks, and the word embeddings, which are half of the file,
stay on disk.
"""

import json
import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tokenizers import Encoding

from sayso.detect.models.graph import Graph
from sayso.detect.models.transformer import Transformer
from sayso.store.errors import Unavailable

WEIGHTS_FILE = "model.safetensors"
_BLOCK = 128  # Weights that share one scale. Smaller is closer to fp32, and slower.
_SPECIAL = re.compile(r"\[(CLS|SEP|PAD|UNK|MASK)\]")
_ARCHITECTURE = {
    "model_type": "deberta-v2",
    "hidden_act": "gelu",
    "norm_rel_ebd": "layer_norm",
    "position_biased_input": False,
    "position_buckets": 256,
    "max_position_embeddings": 512,
    "share_att_key": True,
    "type_vocab_size": 0,
}


class Deberta(Transformer):
    def __init__(self, folder: Path, *, max_tokens: int, threads: int) -> None:
        try:
            config = json.loads((folder / "config.json").read_bytes())
            if any(config.get(key) != value for key, value in _ARCHITECTURE.items()):
                raise Unavailable(f"{folder} holds safetensors of a model other than DeBERTa-v3. Export it to ONNX.")
            weights = _Weights(folder / WEIGHTS_FILE)
            self._embeddings = weights.mapped("deberta.embeddings.word_embeddings.weight")
            graph = _Builder(config, weights).build()
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise Unavailable(f"Cannot load the model in {folder}: {error!r}. Copy it again.") from error
        self._heads: int = config["num_attention_heads"]
        self._buckets = _distance_buckets(max_tokens)
        super().__init__(folder, graph, max_tokens=max_tokens, threads=threads)

    def encode(self, text: str | tuple[str, str]) -> Encoding:
        # This vocabulary also holds the special tokens as ordinary pieces, so a user's "[SEP]" must be broken up.
        if isinstance(text, str):
            return super().encode(_SPECIAL.sub(r"[ \1 ]", text))
        return super().encode((_SPECIAL.sub(r"[ \1 ]", text[0]), _SPECIAL.sub(r"[ \1 ]", text[1])))

    def _feed(self, encodings: Sequence[Encoding]) -> Mapping[str, NDArray[Any]]:
        (encoding,) = encodings
        buckets = self._buckets[: len(encoding), : len(encoding)]
        first, last = buckets.min(), buckets.max()
        return {
            "embedded": np.array(self._embeddings[encoding.ids], dtype=np.float32),
            "buckets": np.tile(buckets - first, (self._heads, 1, 1)),
            "first": np.array([first]),
            "end": np.array([last + 1]),
        }


def _distance_buckets(tokens: int) -> NDArray[np.int64]:
    """For each two positions, the row of the relative embeddings: exact up to 128 apart, logarithmic beyond."""
    distance = np.subtract.outer(np.arange(tokens), np.arange(tokens))
    far = np.ceil(np.log(np.maximum(np.abs(distance), 128) / 128) / math.log(511 / 128) * 127) + 128
    return np.where(np.abs(distance) <= 128, distance, np.sign(distance) * far).astype(np.int64) + 256


class _Weights:
    """A safetensors file: the length of a JSON index, the index, then the arrays."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with path.open("rb") as file:
            length = int.from_bytes(file.read(8), "little")
            self._index = json.loads(file.read(min(length, 2**24)))
        self._start = 8 + length

    def mapped(self, name: str) -> NDArray[Any]:
        entry = self._index[name]
        dtype = {"F16": "<f2", "F32": "<f4"}[entry["dtype"]]
        return np.memmap(self._path, dtype, "r", self._start + entry["data_offsets"][0], tuple(entry["shape"]))

    def __getitem__(self, name: str) -> NDArray[np.float32]:
        return np.array(self.mapped(name), dtype=np.float32)


class _Builder:
    def __init__(self, config: Mapping[str, Any], weights: _Weights) -> None:
        self._graph = Graph()
        self._apply = self._graph.apply
        self._weights = weights
        self._layers: int = config["num_hidden_layers"]
        self._heads: int = config["num_attention_heads"]
        self._head_width: int = config["hidden_size"] // self._heads
        self._epsilon = float(config["layer_norm_eps"])
        self._buckets = self._graph.input("buckets", "int64")
        self._buckets_transposed = self._apply("Transpose", self._buckets, perm=[0, 2, 1])
        self._bucket_range = self._graph.input("first", "int64"), self._graph.input("end", "int64")
        rows = weights["deberta.encoder.rel_embeddings.weight"]
        rows = (rows - rows.mean(axis=1, keepdims=True)) / np.sqrt(rows.var(axis=1, keepdims=True) + self._epsilon)
        self._relative = rows * weights["deberta.encoder.LayerNorm.weight"] + weights["deberta.encoder.LayerNorm.bias"]

    def build(self) -> bytes:
        state = self._norm(self._graph.input("embedded", "float32"), "deberta.embeddings")
        for number in range(self._layers):
            layer = f"deberta.encoder.layer.{number}"
            attended = self._attention(state, f"{layer}.attention.self")
            if number == self._layers - 1:  # The classifier reads the first token alone.
                attended, state = (self._apply("Gather", value, self._integers(0)) for value in (attended, state))
            state = self._residual(state, attended, f"{layer}.attention.output")
            widened = self._apply("Gelu", self._quantised(state, f"{layer}.intermediate.dense"))
            state = self._residual(state, widened, f"{layer}.output")
        return self._graph.finish(self._exact(self._apply("Gelu", self._exact(state, "pooler.dense")), "classifier"))

    def _attention(self, state: str, name: str) -> str:
        """A score is content against content, plus content against distance, both ways."""
        query, key, value = (self._by_head(state, f"{name}.{part}_proj") for part in ("query", "key", "value"))
        scores = self._apply(
            "Sum",
            self._apply("MatMul", query, self._apply("Transpose", key, perm=[0, 2, 1])),
            self._against_distance(query, f"{name}.key_proj", self._buckets),
            self._apply(
                "Transpose", self._against_distance(key, f"{name}.query_proj", self._buckets_transposed), perm=[0, 2, 1]
            ),
        )
        scale = self._graph.constant(np.array(1 / math.sqrt(3 * self._head_width), dtype=np.float32))
        mixed = self._apply("MatMul", self._apply("Softmax", self._apply("Mul", scores, scale)), value)
        return self._apply("Reshape", self._apply("Transpose", mixed, perm=[1, 0, 2]), self._integers(0, -1))

    def _by_head(self, state: str, name: str) -> str:
        split = self._apply("Reshape", self._quantised(state, name), self._integers(0, self._heads, -1))
        return self._apply("Transpose", split, perm=[1, 0, 2])

    def _against_distance(self, content: str, projection: str, buckets: str) -> str:
        projected = self._relative @ self._weights[f"{projection}.weight"].T + self._weights[f"{projection}.bias"]
        table = self._graph.constant(projected.reshape(-1, self._heads, self._head_width).transpose(1, 2, 0))
        needed = self._apply("Slice", table, *self._bucket_range, self._integers(2))
        return self._apply("GatherElements", self._apply("MatMul", content, needed), buckets, axis=2)

    def _residual(self, state: str, update: str, name: str) -> str:
        return self._norm(self._apply("Add", self._quantised(update, f"{name}.dense"), state), name)

    def _norm(self, value: str, name: str) -> str:
        scale, bias = (self._graph.constant(self._weights[f"{name}.LayerNorm.{part}"]) for part in ("weight", "bias"))
        return self._apply("LayerNormalization", value, scale, bias, epsilon=self._epsilon)

    def _quantised(self, value: str, name: str) -> str:
        blocks = self._weights[f"{name}.weight"]
        outputs, inputs = blocks.shape
        blocks = blocks.reshape(outputs, -1, _BLOCK)
        scales = np.maximum(np.abs(blocks).max(axis=2), 1e-12) / 127
        levels = (np.rint(blocks / scales[..., None]) + 128).astype(np.uint8)
        product = self._apply(
            "com.microsoft.MatMulNBits",
            *(value, self._graph.constant(levels), self._graph.constant(scales)),
            K=inputs,
            N=outputs,
            bits=8,
            block_size=_BLOCK,
            accuracy_level=4,  # Multiply in 8 bits too.
        )
        return self._apply("Add", product, self._graph.constant(self._weights[f"{name}.bias"]))

    def _exact(self, value: str, name: str) -> str:
        weight, bias = (self._graph.constant(self._weights[f"{name}.{part}"]) for part in ("weight", "bias"))
        return self._apply("Gemm", value, weight, bias, transB=1)

    def _integers(self, *values: int) -> str:
        return self._graph.constant(np.array(values, dtype=np.int64))
