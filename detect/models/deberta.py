"""DeBERTa-v3 sequence classifiers (He, Gao and Chen 2021), as published or under a low-rank adapter."""

import json
import math
import re
import threading
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

from sayso.detect.models.graph import Encoder, Floats, Weights
from sayso.detect.models.transformer import PAIR_TOKENS, WEIGHTS_FILE, Tokens, loading, session
from sayso.store.errors import Unavailable

EMBEDDINGS = "deberta.embeddings.word_embeddings.weight"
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


class Deberta:
    """An adapter is `down` and `up` for each dense layer, and the weight and bias of a `classifier` of its own."""

    def __init__(self, folder: Path, threads: int, *, adapted: bool = False) -> None:
        with loading(folder):
            config = json.loads((folder / "config.json").read_bytes())
            if any(config.get(key) != value for key, value in _ARCHITECTURE.items()):
                raise Unavailable(f"{folder} holds safetensors of a model other than DeBERTa-v3. Export it to ONNX.")
            self._session = session(_graph(config, Weights(folder / WEIGHTS_FILE), adapted=adapted), threads)
            self._weights = Weights(folder / WEIGHTS_FILE)  # Afresh, so that the pages read above are let go.
        self._tokens = Tokens(folder, PAIR_TOKENS)
        self._heads: int = config["num_attention_heads"]
        self._buckets = distance_buckets()

    def logits(self, premise: str, hypothesis: str, adapter: Mapping[str, Floats] | None = None) -> Floats:
        ids = token_ids(self._tokens, premise, hypothesis)
        buckets = self._buckets[: len(ids), : len(ids)]
        first, last = buckets.min(), buckets.max()
        feed = {
            "embedded": self._weights.rows(EMBEDDINGS, ids),
            "buckets": np.tile(buckets - first, (self._heads, 1, 1)),
            "first": np.array([first]),
            "end": np.array([last + 1]),
        }
        return np.asarray(self._session.run(None, {**feed, **(adapter or {})})[0][0], np.float32)


_bases: WeakValueDictionary[Path, Deberta] = WeakValueDictionary()
_loading = threading.Lock()


def adapted(folder: Path, adapter: Path, threads: int) -> Callable[[str, str], Floats]:
    """The logits of a premise and a hypothesis. All adapters on one base share one copy of it in memory."""
    with _loading:
        base = _bases[folder] = _bases.get(folder) or Deberta(folder, threads, adapted=True)
    return partial(base.logits, adapter={name: each.astype(np.float32) for name, each in load_file(adapter).items()})


def token_ids(tokens: Tokens, premise: str, hypothesis: str) -> list[int]:
    # This vocabulary also holds the special tokens as ordinary pieces, so a user's "[SEP]" must be broken up.
    return list(tokens.encode((_SPECIAL.sub(r"[ \1 ]", premise), _SPECIAL.sub(r"[ \1 ]", hypothesis))).ids)


def distance_buckets() -> NDArray[np.int64]:
    """For each two positions, the row of the relative embeddings: exact up to 128 apart, logarithmic beyond."""
    distance = np.subtract.outer(np.arange(PAIR_TOKENS), np.arange(PAIR_TOKENS))
    far = np.ceil(np.log(np.maximum(np.abs(distance), 128) / 128) / math.log(511 / 128) * 127) + 128
    return np.where(np.abs(distance) <= 128, distance, np.sign(distance) * far).astype(np.int64) + 256


def distance_table(config: Mapping[str, Any], weights: Weights, projection: str) -> Floats:
    """The relative embeddings as one layer's keys or queries: by head, dimension and bucket."""
    rows = weights["deberta.encoder.rel_embeddings.weight"]
    rows = (rows - rows.mean(1, keepdims=True)) / np.sqrt(rows.var(1, keepdims=True) + config["layer_norm_eps"])
    rows = rows * weights["deberta.encoder.LayerNorm.weight"] + weights["deberta.encoder.LayerNorm.bias"]
    projected = rows @ weights[f"{projection}.weight"].T + weights[f"{projection}.bias"]
    return np.ascontiguousarray(projected.reshape(len(rows), config["num_attention_heads"], -1).transpose(1, 2, 0))


def _graph(config: Mapping[str, Any], weights: Weights, *, adapted: bool) -> bytes:
    graph = Encoder(weights, config["num_attention_heads"], config["layer_norm_eps"], adapted=adapted)
    buckets, first, end = (graph.input(name, "int64") for name in ("buckets", "first", "end"))
    buckets_transposed = graph.transposed(buckets)

    def against_distance(content: str, projection: str, chosen: str) -> str:
        table = graph.constant(distance_table(config, weights, projection))
        needed = graph.apply("Slice", table, first, end, graph.integers(2))
        return graph.apply("GatherElements", graph.apply("MatMul", content, needed), chosen, axis=2)

    def of_queries(name: str, query: str, _: str) -> str:
        return against_distance(query, f"{name}.key_proj", buckets)

    def of_keys(name: str, _: str, key: str) -> str:
        return graph.transposed(against_distance(key, f"{name}.query_proj", buckets_transposed))

    state = graph.norm(graph.input("embedded"), "deberta.embeddings")
    layers = [f"deberta.encoder.layer.{number}" for number in range(config["num_hidden_layers"])]
    for layer in layers:
        name = f"{layer}.attention.self"
        projections = [f"{name}.{part}_proj" for part in ("query", "key", "value")]
        attended = graph.attention(state, projections, partial(of_queries, name), partial(of_keys, name))
        if layer == layers[-1]:  # The classifier reads the first token alone.
            attended, state = (graph.apply("Gather", value, graph.integers(0)) for value in (attended, state))
        state = graph.after_attention(state, attended, layer)
    pooler = (graph.constant(weights[f"pooler.dense.{part}"]) for part in ("weight", "bias"))
    pooled = graph.apply("Gelu", graph.apply("Gemm", state, *pooler, transB=1))
    head = (graph.input(n) if adapted else graph.constant(weights[n]) for n in ("classifier.weight", "classifier.bias"))
    return graph.finish(graph.apply("Gemm", pooled, *head, transB=1))
