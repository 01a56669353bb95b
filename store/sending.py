"""A diff as it leaves a node: after those without which a peer would refuse it or misread it, and never exposed."""

from collections.abc import Iterable, Iterator

from sayso.store import authority, codec, cuts, epochs, intake, kinds, log, sealing
from sayso.store.diff import Diff, id_at
from sayso.store.tables import Txn

MAX_AHEAD = 32  # Of one diff. Sync brings any more.


def for_a_peer(txn: Txn, diff_id: bytes, encrypt: sealing.Encrypt = sealing.encrypt) -> list[bytes]:
    """Nothing, if it is damaged."""
    return _with_needs(txn, [diff_id], encrypt, in_full=False)[-MAX_AHEAD - 1 :]


def for_a_stranger(txn: Txn, diff_ids: Iterable[bytes]) -> list[bytes]:
    """With all that they need, for a node that cannot sync with this one."""
    return _with_needs(txn, diff_ids, sealing.encrypt, in_full=True)


def _with_needs(txn: Txn, diff_ids: Iterable[bytes], encrypt: sealing.Encrypt, *, in_full: bool) -> list[bytes]:
    encoded: list[bytes] = []
    seen: set[bytes] = set()
    path: list[tuple[Diff | None, Iterator[bytes]]] = [(None, iter(diff_ids))]
    while path:
        needed = next((each for each in path[-1][1] if each not in seen), None)
        if needed is None:
            if done := path.pop()[0]:
                encoded.append(codec.encode(done))
            continue
        seen.add(needed)
        if diff := intake.sound(txn, needed):
            diff = _unexposed(txn, diff, encrypt)
            path.append((diff, _needs(txn, diff, in_full=in_full or len(path) > 1, all_parts=in_full)))
    return encoded


def _unexposed(txn: Txn, diff: Diff, encrypt: sealing.Encrypt) -> Diff:
    header, body = diff.header, diff.body
    privacy = epochs.of(txn, header) if body and not header.seal and epochs.exist(txn) else None
    if body is None or privacy is None or codec.is_wrapped(header, body):
        return diff
    return Diff(header, diff.signature, sealing.wrap(encrypt, privacy.epochs[0], privacy.public, header.id, body))


def _needs(txn: Txn, diff: Diff, *, in_full: bool, all_parts: bool) -> Iterator[bytes]:
    """Sync goes in order of time, so a signer's grant need only go ahead where a clock has put it later."""
    header, who = diff.header, cuts.signatory(diff.header)
    is_by_a_node = who.startswith(cuts.NODE)
    if all_parts or not is_by_a_node:
        is_needed = in_full or header.kind == kinds.Member.kind
        yield from (id_at(each) for each in authority.grants_of(txn, who) if is_needed or each > header.position)
    elif (admission := authority.first_admission(txn, who)) > header.position:
        yield id_at(admission)
    if cuts.is_void(txn, header):
        yield from cuts.in_force(txn, who)
    if cut := log.header(txn, header.id, kinds.Member) if header.kind == kinds.Member.kind else None:
        last = log.header(txn, cut.payload.held, kinds.Held) if cut.payload.held else None
        if last and (all_parts or not last.payload.earlier):
            yield from (part.id for part in authority.parts_of(txn, cut) or ())
    if isinstance(facts := header.payload, kinds.Member) and authority.vouches(facts):
        yield from (each.id for each in authority.every(txn, facts.key) if each.payload.accepted)
    if diff.erased and (excuse := intake.excuse_of(txn, header)):
        yield excuse
    if diff.body and codec.is_wrapped(header, diff.body):
        yield sealing.wrapped_to(diff.body) or b""
        yield from (cell.id for cell in log.reasoned_about(txn, header.payload))
