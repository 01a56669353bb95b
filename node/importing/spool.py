"""Checked drafts, waiting on disk. What is written is then what was checked, even if a file changes meanwhile."""

from collections.abc import Iterator
from hashlib import blake2b
from typing import IO

import msgspec

from sayso.node.views import Draft

BATCH_CELLS = 500  # Higher imports a little faster, and holds other writers up for longer.
BATCH_BYTES = 2**20  # With one more cell, still too few bytes for more JSON values than a request may hold.


class Spool:
    def __init__(self, file: IO[bytes]) -> None:
        self.count = 0
        self._file = file
        self._keyed: dict[bytes, int] = {}
        self._outdone: set[int] = set()

    def add(self, draft: Draft) -> None:
        if draft.key is not None:
            # A node takes the same words once, so a key set to A, B and A again would end as B. The last A is sent.
            same = msgspec.json.encode((draft.agent, draft.namespace, draft.key, draft.text, draft.value))
            digest = blake2b(same, digest_size=16).digest()
            if digest in self._keyed:
                self._outdone.add(self._keyed[digest])
            self._keyed[digest] = self.count
        self._file.write(msgspec.json.encode(draft) + b"\n")
        self.count += 1

    def __iter__(self) -> Iterator[bytes]:
        self._file.seek(0)
        yield from (line for line in self._file)

    def batches(self) -> Iterator[list[msgspec.Raw]]:
        batch: list[msgspec.Raw] = []
        size = 0
        for number, line in enumerate(self):
            if number in self._outdone:
                continue
            batch.append(msgspec.Raw(line))
            size += len(line)
            if len(batch) == BATCH_CELLS or size >= BATCH_BYTES:
                yield batch
                batch, size = [], 0
        if batch:
            yield batch
