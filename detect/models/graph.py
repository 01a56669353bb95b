"""Writing an ONNX graph. The format is protobuf, and the few fields needed here do not justify a dependency.

The numbers passed to `_field` are those of onnx.proto.
"""

import struct
from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

Attribute = int | float | Sequence[int]

_ELEMENT_TYPES = {"float32": 1, "uint8": 2, "int64": 7}
_IR_VERSION = 9
_OPERATOR_SETS = {"": 20, "com.microsoft": 1}


class Graph:
    """Each method adds to the graph, and returns the name of the value that it made."""

    def __init__(self) -> None:
        self._parts: list[bytes] = []

    def input(self, name: str, dtype: str) -> str:
        self._parts.append(_field(11, _value(name, dtype)))
        return name

    def constant(self, array: NDArray[Any]) -> str:
        name = f"v{len(self._parts)}"
        shape = b"".join(_field(1, size) for size in array.shape)
        tensor = shape + _field(2, _ELEMENT_TYPES[array.dtype.name]) + _field(8, name) + _field(9, array.tobytes())
        self._parts.append(_field(5, tensor))
        return name

    def apply(self, operator: str, *inputs: str, **attributes: Attribute) -> str:
        name = f"v{len(self._parts)}"
        domain, _, operator = operator.rpartition(".")
        node = [_field(1, value) for value in inputs] + [_field(2, name), _field(4, operator), _field(7, domain)]
        node += [_field(5, _attribute(key, value)) for key, value in attributes.items()]
        self._parts.append(_field(1, b"".join(node)))
        return name

    def finish(self, output: str) -> bytes:
        """Return the model, whose one output is of float32."""
        self._parts += [_field(2, "sayso"), _field(12, _value(output, "float32"))]
        sets = [_field(8, _field(1, domain) + _field(2, version)) for domain, version in _OPERATOR_SETS.items()]
        opening = _varint(7 << 3 | 2) + _varint(sum(map(len, self._parts)))  # Spares a copy of all the weights.
        return b"".join([_field(1, _IR_VERSION), *sets, opening, *self._parts])


def _value(name: str, dtype: str) -> bytes:
    return _field(1, name) + _field(2, _field(1, _field(1, _ELEMENT_TYPES[dtype])))


def _attribute(name: str, value: Attribute) -> bytes:
    if isinstance(value, float):
        return _field(1, name) + _field(2, value) + _field(20, 1)
    if isinstance(value, int):
        return _field(1, name) + _field(3, value) + _field(20, 2)
    return _field(1, name) + b"".join(_field(8, item) for item in value) + _field(20, 7)


def _field(number: int, value: int | float | str | bytes) -> bytes:
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value % 2**64)
    if isinstance(value, float):
        return _varint(number << 3 | 5) + struct.pack("<f", value)
    payload = value.encode() if isinstance(value, str) else value
    return _varint(number << 3 | 2) + _varint(len(payload)) + payload


def _varint(value: int) -> bytes:
    encoded = bytearray()
    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*encoded, value])
