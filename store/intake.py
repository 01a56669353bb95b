"""Which diffs are stored, which are dropped, and which of the stored are damaged.

Whether a diff may be stored depends only on diffs that are held for ever (admissions and forgets), never on the time or
on trust. So a diff that one node accepts, every node accepts in the end.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import assert_never

from sayso.store import codec, keys, kinds, log
from sayso.store.codec import BadDiff, Drop
from sayso.store.diff import AnyHeader, Content, Diff, id_at
from sayso.store.tables import Table, Txn

_FIRST = {kinds.Member.kind: 0, kinds.Tombstone.kind: 1}


@dataclass
class Intake:
    stored: list[Diff] = field(default_factory=list)
    dropped: list[Drop] = field(default_factory=list)
    erased: list[tuple[AnyHeader, Content]] = field(default_factory=list)  # Cells whose words the indexes must drop.
    mended: list[Diff] = field(default_factory=list)  # Each has taken the place of a damaged copy.
    headers_mended: bool = False


def take(txn: Txn, admin_key: bytes, diffs: Sequence[Diff], verify: Callable[[Diff], None]) -> Intake:
    intake = Intake()
    cluster = keys.cluster_id(admin_key)
    admitted: set[tuple[bytes, str]] = set()
    any_forget = txn.first(Table.FORGETS) is not None
    for diff in sorted(diffs, key=_needed_by_others_first):
        header = diff.header
        try:
            held = log.holds(txn, header.id) or txn.get(Table.ORDER, header.position) is not None
            ours = log.load(txn, header.id) if held else None
            if ours and sound(txn, admin_key, header.id, signature=ours.signature != diff.signature):
                raise BadDiff(Drop.DUPLICATE)
            if header.cluster != cluster:
                raise BadDiff(Drop.OTHER_CLUSTER)
            by_admin = header.signer == admin_key
            if not _may_sign(header.payload, by_admin=by_admin):
                raise BadDiff(Drop.NOT_AUTHORISED)
            if not by_admin and (header.signer, header.node) not in admitted:
                if txn.get(Table.ADMITTED, header.signer + header.node.encode()) is None:
                    raise BadDiff(Drop.NOT_ADMITTED)
                admitted.add((header.signer, header.node))
            forgotten = any_forget and header.body_hash is not None and forget_of(txn, admin_key, header) is not None
            if diff.erased and not forgotten:
                raise BadDiff(Drop.BODY_MISSING)
            verify(diff)
        except BadDiff as bad:
            intake.dropped.append(bad.reason)
            continue
        kept = Diff(header, diff.signature, None) if forgotten else diff
        log.append(txn, kept)
        (intake.mended if held else intake.stored).append(kept)
        intake.headers_mended |= held and ours is None
        if held and forgotten:
            log.erase_body(txn, header)
        match header.payload:
            case kinds.Member(key=key, name=name, action="admit"):
                txn.put(Table.ADMITTED, key + name.encode(), header.position)
            case kinds.Tombstone(target=target, forget=True):
                txn.put(Table.FORGETS, target + header.signer, header.id)
                _erase(txn, admin_key, target, intake)
                any_forget = True
    return intake


def forget_of(txn: Txn, admin_key: bytes, header: AnyHeader) -> bytes | None:
    """The id of the diff on whose account this one has no body.

    That is a forget by one of its erasers; or, for a reason, a forgotten cell that it is about.
    """
    for signer in header.erasers(admin_key):
        if tombstone_id := txn.get(Table.FORGETS, header.id + signer):
            return tombstone_id
    match header.payload:
        case kinds.Ruling(new=one, prior=other) | kinds.Tombstone(target=one as other):
            cells = (log.header(txn, each, kinds.Cell) for each in (one, other))
            return next((cell.id for cell in cells if cell and forget_of(txn, admin_key, cell)), None)
    return None


def sound(txn: Txn, admin_key: bytes, diff_id: bytes, *, signature: bool = False) -> Diff | None:
    """A diff that is held, unless it is damaged. Its signature takes much longer to check than the rest."""
    diff = log.load(txn, diff_id)
    whole = diff and not (diff.erased and forget_of(txn, admin_key, diff.header) is None)
    if diff and whole and (not signature or keys.verify(diff.header.signer, diff.signature, diff.header.raw)):
        return diff
    txn.damaged.add(diff_id)
    return None


def for_a_peer(txn: Txn, admin_key: bytes, diff_id: bytes) -> list[bytes]:
    """A diff, encoded, after those without which a peer would refuse it. Nothing, if it is damaged.

    They are its forget, and its signer's admission if a wrong clock has put that later, where sync would not reach it.
    """
    diff = sound(txn, admin_key, diff_id)
    if diff is None:
        return []
    header = diff.header
    admission = txn.get(Table.ADMITTED, header.signer + header.node.encode()) or b""
    needed = [id_at(admission)] if admission > header.position else []
    if diff.erased and (tombstone := forget_of(txn, admin_key, header)):
        needed.append(tombstone)
    return [*(data for each in needed for data in for_a_peer(txn, admin_key, each)), codec.encode(diff)]


def has_admitted(txn: Txn, key: bytes) -> bool:
    return txn.first(Table.ADMITTED, key) is not None


def count_members(txn: Txn) -> int:
    return txn.count(Table.ADMITTED)


def members(txn: Txn) -> Iterator[tuple[bytes, str]]:
    return ((row[:32], row[32:].decode()) for row, _ in txn.scan(Table.ADMITTED))


def find_damaged(txn: Txn, admin_key: bytes, *, signatures: bool) -> list[bytes]:
    """Looks at every diff, and returns the ids of the damaged."""
    ids = map(id_at, log.positions(txn))
    return unforgotten(txn, [each for each in ids if not sound(txn, admin_key, each, signature=signatures)])


def unforgotten(txn: Txn, damaged: Iterable[bytes]) -> list[bytes]:
    """A node with no peer can mend nothing, so forgetting a cell must end the matter."""

    def is_forgotten(diff_id: bytes) -> bool:
        return bool(txn.first(Table.FORGETS, diff_id)) and txn.get(Table.CELLS, log.place(txn, diff_id)) is None

    return sorted(each for each in damaged if not is_forgotten(each))


def _needed_by_others_first(diff: Diff) -> int:
    if diff.erased:
        return 3 if diff.header.kind == kinds.Cell.kind else 4
    return _FIRST.get(diff.header.kind, 2)


def _may_sign(payload: kinds.Known | None, *, by_admin: bool) -> bool:
    match payload:
        case kinds.Member() | kinds.Policy():
            return by_admin
        case kinds.Cell() | kinds.Confirmation() | kinds.Link() | kinds.Promoted() | kinds.Kept() | kinds.Vacated():
            return not by_admin
        case kinds.Contradiction() | kinds.Opinion() | kinds.Nomination() | kinds.Ruling():
            return not by_admin
        case kinds.Tombstone(forget=forget):
            return forget or not by_admin
        case None:  # A later release knows who may, and every node must store the same diffs.
            return True
        case _:
            assert_never(payload)


def _erase(txn: Txn, admin_key: bytes, target_id: bytes, intake: Intake) -> None:
    target = log.any_header(txn, target_id)
    if target is None or forget_of(txn, admin_key, target) is None:
        return
    # A cell whose body has gone missing is still in the indexes.
    if txn.get(Table.BODIES, target.position) is not None or txn.get(Table.CELLS, target.position) is not None:
        if target.kind == kinds.Cell.kind:
            intake.erased.append((target, log.content(txn, target_id) or Content("")))
        log.erase_body(txn, target)
