"""What the protocol needs to read from its node, and what it asks the node to do."""

from dataclasses import dataclass, field
from typing import Protocol

from sayso.gossip.link import Link
from sayso.gossip.wire import Contact, Range
from sayso.store.diff import AnyHeader, Diff


class Host(Protocol):
    def read(self, diff_id: bytes) -> list[bytes]:
        """A held diff, encoded, after any other that a peer needs in order to accept it."""

    def wall_us(self) -> int: ...

    def backlog(self) -> int: ...

    def has_admitted(self, key: bytes) -> bool: ...


@dataclass
class Batch:
    """The diffs of one frame that we do not hold. They are not yet verified."""

    link: Link
    frame_bytes: int
    diffs: list[Diff] = field(default_factory=list)
    energies: dict[bytes, int] = field(default_factory=dict)  # By id, for those that were pushed.
    answered: list[Range] | None = None


@dataclass(frozen=True, slots=True)
class Arrival:
    header: AnyHeader
    peer: str | None  # None for our own.
    energy: int | None  # As it was sent to us. None if sync brought it.


@dataclass
class Step:
    """Verify and commit `save`, and hand it to `on_saved`. Send what is in `send` before closing a link in `close`."""

    save: Batch | None = None
    send: list[tuple[int, bytes]] = field(default_factory=list)
    close: list[int] = field(default_factory=list)
    dial: list[Contact] = field(default_factory=list)

    # For metrics and logs.
    arrived: list[Arrival] = field(default_factory=list)
    dropped: list[str] = field(default_factory=list)
    over_rate: list[str] = field(default_factory=list)  # The signer of each diff that was left for sync to spread.
    received_diffs: int = 0
    sent_diffs: int = 0
    linked: list[str] = field(default_factory=list)
    unlinked: list[tuple[str, str]] = field(default_factory=list)  # The peer's name, and why.
