"""What each kind of diff says in its header.

A header holds all that derived state needs, and none of a cell's words, because it outlives `forget`. Fractions are
whole thousandths, so that every machine derives the same state. Words such as `type`, `verdict` and `action` are open
sets: a release stores a value that it does not know, and gives it no effect.
"""

from typing import Annotated, ClassVar, Literal, get_args

from msgspec import Meta, Struct

from sayso.store.limits import MAX_TIME_US

Id = Annotated[bytes, Meta(min_length=32, max_length=32)]
Key = Annotated[bytes, Meta(min_length=32, max_length=32)]
Word = Annotated[str, Meta(min_length=1, max_length=64)]
Place = Annotated[str, Meta(min_length=1)]  # A namespace, with any part beneath a private root blinded.
Thousandths = Annotated[int, Meta(ge=0, le=1000)]
TimeUs = Annotated[int, Meta(ge=0, le=MAX_TIME_US)]
# A cell's initial energy in thousandths, copied into diffs about it, so that a relay need not hold the cell.
Strength = Annotated[int, Meta(ge=0, le=20_000)]
Span = tuple[int, int]  # From one character of a cell's text, up to another.
Verb = Literal["builds-on", "needs", "because", "answers", "about", "replaces", "conflicts-with"]
PolicyValue = int | str | tuple[str, ...] | None


class Payload(Struct, frozen=True, omit_defaults=True):
    kind: ClassVar[int]


class Cell(Payload, frozen=True):
    kind = 1
    namespace: str = "default"
    type: Word = "fact"
    salience: Thousandths = 500
    expires_us: TimeUs | None = None
    consent: bool = True
    supersedes: Id | None = None
    restates: Id | None = None  # The signer's first cell with these words, whose disputes and backers this one shares.
    said_us: TimeUs | None = None  # When it was true, if that is before its writing.


class Contradiction(Payload, frozen=True):
    """A classifier's report on a pair. Derived state orders the two cells itself."""

    kind = 2
    new: Id
    prior: Id
    confidence: Thousandths
    detector: Word
    strength: Strength
    similarity: Thousandths = 0
    negated: Id | None = None
    update: bool = False  # The later cell reports a change that ends the earlier.
    new_span: Span | None = None  # This and the next are the sentences that clash, in a cell of several.
    prior_span: Span | None = None


class Confirmation(Payload, frozen=True):
    """The signer backs `cell`. With `by`, it reports that two cells agree: as `detector` reads them, or verbatim."""

    kind = 3
    cell: Id
    by: Id | None = None
    detector: Word | None = None


class Link(Payload, frozen=True):
    kind = 4
    source: Id
    verb: Word
    target: Id


class Ruling(Payload, frozen=True):
    """`conflict` and `replaces` go against one of the two cells; `dismiss` and `reopen` against neither."""

    kind = 5
    new: Id
    prior: Id
    verdict: Word
    against: Id | None = None
    overrides: tuple[Id, ...] = ()
    hint: Word | None = None  # Why the pair was queued, where no diff says so.


class Promoted(Payload, frozen=True):
    kind = 6
    cell: Id
    layer: Annotated[int, Meta(ge=1, le=255)]
    strength: Strength


class Tombstone(Payload, frozen=True):
    """Retracts a diff. With `forget`, it also erases the diff's body."""

    kind = 7
    target: Id
    forget: bool = False


class Member(Payload, frozen=True):
    """What a key may do. store/authority.py says which of these count.

    `admit`, `invite` and `appoint` make it a node's, an invitation's or an admin key. `remove`, `revoke` and `retire`
    end that. Of `remove` and `restore`, and of `distrust` and `trust`, the latest holds.
    """

    kind = 8
    key: Key
    name: Word
    action: Word = "admit"
    agent: Word | None = None
    held: Id | None = None  # Makes it a cut: the last part of the list of that key's diffs which stand.
    expires_us: TimeUs | None = None  # This and the next are an invitation's.
    fleet: Annotated[int, Meta(ge=0, le=1_000_000)] = 0  # How many nodes it admits, with `name` as their prefix.
    inviter: Key | None = None  # An invitation's too. In an admission, it only vouches for that key's join.
    accepted: Annotated[bytes, Meta(min_length=64, max_length=64)] | None = None  # A join's: `key`'s own signature.


class Policy(Payload, frozen=True):
    kind = 9
    key: Word
    value: PolicyValue


class Opinion(Payload, frozen=True):
    """A second node's verdict on a pair that another reported."""

    kind = 10
    new: Id
    prior: Id
    contradicts: bool
    detector: Word
    update: bool = False


class Nomination(Payload, frozen=True):
    """A sweep's finding on a pair, for a judge to look at. It moves no edge and no score."""

    kind = 11
    new: Id
    prior: Id
    hint: Word
    confidence: Thousandths
    detector: Word
    update: bool = False


class Kept(Payload, frozen=True):
    """A cell, or a crowded subject, stays as it is in spite of a finding, or of the named proposals to retract it."""

    kind = 12
    about: Id
    finding: Word
    proposals: tuple[Id, ...] = ()


class Vacated(Payload, frozen=True):
    """A cell has lost its key for good, to a write that can no longer show it, as when that one is forgotten."""

    kind = 13
    cell: Id


class Held(Payload, frozen=True):
    """Part of a cut's list. It counts through the cut that names it, whoever signed it."""

    kind = 14
    ids: tuple[Id, ...]
    earlier: Id | None = None


class Private(Payload, frozen=True):
    """Begins an epoch of a private namespace, with a new key pair."""

    kind = 15
    namespace: str
    public: Key
    holders: tuple[tuple[Key, bytes], ...]  # Each one's node key, and the epoch's secret encrypted to it.
    after: tuple[Id, ...] = ()  # The epochs that it ends.


class Keys(Payload, frozen=True):
    """The secrets of earlier epochs, encrypted to a later one, so that its holders can read the history."""

    kind = 16
    to: Id
    epochs: tuple[Id, ...]
    secrets: bytes


class Purge(Payload, frozen=True):
    """Forgets every earlier cell in or beneath a namespace, which is named as their headers name it."""

    kind = 17
    place: Place


class Erased(Payload, frozen=True):
    """The signer has carried out a Purge or a Private, and its files hold nothing of what that took away."""

    kind = 18
    order: Id


# A kind is read once it is listed here. Then mypy points at each `match` that must say what the kind does.
_OfCells = Cell | Confirmation | Link | Promoted | Tombstone | Kept | Vacated
_OfAPair = Contradiction | Opinion | Nomination | Ruling
OfTheCluster = Member | Policy | Held | Private | Keys | Purge | Erased
Known = _OfCells | _OfAPair | OfTheCluster
KINDS: dict[int, type[Known]] = {payload.kind: payload for payload in get_args(Known)}
