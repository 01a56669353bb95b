"""A diff: a signed header, and a body that can be taken away."""

from typing import Generic, TypeVar

from msgspec import Struct

from sayso.store.kinds import Cell, Known

P = TypeVar("P", bound=Known | None, covariant=True)

POSITION_BYTES = 40


class Header(Struct, Generic[P], frozen=True, gc=False):
    raw: bytes  # What was signed. It is stored and forwarded unchanged.
    id: bytes
    position: bytes  # (time, id) as bytes that sort. "Earlier" means a lower position.
    cluster: bytes
    kind: int
    signer: bytes
    node: str
    agent: str
    time_us: int
    payload: P  # None for a kind that this release does not know.
    body_hash: bytes | None

    @property
    def author(self) -> str:
        return f"{self.agent}@{self.node}"

    def erasers(self, admin_key: bytes) -> tuple[bytes, bytes]:
        """The one rule of whose forget erases a body: that of the node which signed the diff, or of the admin key."""
        return self.signer, admin_key


AnyHeader = Header[Known | None]
CellHeader = Header[Cell]


class Diff(Struct, frozen=True, gc=False):
    header: AnyHeader
    signature: bytes
    body: bytes | None

    @property
    def erased(self) -> bool:
        return self.body is None and self.header.body_hash is not None


def position_of(time_us: int, diff_id: bytes = b"") -> bytes:
    return time_us.to_bytes(8) + diff_id


def id_at(position: bytes) -> bytes:
    return position[8:]


def time_at(position: bytes) -> int:
    return int.from_bytes(position[:8])
