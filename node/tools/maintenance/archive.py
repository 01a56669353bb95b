"""The backup file, which every later release must read.

    "sayso backup\n", the format as two bytes, and then frames: four bytes of length, a msgpack part, a SHA-256.

Each hash covers the one before it, so a frame that is changed, lost or moved is noticed before it is used. The parts
are a Head, the directory's small files, the rows of each table in order, and an End. Rows and not pages, because freed
pages keep the words of forgotten cells, and because LMDB's pages suit only one kind of machine.
"""

from collections.abc import Iterable, Iterator
from datetime import datetime
from hashlib import sha256
from typing import IO

import msgspec
from msgspec import Struct

from sayso.store.errors import Invalid

FORMAT = 1
MAX_FRAME_BYTES = 16 * 2**20

_MAGIC = b"sayso backup\n"


class Head(Struct, frozen=True, tag="head"):
    node: str
    cluster: str
    taken_at: datetime
    cells: int
    diffs: int
    state_hash: str
    admin: bool  # Whether the admin key is among the files.


class File(Struct, frozen=True, tag="file"):
    name: str
    data: bytes


class Rows(Struct, frozen=True, tag="rows"):
    table: str
    rows: list[tuple[bytes, bytes]]


class _End(Struct, frozen=True, tag="end"):
    pass


_DECODER: "msgspec.msgpack.Decoder[Head | File | Rows | _End]" = msgspec.msgpack.Decoder(Head | File | Rows | _End)


def write(output: IO[bytes], head: Head, parts: Iterable[File | Rows]) -> int:
    """Returns the size in bytes."""
    chain = _MAGIC + FORMAT.to_bytes(2)
    size = output.write(chain)
    for some in ([head], parts, [_End()]):
        for part in some:
            data = msgspec.msgpack.encode(part)
            if len(data) > MAX_FRAME_BYTES:
                raise Invalid(f"a file or row is over the limit of {MAX_FRAME_BYTES // 2**20} MiB for a backup")
            chain = sha256(chain + data).digest()
            size += output.write(len(data).to_bytes(4) + data + chain)
    return size


def read(source: IO[bytes], name: str) -> tuple[Head, Iterator[File | Rows]]:
    """The backup is known to be whole only once the iterator has ended."""
    frames = _frames(source, name)
    head = next(frames, None)
    if not isinstance(head, Head):
        raise damaged(name, "it does not say what it is a backup of")
    return head, (part for part in frames if not isinstance(part, Head))


def damaged(name: str, how: str) -> Invalid:
    return Invalid(f"{name} is damaged ({how}): use another copy, or an earlier backup")


def _frames(source: IO[bytes], name: str) -> Iterator[Head | File | Rows]:
    def take(size: int) -> bytes:
        if len(data := source.read(size)) < size:
            raise Invalid(f"{name} is cut short: copy it again, or use an earlier backup")
        return data

    start = source.read(len(_MAGIC))
    if not _MAGIC.startswith(start):
        raise Invalid(f"{name} is not a file that `sayso backup` wrote")
    version = take(2)
    if (number := int.from_bytes(version)) > FORMAT:
        raise Invalid(f"{name} has backup format {number}, and this release reads up to format {FORMAT}: upgrade sayso")
    chain = start + version
    offset = len(chain)
    while True:
        size = int.from_bytes(take(4))
        if size > MAX_FRAME_BYTES:
            raise damaged(name, f"the length at byte {offset:,} is impossible")
        data = take(size)
        chain = sha256(chain + data).digest()
        if take(len(chain)) != chain:
            raise damaged(name, f"the part at byte {offset:,} does not match its checksum")
        try:
            part = _DECODER.decode(data)
        except (ValueError, RecursionError):
            raise damaged(name, f"the part at byte {offset:,} cannot be read") from None
        if isinstance(part, _End):
            if source.read(1):
                raise damaged(name, "something follows its end")
            return
        offset += 4 + size + len(chain)
        yield part
