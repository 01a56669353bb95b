"""Which diffs are stored, which are dropped, and which of the stored are damaged.

Whether a diff may be stored depends only on diffs that are held for ever, void or not, and never on the time or on
trust. So a diff that one node accepts, every node accepts in the end. The one exception is a rival retirement: see
store/authority.py.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import assert_never, cast

from sayso.store import authority, codec, cuts, epochs, keys, kinds, log, orders, sealing
from sayso.store.codec import BadDiff, Drop
from sayso.store.diff import AnyHeader, CellHeader, Diff, id_at, within
from sayso.store.tables import Table, Txn

_FIRST = {kinds.Held.kind: 0, kinds.Member.kind: 0, kinds.Private.kind: 1, kinds.Purge.kind: 1}
_MAY_WAIT = (Drop.NOT_ADMITTED, Drop.LIST_MISSING, Drop.RIVAL)
_INDEXES = (Table.MEMBERS, Table.JOINS, Table.LISTED, Table.CUTS, Table.BARRED, Table.ORDERS, Table.PRIVATE)
SINCE_RELEASE_1 = (*_INDEXES, Table.PLACES)


@dataclass
class Intake:
    stored: list[Diff] = field(default_factory=list)
    dropped: list[Drop] = field(default_factory=list)
    mended: list[Diff] = field(default_factory=list)  # Each has taken the place of a damaged copy.
    headers_mended: bool = False
    recut: bool = False  # Any diff may have become void, or ceased to be.
    private: list[str] = field(default_factory=list)  # The roots whose holders have changed.


def take(txn: Txn, cluster: bytes, diffs: Sequence[Diff], verify: Callable[[Diff], None]) -> Intake:
    """A body that a diff of the batch takes away stays for node/memory/keeping.py, which must first unindex it."""
    taking = _Taking(txn, cluster, verify)
    ordered = sorted(diffs, key=_needed_by_others_first)
    first = sum(_FIRST.get(diff.header.kind) == 0 for diff in ordered)
    taking.take_in_any_order(ordered[:first])
    taking.take(ordered[first:])
    if taking.has_epochs:
        taking.intake.private = epochs.refresh(txn)
    return taking.intake


def index_again(txn: Txn) -> None:
    for table in SINCE_RELEASE_1:
        txn.clear(table)
    for header in log.headers(txn):
        if header.raw:  # Or it stands in for a damaged one, which is indexed once it is mended.
            _index(txn, header)
    authority.refresh(txn)
    epochs.refresh(txn)


class _Taking:
    def __init__(self, txn: Txn, cluster: bytes, verify: Callable[[Diff], None]) -> None:
        self.intake = Intake()
        self.has_epochs = False
        self._txn, self._cluster, self._verify = txn, cluster, verify
        self._known: set[bytes] = set()
        self._new: set[bytes] = set()  # Signatories of which no earlier diff is stored.
        self._any_forget = cuts.has_forgets(txn)
        self._stale = False

    def take(self, diffs: Iterable[Diff]) -> None:
        self.intake.dropped += filter(None, map(self._try, diffs))

    def take_in_any_order(self, diffs: list[Diff]) -> None:
        """For those that grant and end roles, which need each other whatever their times."""
        while True:
            tried = [(diff, why) for diff in diffs if (why := self._try(diff))]
            waiting = [diff for diff, why in tried if why in _MAY_WAIT]
            is_stuck = len(tried) == len(diffs) or not waiting
            self.intake.dropped += [why for _, why in tried if is_stuck or why not in _MAY_WAIT]
            if is_stuck:
                self._refresh()
                return
            diffs = waiting

    def _refresh(self) -> None:
        if self._stale:
            changed = authority.refresh(self._txn) - self._new
            self.intake.recut |= any(not who.startswith(cuts.INVITATION) for who in changed)
            self._stale, self.has_epochs = False, True

    def _try(self, diff: Diff) -> Drop | None:
        try:
            self._store(diff)
        except BadDiff as bad:
            return bad.reason
        return None

    def _store(self, diff: Diff) -> None:
        txn, header, intake = self._txn, diff.header, self.intake
        held = log.holds(txn, header.id) or txn.get(Table.ORDER, header.position) is not None
        ours = log.load(txn, header.id) if held else None
        if (
            ours
            and sound(txn, header.id, signature=ours.signature != diff.signature)
            and not _improves(txn, diff, ours)
        ):
            raise BadDiff(Drop.DUPLICATE)
        self._check_the_signer(header)
        forgets = dict(_forgets_of(txn, header)) if self._any_forget and header.body_hash else {}
        if diff.erased and not forgets:
            raise BadDiff(Drop.BODY_MISSING)
        if diff.body and codec.is_wrapped(header, diff.body) and not _may_be_wrapped(txn, header, diff.body):
            raise BadDiff(Drop.BAD_BODY)
        self._verify(diff)
        if header.kind == kinds.Member.kind and not held:
            self._check_the_member(cast("authority.Member", header))
        kept = Diff(header, diff.signature, None) if any(forgets.values()) else diff
        log.append(txn, kept)
        (intake.mended if held else intake.stored).append(kept)
        intake.headers_mended |= held and ours is None
        if held and kept.erased:
            log.erase_body(txn, header)
        if not ours:
            self._stale |= _index(txn, header) or held
        self._any_forget |= header.kind in (kinds.Tombstone.kind, kinds.Purge.kind)
        self.has_epochs |= header.kind == kinds.Private.kind

    def _check_the_signer(self, header: AnyHeader) -> None:
        if header.cluster != self._cluster:
            raise BadDiff(Drop.OTHER_CLUSTER)
        who = cuts.signatory(header)
        if not _may_sign(header.payload, who[:1]):
            raise BadDiff(Drop.NOT_AUTHORISED)
        if who not in self._known:
            if not (cuts.is_by_root(header) or authority.is_known(self._txn, who)):
                raise BadDiff(Drop.NOT_ADMITTED)
            self._known.add(who)

    def _check_the_member(self, member: authority.Member) -> None:
        if cuts.role_of(member) == cuts.INVITATION and not authority.is_a_true_join(self._txn, member):
            raise BadDiff(Drop.NOT_ADMITTED)
        if not authority.has_its_list(self._txn, member):
            raise BadDiff(Drop.LIST_MISSING)
        if authority.is_a_retirement(member):
            self._refresh()
            if authority.is_a_rival(self._txn, member):
                raise BadDiff(Drop.RIVAL)
        who = authority.granted_by(member.payload)
        if who and not authority.is_known(self._txn, who) and keys.cluster_id(member.payload.key) != self._cluster:
            self._new.add(who)


def forget_of(txn: Txn, header: AnyHeader) -> bytes | None:
    """The id of the diff on whose account this one must have no body."""
    return next((diff_id for diff_id, counts in _forgets_of(txn, header) if counts), None)


def excuse_of(txn: Txn, header: AnyHeader) -> bytes | None:
    """The id of a diff on whose account it may have none. A node may have obeyed a forget that then proved void."""
    return forget_of(txn, header) or next((diff_id for diff_id, _ in _forgets_of(txn, header)), None)


def sound(txn: Txn, diff_id: bytes, *, signature: bool = False) -> Diff | None:
    """A diff that is held, unless it is damaged. Its signature takes much longer to check than the rest."""
    diff = log.load(txn, diff_id)
    whole = diff and not (diff.erased and excuse_of(txn, diff.header) is None)
    if diff and whole and (not signature or keys.verify(diff.header.signer, diff.signature, diff.header.raw)):
        return diff
    txn.damaged.add(diff_id)
    return None


def needs_mending(txn: Txn, diff_id: bytes, *, signature: bool = False) -> bool:
    """Whether it is damaged, or has lost its body to an order that has proved void."""
    diff = sound(txn, diff_id, signature=signature)
    if lacks := diff is None or _lacks_its_body(txn, diff):
        txn.damaged.add(diff_id)
    return lacks


def find_damaged(txn: Txn, *, signatures: bool) -> list[bytes]:
    """Looks at every diff, and returns the ids of the damaged."""
    ids = map(id_at, log.positions(txn))
    return unforgotten(txn, [each for each in ids if not sound(txn, each, signature=signatures)])


def unforgotten(txn: Txn, damaged: Iterable[bytes]) -> list[bytes]:
    """A node with no peer can mend nothing, so forgetting a cell must end the matter."""

    def is_forgotten(diff_id: bytes) -> bool:
        return bool(txn.first(Table.FORGETS, diff_id)) and txn.get(Table.CELLS, log.place(txn, diff_id)) is None

    return sorted(each for each in damaged if not is_forgotten(each))


def _index(txn: Txn, header: AnyHeader) -> bool:
    """Returns whether who may sign what must be worked out again."""
    match header.payload:
        case kinds.Cell():
            orders.note_cell(txn, cast("CellHeader", header))
        case kinds.Member():
            return authority.record(txn, cast("authority.Member", header))
        case kinds.Held():
            return True
        case kinds.Tombstone(target=target, forget=True):
            by_a_later_admin = cuts.role_of(header) == cuts.ADMIN and not cuts.is_by_root(header)
            row = target + header.signer + cuts.ADMIN * by_a_later_admin
            txn.put(Table.FORGETS, row, b"".join(sorted({header.id, *cuts.split(txn.get(Table.FORGETS, row) or b"")})))
        case _:
            orders.record(txn, header)
    return False


def _forgets_of(txn: Txn, header: AnyHeader) -> Iterable[tuple[bytes, bool]]:
    """As `cuts.forgets_of`; and for a reason, each forgotten cell that it is about."""
    yield from cuts.forgets_of(txn, header)
    for cell in log.reasoned_about(txn, header.payload):
        if forgets := dict(cuts.forgets_of(txn, cell)):
            yield cell.id, any(forgets.values())


def _lacks_its_body(txn: Txn, diff: Diff) -> bool:
    header = diff.header
    if diff.body is None:
        return diff.erased and forget_of(txn, header) is None and not cuts.is_void(txn, header)
    if not codec.is_wrapped(header, diff.body) or cuts.is_void(txn, header):
        return False
    epoch = log.any_header(txn, sealing.wrapped_to(diff.body) or b"")
    privacy = epochs.of(txn, header)
    return epoch is None or (cuts.is_void(txn, epoch) and not (privacy and epochs.has_lapsed(txn, privacy)))


def _improves(txn: Txn, theirs: Diff, ours: Diff) -> bool:
    return theirs.body not in (None, ours.body) and _lacks_its_body(txn, ours) and not _lacks_its_body(txn, theirs)


def _may_be_wrapped(txn: Txn, header: AnyHeader, body: bytes) -> bool:
    epoch = log.header(txn, sealing.wrapped_to(body) or b"", kinds.Private)
    if epoch is None or cuts.role_of(epoch) != cuts.ADMIN or (header.seal and header.seal.epoch == epoch.id):
        return False
    return any(within(each, epoch.payload.namespace) for each in epochs.namespaces_of(txn, header))


def _needed_by_others_first(diff: Diff) -> int:
    """A reason that is erased or wrapped needs its cell, and an erased cell its forget."""
    kind = diff.header.kind
    if kind in _FIRST:
        return _FIRST[kind]
    if diff.erased or (diff.body and codec.is_wrapped(diff.header, diff.body)):
        return 3 if kind == kinds.Cell.kind else 4
    return 1 if kind == kinds.Tombstone.kind else 2


def _may_sign(payload: kinds.Known | None, role: bytes) -> bool:
    if role == cuts.INVITATION:
        return isinstance(payload, kinds.Member) and payload == kinds.Member(
            payload.key, payload.name, accepted=payload.accepted
        )
    by_admin = role == cuts.ADMIN
    match payload:
        case kinds.Member() | kinds.Policy():
            return by_admin
        case kinds.Cell() | kinds.Confirmation() | kinds.Link() | kinds.Promoted() | kinds.Kept() | kinds.Vacated():
            return not by_admin
        case kinds.Contradiction() | kinds.Opinion() | kinds.Nomination() | kinds.Ruling():
            return not by_admin
        case kinds.Tombstone(forget=forget):
            return forget or not by_admin
        case kinds.Held() | kinds.Private() | kinds.Keys() | kinds.Purge() | kinds.Erased() | None:
            return True  # Every node must store the same diffs, and one that does not know a kind takes anyone's.
        case _:
            assert_never(payload)
