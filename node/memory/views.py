"""What operations take and return. The Python API, HTTP and `--json` all show these same shapes.

Ids are 64 hexadecimal digits. Wherever one is asked for, its first four or more will do.
"""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from sayso.store.errors import Invalid
from sayso.store.limits import MAX_TIME_US

OWNER = "owner"
MAX_BATCH = 10_000
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

CellType = Literal[
    "decision",
    "constraint",
    "risk",
    "pattern",
    "lesson",
    "fact",
    "preference",
    "context",
    "task",
    "problem",
    "resolution",
]
Shown = int | float | str | list[str]  # A value of policy, as people read and write it.
Verdict = Literal["conflict", "replaces", "dismiss", "reopen"]
Kind = Literal["clash", "update"]  # Both cannot hold; or the later reports a change that ends the earlier.
AnswerPolicy = Literal["refuse-on-conflict", "provenance", "strict", "cross-checked"]
Keepable = Literal["stale", "unreasoned", "island", "crowded", "retraction"]


def datetime_of(time_us: int) -> datetime:
    return EPOCH + timedelta(0, 0, time_us)


def microseconds(time: datetime) -> int:
    if not isinstance(time, datetime) or time.utcoffset() is None:
        raise Invalid("give a time with its timezone, as in 2030-01-31T09:00:00Z")
    return min(max(0, (time - EPOCH) // timedelta(microseconds=1)), MAX_TIME_US)


class View(Struct, frozen=True, kw_only=True):
    pass


class Draft(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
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
    consent: bool | None = None  # None is true, unless the cell that this one replaces had none.
    request_id: str | None = None  # The same agent's second write with this id returns the first one's cell.
    copy_of: str | None = None  # The id of an exported cell. A node that holds it, with these words, returns that.
    said_at: Annotated[datetime, Meta(tz=True)] | None = None  # When it was true, if that is before now.


class Row(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """What a file says of a draft, beyond its fields."""

    place: Annotated[int, Meta(ge=0, le=2**62)] = 0  # In the file's order.
    name: Annotated[str, Meta(max_length=256)] | None = None  # Its id there, by which an edit of it is known.
    # `earlier`: a later row has its key. `outdated`: it had lost its key when it was exported.
    standing: Literal["current", "earlier", "outdated", "withdrawn"] = "current"
    located: bool = False  # Its source is only the line that it stands on, and moving it changes nothing.


class Imported(View, frozen=True, kw_only=True):
    imported: int  # Cells written.
    changed: int  # Cells that those replaced, as edits of them.
    already_held: int  # Nothing differs.
    withdrawn_since: int  # This and the next two are left out, unless the import revives them.
    forgotten: int
    held_back: int  # The file has given a forgotten note, and this caller may not learn whether it is one of these.
    retracted: int  # The file has them as withdrawn, or was pruned of them.
    removed: int  # Live cells that the file no longer has.


class Opponent(View, frozen=True, kw_only=True):
    id: str
    text: str
    author: str
    trust: float


class Opposition(View, frozen=True, kw_only=True):
    """An unsettled dispute or an update, as seen from one of its cells."""

    id: str
    stage: str
    other: Opponent
    kind: Kind | None = None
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
    status: str  # live, expired, superseded, retracted, archived, wrong, distrusted, forgotten or damaged.
    check: str  # On this node: done, pending, unreadable, or off.
    written_at: datetime
    said_at: datetime | None = None  # When it was true, if its author said. That orders it among the others.
    confirmed_at: datetime | None  # When a backer last confirmed it.
    stale: bool  # It is live, and was not written, confirmed or kept lately enough for its type.
    outdated: bool = False  # It is live, but a later cell has changed something that it says, or has taken its key.
    key_taken: bool = False  # A later write has its key. If that has outdated it, no search has it.
    outdated_by: list[Opposition] = []  # This and the next are latest first.
    outdates: list[Opposition] = []
    expires_at: datetime | None
    consent: bool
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
    retracted: list[str]  # The ids of cells that said the same, and were retracted or ruled wrong.
    warnings: list[str]


class Problem(View, frozen=True, kw_only=True):
    """An error, as data."""

    code: str
    message: str
    reason: str | None = None


class Outcome(View, frozen=True, kw_only=True):
    """Of one item in a batch: its cell, or why it has none."""

    cell: Written | None
    error: Problem | None


class Namespace(View, frozen=True, kw_only=True):
    name: str
    cells: int  # Live ones, and not those beneath it.


class Retracted(Cell, frozen=True, kw_only=True):
    warnings: list[str]  # It says so if the retraction is only a proposal.


class Affected(View, frozen=True, kw_only=True):
    id: str
    author: str
    text: str  # The start of it. Empty once it is erased.
    why: str  # It is erased as named, earlier or a copy; or it stays as later, not_yours or other_node.


class Forgotten(Cell, frozen=True, kw_only=True):
    erased: list[Affected] = []
    spared: list[Affected] = []
    reasons: int = 0  # Of rulings and retractions, which go with their cells.
    complete: bool = True  # False if a copy or an earlier version had to stay, which `warnings` then names.
    warnings: list[str] = []


class Hit(Cell, frozen=True, kw_only=True):
    score: float  # For ordering the hits of one search, and nothing more.
    similarity: float | None  # The cosine with the query, where the vector search found the cell.


class Dispute(View, frozen=True, kw_only=True):
    id: str
    stage: str  # nominated, suspect, rejected, open, updated or closed; or as ruled: conflict, replaces or dismiss.
    new: Cell
    prior: Cell
    new_others: int = 0  # This and the next count the other authors who have a current cell with that side's words.
    prior_others: int = 0
    hint: str | None  # Why the pair was raised.
    kind: Kind | None = None  # None where no model has found the two to contradict.
    confidence: float | None  # This and the next six are the earliest report's, or the nomination's.
    detector: str | None
    reported_by: str | None
    similarity: float | None
    negated: Literal["new", "prior"] | None
    new_sentence: str | None = None  # This and the next are the sentences that clash, in a cell of several.
    prior_sentence: str | None = None
    new_words: list[str]  # What the later cell says and the earlier does not,
    prior_words: list[str]  # and the reverse.
    ruling: str | None  # The id of the one in force.
    paying: str | None  # The author against whom the penalty is entered.


class Link(View, frozen=True, kw_only=True):
    id: str
    source: Opponent
    verb: str
    target: Opponent
    author: str
    written_at: datetime
    warnings: list[str] = []


class Event(View, frozen=True, kw_only=True):
    id: str  # Of the diff.
    at: datetime
    what: str
    cell: str
    other: str | None  # The second cell, where there is one.
    by: str
    detail: str | None  # A verb, a verdict, a layer, a hint or a detector.
    reason: str | None


class History(View, frozen=True, kw_only=True):
    versions: list[Cell]  # The cell, those that it replaced or outdated, and those that did so to it, earliest first.
    events: list[Event]
    states: dict[str, str] = {}  # By the id of each live version, what `retract` takes as `seen`.


class Cost(View, frozen=True, kw_only=True):
    author: str
    amount: float  # What the cell would cost its author in all,
    paid: float  # and how much of that is already taken.


class Item(View, frozen=True, kw_only=True):
    """Something in the review queue."""

    id: str  # The dispute's; or the cell's, for a proposal to retract it.
    hint: str
    state: str = ""  # Give it as `seen` with a verdict, which is then refused if the item has changed.
    costs: dict[str, list[Cost]] = {}  # By cell id, all who pay if `conflict` goes against it.
    raised_by: str
    reason: str | None
    cell: Cell  # The one in question: the earlier, unless the hint says otherwise.
    against: dict[str, str]  # For `conflict` and `replaces`, the id of the cell that each goes against by default.
    dispute: Dispute | None  # None for a proposal to retract.
    through: Opponent | None  # For an inherited one: the cell that `cell` depends on.
    marks: dict[str, list[tuple[int, int]]]  # By cell id, where its text differs from the other's, in code points.
    links: list[str]  # The verbs that already link the two.
    dependents: list[Opponent]  # The live cells that depend on either.


class HintRecord(View, frozen=True, kw_only=True):
    hint: str
    ruled: int
    matched: int  # Those that bore the hint out.


class Review(View, frozen=True, kw_only=True):
    total: int
    items: list[Item]
    hints: list[HintRecord]


class Disagreement(View, frozen=True, kw_only=True):
    one: str
    other: str
    dispute: str | None  # What a judge can rule on.
    kind: Kind | None = None
    confidence: float | None


class Dropped(View, frozen=True, kw_only=True):
    id: str
    reason: str
    text: str | None  # This and the author are None for a cell without consent.
    author: str | None


class Answer(View, frozen=True, kw_only=True):
    outcome: Literal["answer", "conflict", "unknown"]
    cells: list[Cell]
    earlier: list[Cell] = []  # The outdated cells behind the answer, latest first.
    near: list[Cell] = []  # If it is unknown, the nearest cells, for the caller to judge.
    disagreements: list[Disagreement]
    dropped: list[Dropped]
    warnings: list[str]


class Receipt(Cell, frozen=True, kw_only=True):
    stance: Literal["supports", "contradicts", "retracted"]
    confidence: float | None  # None where no model was needed.


class ClaimCheck(View, frozen=True, kw_only=True):
    verdict: Literal["supports", "contradicts", "retracted", "silent"]
    cells: list[Receipt]
    warnings: list[str]


class Finding(View, frozen=True, kw_only=True):
    kind: str
    id: str  # The first cell's, or a crowded subject's.
    why: str
    cells: list[Cell]  # The cell in question and then the evidence; or the newest few of a crowd.
    triage: Literal["reconfirm", "contradicted", "isolated"] | None = None  # For a stale cell.
    terms: list[str] = []  # For a crowded subject.


class Findings(View, frozen=True, kw_only=True):
    totals: dict[str, int]  # For each kind, beyond the limit too.
    findings: list[Finding]


class Sweep(View, frozen=True, kw_only=True):
    at: datetime
    cells: int
    complete: bool  # Whether every cell has now been swept with the present models.
    nominated: int
    max_pairs: int
    judged: int  # This and the next four count pairs.
    already_linked: int
    already_raised: int
    archived: int
    judged_before: int


class Checkup(Findings, frozen=True, kw_only=True):
    kept: int  # Findings left out, because they are marked as kept.
    sweep: Sweep | None  # The last on this node, or the one under way.


class Scan(Checkup, frozen=True, kw_only=True):
    nominations: list[Dispute]
    warnings: list[str]


class Kept(View, frozen=True, kw_only=True):
    finding: str
    id: str
    kept: bool


class Compaction(View, frozen=True, kw_only=True):
    bytes_before: int
    bytes_after: int


class Trust(View, frozen=True, kw_only=True, omit_defaults=True):
    author: str
    score: float
    distrusted: bool = False  # Then nothing that it has signed counts, whatever the score.


class LedgerEntry(View, frozen=True, kw_only=True):
    at: datetime  # Of the confirmation, or of the dispute's later cell.
    ruled_at: datetime | None = None  # Where a ruling made the entry, this is when the score moved,
    reason: str | None = None  # and this is what the judge said.
    cause: str  # confirmed, contradicted, contrarian, outbacked or ruled_wrong.
    cell: str | None  # None if the caller may not see it.
    by: str
    dispute: str | None
    other: str | None  # The cell on the other side of that dispute.
    text: str  # The start of the cell's.
    change: float
    limited_by: str | None  # once_per_cell, tie_limit, influence_limit, unwitnessed or end_of_scale.
    score: float  # After this entry.


class Distrust(View, frozen=True, kw_only=True):
    at: datetime
    author: str  # The ledger's own, or one whose confirmations of it have stopped counting.


class Ledger(Trust, frozen=True, kw_only=True, omit_defaults=False):
    total: int  # Entries, beyond the limit too.
    entries: list[LedgerEntry]  # In the order in which they moved the score.
    distrusts: list[Distrust] = []  # They take entries away, and so are no entries themselves.


class Trend(Trust, frozen=True, kw_only=True):
    points: list[tuple[datetime, float]]  # The score from each time on. It was 0.5 before the first.


class Promotion(View, frozen=True, kw_only=True):
    layer: int
    earned: int  # The highest that it has the confirmers for.
    refusal: str | None  # A fixed word, such as disputed, if the gate is shut.
    reason: str | None


class Peer(View, frozen=True, kw_only=True):
    name: str
    connected: bool
    in_sync: bool | None  # As of its last heartbeat.
    backlog: int | None
    checked: int | None = None  # Checks of cells that it has made itself, since it started.
    shares_checks: bool = False  # Whether this node can leave checks to it.
    diffs: int | None
    round_trip_s: float | None
    clock_skew_s: float | None = None  # How far its clock is ahead of this node's.
    links: list[str]  # The nodes that it says it is linked with.
    addresses: list[str]
    problem: str | None  # Why the last link or dial failed.


class Invitation(View, frozen=True, kw_only=True):
    id: str
    name: str  # Or a fleet's prefix.
    fleet: int  # How many nodes it admits, or 0 if it is for one name.
    joined: int
    state: Literal["open", "used", "expired", "revoked"]
    created_at: datetime
    expires_at: datetime


class AdminKey(View, frozen=True, kw_only=True):
    id: str  # The public key.
    here: bool  # Whether it is this node's admin.key.
    added_at: datetime | None  # This and the next are None for the founder's.
    added_by: str | None
    retired_at: datetime | None


class PrivateNamespace(View, frozen=True, kw_only=True):
    namespace: str
    nodes: list[str]  # Its holders.
    held_here: bool
    awaiting_history: list[str]  # Holders to which no earlier one has yet handed the old keys.
    outstanding: list[str]  # Nodes that have not confirmed the last change, and so may still have a readable copy.
    problem: str | None  # Why it takes no writes.


class Erasure(View, frozen=True, kw_only=True):
    namespace: str  # Beneath a private root, only the root is shown, unless the call named it.
    at: datetime
    cells: int | None  # How many this call erased here.
    confirmed: list[str]  # The nodes whose files no longer hold any of it.
    outstanding: list[str]
    gone: list[str]  # Removed nodes, and fleet nodes that have left. They never confirmed, and may have a copy.


class Status(View, frozen=True, kw_only=True):
    node: str
    key: str = ""  # The node's public key.
    cluster: str
    admin: bool  # Whether this node holds the admin key.
    listen: str
    api: str | None
    cells: int  # Other than forgotten ones.
    diffs: int
    behind: int = 0  # How many more diffs the fullest linked peer held, at its last heartbeat.
    backlog: int
    cluster_backlog: int = 0  # The longest here or on a linked peer, since each lists all that is unchecked.
    checked: int = 0  # Checks of cells that this node has made itself, since it started.
    state_hash: str
    embedder: str | None
    detector: str | None
    peers: list[Peer]
    removed: list[str]
    distrusted: list[str]  # Nodes, and single authors.
    private: list[PrivateNamespace] = []
    warnings: list[str]
    warning_codes: list[str]  # One for each warning, for programs.


class Arrival(View, frozen=True, kw_only=True):
    """A diff as it reached this node."""

    id: str
    kind: str
    author: str
    written_at: datetime
    cells: list[str]  # The cells that it is, or speaks of.
    text: str = ""  # The start of the first one's.
    peer: str | None  # None if it was written here.
    energy: float | None  # None if sync brought it.


class Pulse(View, frozen=True, kw_only=True):
    status: Status
    arrivals: list[Arrival]  # Since the last pulse.
    sweep: Sweep | None
    sweeping: bool


class Caller(View, frozen=True, kw_only=True):
    agent: str | None  # None is the owner, who may act as any.
    read_only: bool
    namespaces: list[str]  # Empty is all.


class SignIn(View, frozen=True, kw_only=True):
    url: str  # It works once, within ten minutes.


class Token(View, frozen=True, kw_only=True):
    id: str
    agent: str
    created_at: datetime
    read_only: bool = False
    namespaces: list[str] = []  # Empty is all.
    secret: str | None = None  # Shown once, when it is made.


class Beacon(View, frozen=True, kw_only=True):
    id: str
    agent: str
    interest: str
    namespace: str | None
    min_similarity: float
    created_at: datetime


class Notice(View, frozen=True, kw_only=True):
    cursor: int
    at: datetime
    kind: str  # match, dispute, outdated, ruling, proposal or retracted.
    cell: Cell  # The one that matched, or the agent's own; as it is now.
    dispute: Dispute | None
    beacon: Beacon | None


class Inbox(View, frozen=True, kw_only=True):
    notices: list[Notice]
    cursor: int  # Give it as `after` for the next page, and acknowledge it once these are dealt with.
    more: bool


class Acknowledged(View, frozen=True, kw_only=True):
    removed: int


class Brief(View, frozen=True, kw_only=True):
    text: str
    omitted: int  # Entries that did not fit.


class Diffs(View, frozen=True, kw_only=True):
    cluster: str
    diffs: list[bytes]
    after: str | None  # For the next page. None on the last.
    format: int = 1  # 2 once a namespace is private, since release 1 cannot read what is sealed.


class Taken(View, frozen=True, kw_only=True):
    stored: int
    dropped: dict[str, int]  # By reason. `duplicate` is one that the node already held.
