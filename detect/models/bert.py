"""BERT encoders (Devlin et al. 2019) that are published with no ONNX file."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from tokenizers import Encoding

from sayso.detect.models.graph import Encoder, Floats, Weights
from sayso.detect.models.transformer import TEXT_TOKENS, WEIGHTS_FILE, Tokens, loading, session


class Bert:
    def __init__(self, folder: Path, threads: int) -> None:
        self.tokens = Tokens(folder, TEXT_TOKENS)
        with loading(folder):
            self._session = session(_graph(folder), threads)
            self._weights = weights = Weights(folder / WEIGHTS_FILE)
        segment = weights["embeddings.token_type_embeddings.weight"][0]
        self._places = weights["embeddings.position_embeddings.weight"] + segment

    def run(self, encodings: Sequence[Encoding]) -> Floats:
        """A vector for each token of each encoding. They are of one length."""
        words = (self._weights.rows("embeddings.word_embeddings.weight", encoding.ids) for encoding in encodings)
        return np.array([self._session.run(None, {"embedded": rows + self._places[: len(rows)]})[0] for rows in words])


def _graph(folder: Path) -> bytes:
    config = json.loads((folder / "config.json").read_bytes())
    graph = Encoder(Weights(folder / WEIGHTS_FILE), config["num_attention_heads"], config["layer_norm_eps"])
    state = graph.norm(graph.input("embedded"), "embeddings")
    for number in range(config["num_hidden_layers"]):
        layer = f"encoder.layer.{number}"
        attended = graph.attention(state, [f"{layer}.attention.self.{part}" for part in ("query", "key", "value")])
        state = graph.after_attention(state, attended, layer)
    return graph.finish(state)
