"""What operations take and return. The Python API, HTTP and `--json` all show these same shapes.

Ids are 64 hexadecimal digits. Wherever one is asked for, its first four or more will do.
"""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

OWNER = "owner"
MAX_BATCH = 10_000
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

CellType = Literal["decision", "constraint", "risk", "pattern", "lesson", "fact", "preference", "context", "task"]
Verdict = Literal["conflict", "replaces", "dismiss", "reopen"]


class View(Struct, frozen=True, kw_only=True):
    pass


class Draft(Struct, frozen=True, forbid_unknown_fields=True):
    """A cell to be written."""

    text: str
    agent: str = OWNER
    namespace: str = "default"
    type: CellType = "fact"
    salience: Annotated[float, Meta(ge=0, le=1)] = 0.5
    key: str | None = None
    value: Any = None
    tags: Sequence[str] = ()
    metadata: dict[str, Any] | None = None
    source: str | None = None
    expires_at: Annotated[datetime, Meta(tz=True)] | None = None
    supersedes: str | None = None


class Opponent(View, frozen=True, kw_only=True):
    id: str
    text: str
    author: str
    trust: float


class Opposition(View, frozen=True, kw_only=True):
    """An unsettled dispute, as seen from one of its cells."""

    id: str
    stage: str
    other: Opponent
    confidence: float | None
    detector: str | None


class Cell(View, frozen=True, kw_only=True):
    id: str
    text: str  # Empty once the cell is forgotten.
    author: str
    trust: float  # The author's.
    namespace: str
    type: str
    salience: float
    layer: int
    status: str  # live, expired, superseded, retracted, archived, wrong, distrusted or forgotten.
    check: str  # On this node: done, pending, unreadable, or off.
    written_at: datetime
    expires_at: datetime | None
    key: str | None
    value: Any
    tags: list[str]
    metadata: dict[str, Any]
    source: str | None
    supersedes: str | None
    backers: list[str]
    contradictions: int  # How many later cells have contradicted this one.
    disputes: list[Opposition]


class Written(Cell, frozen=True, kw_only=True):
    created: bool  # False if the author already had this cell.
    warnings: list[str]


class Hit(Cell, frozen=True, kw_only=True):
    score: float  # For ordering the hits of one search, and nothing more.
    similarity: float | None  # The cosine with the query, where the vector search found the cell.


class Dispute(View, frozen=True, kw_only=True):
    id: str
    stage: str  # suspect, rejected, open or closed; or as ruled: conflict, replaces or dismiss.
    new: Cell
    prior: Cell
    confidence: float | None  # This and the next four are the earliest report's, if there is one.
    detector: str | None
    reported_by: str | None
    similarity: float | None
    negated: Literal["new", "prior"] | None
    new_words: list[str]  # What the later cell says and the earlier does not,
    prior_words: list[str]  # and the reverse.
    paying: str | None  # The author against whom the penalty is entered.


class Trust(View, frozen=True, kw_only=True):
    author: str
    score: float


class LedgerEntry(View, frozen=True, kw_only=True):
    at: datetime
    cause: str  # confirmed, contradicted, outbacked or ruled_wrong.
    cell: str
    by: str
    dispute: str | None
    change: float
    limited_by: str | None  # once_per_cell, tie_limit, influence_limit, unwitnessed or end_of_scale.
    score: float  # After this entry.


class Ledger(Trust, frozen=True, kw_only=True):
    entries: list[LedgerEntry]


class Peer(View, frozen=True, kw_only=True):
    name: str
    connected: bool
    in_sync: bool | None  # As of its last heartbeat.
    backlog: int | None
    addresses: list[str]
    problem: str | None  # Why the last link or dial failed.


class Status(View, frozen=True, kw_only=True):
    node: str
    cluster: str
    admin: bool  # Whether this node holds the admin key.
    listen: str
    api: str | None
    cells: int  # Other than forgotten ones.
    diffs: int
    backlog: int
    state_hash: str
    embedder: str | None
    detector: str | None
    peers: list[Peer]
    removed: list[str]
    distrusted: list[str]  # Nodes, and single authors.
    warnings: list[str]


class Arrival(View, frozen=True, kw_only=True):
    """A diff as it reached this node."""

    id: str
    kind: str
    author: str
    cells: list[str]  # The cells that it is, or speaks of.
    peer: str | None  # None if it was written here.
    energy: float | None  # None if sync brought it.


class Token(View, frozen=True, kw_only=True):
    id: str
    agent: str
    created_at: datetime
    secret: str | None = None  # Shown once, when it is made.
