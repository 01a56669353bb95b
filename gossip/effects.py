"""What the protocol needs to read from its node, and what it asks the node to do."""

from typing import Protocol

from msgspec import Struct

from sayso.gossip.link import PeerLink
from sayso.gossip.wire import Contact, Range, Receipt, Request
from sayso.store.diff import AnyHeader, Diff


class Host(Protocol):
    checked: int

    def read(self, diff_id: bytes) -> list[bytes]:
        """A held diff, encoded, after any other that a peer needs in order to accept it."""

    def wall_us(self) -> int: ...

    def backlog(self) -> int: ...

    def has_admitted(self, key: bytes) -> bool: ...


class Batch(Struct):
    """The diffs of one frame that we do not hold. They are not yet verified."""

    link: PeerLink
    frame_bytes: int
    diffs: list[Diff] = []
    energies: dict[bytes, int] = {}  # By id, for those that were pushed.
    answered: list[Range] | None = None


class Arrival(Struct, frozen=True):
    header: AnyHeader
    peer: str | None  # None for our own.
    energy: int | None  # As it was sent to us. None if sync brought it.


class Step(Struct):
    """Verify and commit `save`, and hand it to `on_saved`. Send what is in `send` before closing a link in `close`."""

    save: Batch | None = None
    send: list[tuple[int, bytes]] = []
    close: list[int] = []
    dial: list[Contact] = []
    on_checks: tuple[PeerLink, list[Request], list[Receipt]] | None = None  # For whatever shares the checks.

    # For metrics and logs.
    arrived: list[Arrival] = []
    dropped: list[str] = []
    over_rate: list[str] = []  # The signer of each diff that was left for sync to spread.
    received_diffs: int = 0
    sent_diffs: int = 0
    linked: list[str] = []
    unlinked: list[tuple[str, str]] = []  # The peer's name, and why.
