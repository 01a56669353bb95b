"""Checked notes, waiting on disk. So an import writes what it checked, even if a file changes meanwhile."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from hashlib import blake2b
from typing import IO, TypeVar

import msgspec
from msgspec.structs import replace

from sayso.node.memory.views import Draft, Row

BATCH_ITEMS = 500  # Higher imports a little faster, and holds other writers up for longer.

T = TypeVar("T")
_decode = msgspec.json.Decoder(tuple[msgspec.Raw, Row]).decode


class Spool:
    """Add every note, and then read them."""

    def __init__(self, file: IO[bytes]) -> None:
        self.count = 0
        self._file = file
        self._last_with_key: dict[bytes, int] = {}
        self._earlier: set[int] = set()
        self._names: Counter[bytes] = Counter()

    def add(self, draft: Draft, row: Row) -> None:
        if draft.key is not None and row.standing == "current":
            key = _digest(draft.namespace, draft.key)
            if key in self._last_with_key:
                self._earlier.add(self._last_with_key[key])
            self._last_with_key[key] = self.count
        self._names.update([_digest(row.name)] if row.name else [])
        self._file.write(msgspec.json.encode((draft, replace(row, place=self.count))) + b"\n")
        self.count += 1

    def __iter__(self) -> Iterator[tuple[msgspec.Raw, Row]]:
        self._file.seek(0)
        for draft, row in map(_decode, self._file):
            if row.name and self._names[_digest(row.name)] > 1:  # Two rows with one id: it identifies neither.
                row = replace(row, name=None)
            yield draft, replace(row, standing="earlier") if row.place in self._earlier else row


def batches(items: Iterable[T], size_of: Callable[[T], int], max_bytes: int) -> Iterator[tuple[list[T], bool]]:
    """At least one batch, each with whether it is the last. A batch may pass `max_bytes` by one item."""
    batch, size = list[T](), 0
    for item in items:
        if len(batch) == BATCH_ITEMS or size >= max_bytes:
            yield batch, False
            batch, size = [], 0
        batch.append(item)
        size += size_of(item)
    yield batch, True


def _digest(*parts: str) -> bytes:
    return blake2b(msgspec.json.encode(parts), digest_size=16).digest()
