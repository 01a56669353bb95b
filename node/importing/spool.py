"""Checked drafts, waiting on disk. What is written is then what was checked, even if a file changes meanwhile."""

from collections.abc import Iterator
from typing import IO

import msgspec

from sayso.node.views import Draft

BATCH_CELLS = 500  # Higher imports a little faster, and holds other writers up for longer.
BATCH_BYTES = 4 * 2**20


class Spool:
    def __init__(self, file: IO[bytes]) -> None:
        self.count = 0
        self._file = file

    def add(self, draft: Draft) -> None:
        self._file.write(msgspec.json.encode(draft) + b"\n")
        self.count += 1

    def __iter__(self) -> Iterator[bytes]:
        self._file.seek(0)
        yield from (line for line in self._file)

    def batches(self) -> Iterator[list[msgspec.Raw]]:
        batch: list[msgspec.Raw] = []
        size = 0
        for line in self:
            batch.append(msgspec.Raw(line))
            size += len(line)
            if len(batch) == BATCH_CELLS or size >= BATCH_BYTES:
                yield batch
                batch, size = [], 0
        if batch:
            yield batch
