"""A tokenizer and an ONNX graph from one folder, run on the CPU."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tokenizers import Encoding, Tokenizer, Truncation

from sayso.store.errors import Unavailable


def graph_file(folder: Path) -> Path:
    for path in (folder / "model.onnx", folder / "onnx" / "model.onnx"):
        if path.is_file():
            return path
    raise Unavailable(f"{folder} holds neither model.onnx nor onnx/model.onnx. Export the model to ONNX there.")


class Transformer:
    """Safe to call from several threads."""

    def __init__(self, folder: Path, graph: Path | bytes, *, max_tokens: int, threads: int) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Read once, on import.
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.inter_op_num_threads = 1
        options.log_severity_level = 4
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.add_session_config_entry("session.inter_op.allow_spinning", "0")
        # Without this, int8 graphs overflow on a CPU that lacks VNNI, and answer neutral to everything.
        options.add_session_config_entry("session.x64quantprecision", "1")
        # The arena would keep the memory of the largest batch for the life of the node.
        options.enable_cpu_mem_arena = False
        try:
            tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        except Exception as error:  # Neither library has a base class for its errors.
            raise Unavailable(f"Cannot read {folder / 'tokenizer.json'}: {error}. Copy it again.") from error
        tokenizer.truncation = Truncation(max_tokens)
        tokenizer.padding = None
        self._tokenizer = tokenizer.compile()
        try:
            self._session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        except Exception as error:
            raise Unavailable(f"Cannot load the model in {folder}: {error}. Copy or export it again.") from error
        self._inputs = [entry.name for entry in self._session.get_inputs()]

    def encode(self, text: str | tuple[str, str]) -> Encoding:
        # A "[SEP]" in a user's text stays text.
        return self._tokenizer.encode(text, encode_special_tokens=True)

    def run(self, encodings: Sequence[Encoding]) -> NDArray[np.float32]:
        """Return the graph's first output for encodings of one length. With no padding, a batch changes no result."""
        columns = {
            "input_ids": [encoding.ids for encoding in encodings],
            "attention_mask": [encoding.attention_mask for encoding in encodings],
            "token_type_ids": [encoding.type_ids for encoding in encodings],
        }
        feed = {name: np.array(columns[name], dtype=np.int64) for name in self._inputs}
        return np.asarray(self._session.run(None, feed)[0], dtype=np.float32)
