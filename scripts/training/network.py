"""DeBERTa under an adapter, in PyTorch, as `detect/models/deberta.py` runs it.

The frozen layers multiply under onnxruntime in 8 bits, just as they will on a node. So an adapter learns on the weights
that it will meet, and trains twice as fast as it would in floats.
"""

import json
import math
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from sayso.detect.models import deberta
from sayso.detect.models.graph import Floats, Graph, Weights
from sayso.detect.models.transformer import WEIGHTS_FILE, session

RANK = 8
Adapter = dict[str, Tensor]


class _Multiplier:
    def __init__(self, matrix: Floats) -> None:
        graph = Graph()
        self._session = session(graph.finish(graph.product(graph.input("rows"), matrix)), threads=1)

    def __call__(self, rows: Tensor) -> Tensor:
        return torch.from_numpy(self._session.run(None, {"rows": rows.detach().contiguous().numpy()})[0])


class _Frozen(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, rows: Tensor, onward: _Multiplier, back: _Multiplier) -> Tensor:
        context.back = back
        return onward(rows)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return context.back(gradient), None, None


class Network:
    def __init__(self, folder: Path) -> None:
        self._config = json.loads((folder / "config.json").read_bytes())
        self._weights = Weights(folder / WEIGHTS_FILE)
        self._tensor = cache(lambda name: torch.from_numpy(self._weights[name]))
        self._table = cache(lambda name: torch.from_numpy(deberta.distance_table(self._config, self._weights, name)))
        self._prepared = cache(self._prepare)
        self._buckets = torch.from_numpy(deberta.distance_buckets())
        self._layers = [f"deberta.encoder.layer.{number}" for number in range(self._config["num_hidden_layers"])]

    def fresh_adapter(self, outputs: Iterable[str]) -> Adapter:
        """One that changes nothing. Each output starts as the published model's of that name."""
        labels = {label: int(row) for row, label in self._config["id2label"].items()}
        rows = [labels[label] for label in outputs]
        adapter = {name: self._tensor(name)[rows] for name in ("classifier.weight", "classifier.bias")}
        for layer in self._layers:
            for name in (f"{layer}.attention.output", f"{layer}.intermediate", f"{layer}.output"):
                width, inputs = self._weights[f"{name}.dense.weight"].shape
                adapter[f"{name}.down"] = torch.randn(inputs, RANK) / math.sqrt(inputs)
                adapter[f"{name}.up"] = torch.zeros(RANK, width)
        return adapter

    def logits(self, adapter: Adapter, batch: list[list[int]]) -> Tensor:
        length = max(map(len, batch))
        padded = [token for ids in batch for token in ids + [0] * (length - len(ids))]
        padding = torch.arange(length) >= torch.tensor([len(ids) for ids in batch])[:, None, None, None]

        def dense(rows: Tensor, name: str) -> Tensor:
            frozen = self._frozen(rows, f"{name}.dense")
            return torch.addmm(frozen, rows @ adapter[f"{name}.down"], adapter[f"{name}.up"])

        state = self._norm(torch.from_numpy(self._weights.rows(deberta.EMBEDDINGS, padded)), "deberta.embeddings")
        for layer in self._layers:
            attended = self._attention(state, f"{layer}.attention.self", padding)
            if layer == self._layers[-1]:
                attended, state = attended[::length], state[::length]
            state = self._norm(state + dense(attended, f"{layer}.attention.output"), f"{layer}.attention.output")
            widened = functional.gelu(dense(state, f"{layer}.intermediate"))
            state = self._norm(state + dense(widened, f"{layer}.output"), f"{layer}.output")
        pooled = functional.linear(state, self._tensor("pooler.dense.weight"), self._tensor("pooler.dense.bias"))
        return functional.linear(functional.gelu(pooled), adapter["classifier.weight"], adapter["classifier.bias"])

    def _attention(self, state: Tensor, name: str, padding: Tensor) -> Tensor:
        pairs, length, heads = len(padding), padding.shape[-1], self._config["num_attention_heads"]
        projected = self._frozen(state, *(f"{name}.{part}_proj" for part in ("query", "key", "value")))
        query, key, value = projected.view(pairs, length, 3, heads, -1).permute(2, 0, 3, 1, 4).contiguous()
        buckets = self._buckets[:length, :length]
        first, end = int(buckets.min()), int(buckets.max()) + 1
        buckets = (buckets - first).expand(pairs, heads, -1, -1)
        scores = (
            query @ key.mT
            + (query @ self._table(f"{name}.key_proj")[..., first:end]).gather(3, buckets)
            + (key @ self._table(f"{name}.query_proj")[..., first:end]).gather(3, buckets.mT).mT
        )
        shares = (scores / math.sqrt(3 * query.shape[-1])).masked_fill(padding, -math.inf).softmax(-1)
        return (shares @ value).transpose(1, 2).reshape(pairs * length, -1)

    def _norm(self, state: Tensor, name: str) -> Tensor:
        scale, bias = (self._tensor(f"{name}.LayerNorm.{part}") for part in ("weight", "bias"))
        return functional.layer_norm(state, scale.shape, scale, bias, self._config["layer_norm_eps"])

    def _frozen(self, rows: Tensor, *names: str) -> Tensor:
        onward, back, bias = self._prepared(*names)
        return _Frozen.apply(rows, onward, back).add_(bias)

    def _prepare(self, *names: str) -> tuple[_Multiplier, _Multiplier, Tensor]:
        weight, bias = (np.concatenate([self._weights[f"{n}.{part}"] for n in names]) for part in ("weight", "bias"))
        return _Multiplier(weight.T), _Multiplier(weight), torch.from_numpy(bias)
