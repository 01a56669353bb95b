"""A tokenizer and an ONNX graph, run on the CPU. Safe to call from several threads."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tokenizers import Encoding, Tokenizer, Truncation

from sayso.store.errors import Unavailable

ONNX_FILES = ("model.onnx", "onnx/model.onnx")


def model_file(folder: Path, names: Sequence[str] = ONNX_FILES) -> Path:
    for name in names:
        if (folder / name).is_file():
            return folder / name
    raise Unavailable(f"{folder} holds none of {', '.join(names)}. Export the model to ONNX there.")


class Transformer:
    def __init__(self, folder: Path, graph: Path | bytes, *, max_tokens: int, threads: int) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Read once, on import.
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.inter_op_num_threads = 1
        options.enable_mem_pattern = False  # It keeps a plan for every shape of input, and is no quicker.
        options.log_severity_level = 4
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.add_session_config_entry("session.inter_op.allow_spinning", "0")
        # Without this, int8 exports overflow on a CPU that lacks VNNI, and answer neutral to everything.
        options.add_session_config_entry("session.x64quantprecision", "1")
        try:
            tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
            tokenizer.truncation = Truncation(max_tokens)
            tokenizer.padding = None
            self._tokenizer = tokenizer.compile()
        except Exception as error:  # Neither library has a base class for its errors.
            raise Unavailable(f"Cannot read {folder / 'tokenizer.json'}: {error}. Copy it again.") from error
        try:
            self._session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        except Exception as error:
            raise Unavailable(f"Cannot load the model in {folder}: {error}. Copy or export it again.") from error
        self._inputs = [entry.name for entry in self._session.get_inputs()]

    def encode(self, text: str | tuple[str, str]) -> Encoding:
        # A "[SEP]" in a user's text stays text.
        return self._tokenizer.encode(text, encode_special_tokens=True)

    def count_tokens(self, text: str) -> int:
        return len(self._tokenizer.encode(text, add_special_tokens=False, encode_special_tokens=True))

    def run(self, encodings: Sequence[Encoding]) -> NDArray[np.float32]:
        """Return the graph's first output for encodings of one length. With no padding, a batch changes no result."""
        return np.asarray(self._session.run(None, self._feed(encodings))[0], dtype=np.float32)

    def _feed(self, encodings: Sequence[Encoding]) -> Mapping[str, NDArray[Any]]:
        columns = {
            "input_ids": [encoding.ids for encoding in encodings],
            "attention_mask": [encoding.attention_mask for encoding in encodings],
            "token_type_ids": [encoding.type_ids for encoding in encodings],
        }
        return {name: np.array(columns[name], dtype=np.int64) for name in self._inputs if name in columns}
