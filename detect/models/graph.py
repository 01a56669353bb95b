"""Building the ONNX graph of a transformer encoder from its published weights.

A graph is built at each start, which leaves no converted file to go stale. It takes one text at a time, as rows of word
embeddings: these are most of the file, and stay on disk.
"""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open

Floats = NDArray[np.float32]

# 7 bits, since AVX2 adds pairs of products in 16 bits and 8 would overflow. So every CPU gets the same result.
_WEIGHT_LEVELS = 63


class Named(Protocol):
    def __getitem__(self, name: str, /) -> Floats: ...


class Weights:
    def __init__(self, path: Path) -> None:
        self._file: Any = safe_open(path, "numpy")

    def __getitem__(self, name: str) -> Floats:
        return np.asarray(self._file.get_tensor(name), np.float32)

    def rows(self, name: str, numbers: Sequence[int]) -> Floats:
        table = self._file.get_slice(name)
        return np.concatenate([table[number : number + 1] for number in numbers], dtype=np.float32)


class Graph:
    """Each method adds to the graph, and returns the name of the value that it made."""

    def __init__(self) -> None:
        from onnx import helper, numpy_helper  # It takes most of a second, and few processes build a graph.

        self._helper, self._tensor = helper, numpy_helper.from_array
        sets = [helper.make_opsetid("", 20), helper.make_opsetid("com.microsoft", 1)]
        self._model = helper.make_model(helper.make_graph([], "sayso", [], []), ir_version=9, opset_imports=sets)
        self._graph = self._model.graph

    def input(self, name: str, dtype: str = "float32") -> str:
        element = self._helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self._graph.input.append(self._helper.make_tensor_value_info(name, element, None))
        return name

    def constant(self, value: object, dtype: str = "float32") -> str:
        name = f"c{len(self._graph.initializer)}"
        self._graph.initializer.append(self._tensor(np.asarray(value, dtype), name))
        return name

    def integers(self, *values: int) -> str:
        return self.constant(values, "int64")

    def apply(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"v{len(self._graph.node)}"
        domain, _, operator = operator.rpartition(".")
        self._graph.node.append(self._helper.make_node(operator, inputs, [name], domain=domain, **attributes))
        return name

    def product(self, rows: str, matrix: Floats) -> str:
        """In 8 bits. Each row has its own scale, so that its result depends on no other row."""
        columns = np.maximum(np.abs(matrix).max(axis=0), 1e-12) / _WEIGHT_LEVELS
        largest = self.apply("ReduceMax", self.apply("Abs", rows), self.integers(-1))
        largest = self.apply("Max", largest, self.constant(1e-20))
        step, zero = self.constant(1 / 127), self.constant(128, "uint8")
        levels = self.apply("QuantizeLinear", self.apply("Div", rows, largest), step, zero)
        weights = self.constant(np.rint(matrix / columns), "int8")
        product = self.apply("com.microsoft.MatMulIntegerToFloat", levels, weights, step, self.constant(columns), zero)
        return self.apply("Mul", product, largest)

    def finish(self, output: str) -> bytes:
        self._graph.output.append(self._helper.make_tensor_value_info(output, 1, None))
        return bytes(self._model.SerializeToString())


class Encoder(Graph):
    """The parts that BERT and DeBERTa share. With `adapted`, the dense layers take low-rank adapters as inputs."""

    def __init__(self, weights: Named, heads: int, epsilon: float, *, adapted: bool = False) -> None:
        super().__init__()
        self.weights = weights
        self._heads, self._epsilon, self._adapted = heads, epsilon, adapted

    def norm(self, value: str, name: str) -> str:
        scale, bias = (self.constant(self.weights[f"{name}.LayerNorm.{part}"]) for part in ("weight", "bias"))
        return self.apply("LayerNormalization", value, scale, bias, epsilon=self._epsilon)

    def attention(self, state: str, names: Sequence[str], *further: Callable[[str, str], str]) -> str:
        """`names` are of the query, key and value layers. Each of `further` makes more scores from query and key."""
        weight, bias = (np.concatenate([self.weights[f"{n}.{part}"] for n in names]) for part in ("weight", "bias"))
        projected = self.apply("Add", self.product(state, weight.T), self.constant(bias))
        split = self.apply("Reshape", projected, self.integers(0, 3, self._heads, -1))
        by_head = self.apply("Transpose", split, perm=[1, 2, 0, 3])
        query, key, value = (self.apply("Gather", by_head, self.constant(part, "int64")) for part in range(3))
        scores = [self.apply("MatMul", query, self.transposed(key)), *(more(query, key) for more in further)]
        scale = self.constant(1 / math.sqrt(len(scores) * weight.shape[1] / self._heads))
        mixed = self.apply("MatMul", self.apply("Softmax", self.apply("Mul", self.apply("Sum", *scores), scale)), value)
        return self.apply("Reshape", self.apply("Transpose", mixed, perm=[1, 0, 2]), self.integers(0, -1))

    def after_attention(self, state: str, attended: str, layer: str) -> str:
        state = self._residual(state, attended, f"{layer}.attention.output")
        widened = self.apply("Gelu", self._dense(state, f"{layer}.intermediate"))
        return self._residual(state, widened, f"{layer}.output")

    def transposed(self, by_head: str) -> str:
        return self.apply("Transpose", by_head, perm=[0, 2, 1])

    def _residual(self, state: str, update: str, name: str) -> str:
        return self.norm(self.apply("Add", self._dense(update, name), state), name)

    def _dense(self, value: str, name: str) -> str:
        product = self.product(value, self.weights[f"{name}.dense.weight"].T)
        result = self.apply("Add", product, self.constant(self.weights[f"{name}.dense.bias"]))
        if not self._adapted:
            return result
        narrow = self.apply("MatMul", value, self.input(f"{name}.down"))
        return self.apply("Gemm", narrow, self.input(f"{name}.up"), result)
