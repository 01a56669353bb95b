"""BERT encoders (Devlin et al. 2019), run in 8 bits: the two built-in embedders."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
from tokenizers import Encoding

from sayso.detect.models.graph import Encoder, Floats, Named, Weights
from sayso.detect.models.transformer import TEXT_TOKENS, WEIGHTS_FILE, Tokens, loading, model_file, session

HEADS, EPSILON = 12, 1e-12  # Of both MiniLM models.
ENGLISH_LAYERS, MULTILINGUAL_LAYERS = 6, 12
WORDS, PLACES, SEGMENTS = (f"embeddings.{kind}_embeddings.weight" for kind in ("word", "position", "token_type"))


class Bert:
    def __init__(
        self, tokens: Tokens, weights: Named, words: Callable[[Sequence[int]], Floats], layers: int, threads: int
    ) -> None:
        self.tokens = tokens
        self.words = words
        self._places = weights[PLACES] + weights[SEGMENTS][0]
        graph = Encoder(weights, HEADS, EPSILON)
        state = graph.norm(graph.input("embedded"), "embeddings")
        for layer in (f"encoder.layer.{number}" for number in range(layers)):
            attended = graph.attention(state, [f"{layer}.attention.self.{part}" for part in ("query", "key", "value")])
            state = graph.after_attention(state, attended, layer)
        self._session = session(graph.finish(state), threads)

    @classmethod
    def english(cls, folder: Path, threads: int) -> Self:
        with loading(folder):
            weights = _exported_weights(folder)
            table = weights[WORDS].astype(np.float16)
            return cls(
                Tokens(folder, TEXT_TOKENS), weights, lambda ids: table[ids].astype(np.float32), ENGLISH_LAYERS, threads
            )

    @classmethod
    def multilingual(cls, folder: Path, threads: int) -> Self:
        with loading(folder):
            # The file is opened twice, so that the pages read for the graph are let go.
            weights, on_disk = Weights(folder / WEIGHTS_FILE), Weights(folder / WEIGHTS_FILE)
            return cls(Tokens(folder, TEXT_TOKENS), weights, partial(on_disk.rows, WORDS), MULTILINGUAL_LAYERS, threads)

    def run(self, encodings: Sequence[Encoding]) -> Floats:
        """A vector for each token of each encoding. They are of one length."""
        words = (self.words(encoding.ids) for encoding in encodings)
        return np.array([self._session.run(None, {"embedded": rows + self._places[: len(rows)]})[0] for rows in words])


def _exported_weights(folder: Path) -> dict[str, Floats]:
    """Those in an ONNX export, under their published names. A matrix has lost its name to the node that uses it."""
    import onnx

    graph = onnx.load(model_file(folder)).graph
    weights = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "MatMul" and node.input[1] in weights:
            weights[".".join([*node.name.split("/")[1:-1], "weight"])] = weights.pop(node.input[1]).T
    return weights
