"""A tokenizer and an ONNX graph, run on the CPU. Safe to call from several threads."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tokenizers import Encoding, Tokenizer, Truncation

from sayso.store.errors import Unavailable

ONNX_FILES = ("model.onnx", "onnx/model.onnx")
WEIGHTS_FILE = "model.safetensors"
MODEL_FILES = (*ONNX_FILES, WEIGHTS_FILE)
TEXT_TOKENS, PAIR_TOKENS = 256, 512  # The built-in models were trained on no more. A longer note is read in parts.


def model_file(folder: Path, names: Sequence[str] = ONNX_FILES) -> Path:
    for name in names:
        if (folder / name).is_file():
            return folder / name
    raise Unavailable(f"{folder} holds none of {', '.join(names)}. Export the model to ONNX there.")


@contextmanager
def loading(folder: Path) -> Iterator[None]:
    try:
        yield
    except Unavailable:
        raise
    except Exception as error:  # The libraries have no base class for their errors.
        raise Unavailable(f"Cannot load the model in {folder}: {error!r}. Copy or export it again.") from error


def session(graph: Path | bytes, threads: int) -> Any:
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
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


class Tokens:
    def __init__(self, folder: Path, most: int) -> None:
        try:
            tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
            tokenizer.truncation = Truncation(most)
            tokenizer.padding = None
            self._tokenizer = tokenizer.compile()
        except Exception as error:
            raise Unavailable(f"Cannot read {folder / 'tokenizer.json'}: {error}. Copy it again.") from error

    def encode(self, text: str | tuple[str, str]) -> Encoding:
        # A "[SEP]" in a user's text stays text.
        return self._tokenizer.encode(text, encode_special_tokens=True)


class Transformer:
    """A model that was exported to ONNX."""

    def __init__(self, folder: Path, threads: int, most_tokens: int = TEXT_TOKENS) -> None:
        self.tokens = Tokens(folder, most_tokens)
        with loading(folder):
            self._session = session(model_file(folder), threads)
        self._inputs = [entry.name for entry in self._session.get_inputs()]

    def run(self, encodings: Sequence[Encoding]) -> NDArray[np.float32]:
        """Return the graph's first output for encodings of one length. With no padding, a batch changes no result."""
        columns = {
            "input_ids": [encoding.ids for encoding in encodings],
            "attention_mask": [encoding.attention_mask for encoding in encodings],
            "token_type_ids": [encoding.type_ids for encoding in encodings],
        }
        feed = {name: np.array(columns[name], dtype=np.int64) for name in self._inputs if name in columns}
        return np.asarray(self._session.run(None, feed)[0], dtype=np.float32)

    def logits(self, premise: str, hypothesis: str) -> NDArray[np.float32]:
        return np.asarray(self.run([self.tokens.encode((premise, hypothesis))])[0])
