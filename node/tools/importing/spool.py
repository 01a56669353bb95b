"""Checked notes, waiting on disk. What is written is then what was checked, even if a file changes meanwhile."""

from collections import Counter
from collections.abc import Iterator
from hashlib import blake2b
from itertools import islice
from typing import IO

import msgspec
from msgspec.structs import replace

from sayso.node.memory.views import Draft, Row

BATCH_CELLS = 500  # Higher imports a little faster, and holds other writers up for longer.
BATCH_BYTES = 2**20  # With one more cell, still too few bytes for more JSON values than a request may hold.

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
            if row.name and self._names[_digest(row.name)] > 1:  # A row was copied, and its id names neither.
                row = replace(row, name=None)
            yield draft, replace(row, standing="earlier") if row.place in self._earlier else row


def batches(
    notes: Iterator[tuple[msgspec.Raw, Row]], count: int
) -> Iterator[tuple[list[msgspec.Raw], list[Row], bool]]:
    """The next `count` notes, in at least one batch. Each says whether it is the last."""
    drafts, rows, size = list[msgspec.Raw](), list[Row](), 0
    for draft, row in islice(notes, count):
        if len(drafts) == BATCH_CELLS or size >= BATCH_BYTES:
            yield drafts, rows, False
            drafts, rows, size = [], [], 0
        drafts.append(draft)
        rows.append(row)
        size += len(draft)
    yield drafts, rows, True


def _digest(*parts: str) -> bytes:
    return blake2b(msgspec.json.encode(parts), digest_size=16).digest()
