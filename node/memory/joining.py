"""Invitations, and letting a stranger in.

An invitation's key can do one thing: sign a **join**, which admits the key that a machine has made for itself. No set
of diffs shows when that was truly signed, so expiry is judged by the member that the machine first reaches.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Literal, cast

import msgspec

from sayso.gossip.wire import Address
from sayso.node.memory import administration, ids, views
from sayso.node.memory.replica import Change
from sayso.node.memory.views import datetime_of
from sayso.store import authority, codec, cuts, intake, kinds, limits, log, orders, sending
from sayso.store.authority import Bar, Member
from sayso.store.codec import Drop
from sayso.store.diff import Diff
from sayso.store.errors import Invalid, NotFound, Refused
from sayso.store.keys import SigningKey
from sayso.store.limits import MAX_TIME_US
from sayso.store.tables import Txn

MAX_FLEET = 1_000_000

# Why a node is turned away, as a link's last frame says it.
STRANGER, RIVAL, REMOVED = "not a member", "follows a rival admin key", "removed"
USED, EXPIRED, REVOKED = "invitation used", "invitation expired", "invitation revoked"

_IN_A_PROOF = (kinds.Member.kind, kinds.Held.kind, kinds.Private.kind)


def invite(change: Change, name: str, again: bool, fleet: int, lasts_s: float) -> tuple[SigningKey, list[bytes]]:
    """Returns the invitation's key, and the diffs that show it to be one."""
    txn = change.txn
    if not (type(fleet) is int and 0 <= fleet <= MAX_FLEET):
        raise Invalid(f"a fleet has from 1 to {MAX_FLEET:,} nodes")
    if not lasts_s > 0:
        raise Invalid("an invitation must last for more than 0 seconds")
    limits.check_node_name(name)
    limits.check_node_name(authority.name_under(kinds.Member(bytes(32), name, fleet=fleet), b""))
    if name == codec.ADMIN:
        raise Invalid(f"{name!r} is the name of the admin keys: choose another")
    names, in_force = {each for _, each in authority.members(txn)}, change.rules
    if fleet and name not in in_force.fleets and name in map(authority.fleet_of, names):
        raise Refused(f"a node's name would pass for one of the fleet {name}: choose another prefix", "name_taken")
    if not fleet and in_force.is_in_a_fleet(name):
        raise Invalid(f"{name} would pass for a fleet node's name: choose another")
    invited = (each for each in open_invitations(txn, change.now_us) if not (fleet or each.payload.fleet))
    earlier = [each for each in invited if each.payload.name == name]
    if not (fleet or again) and (earlier or name in names):
        raise Refused(
            f"a node named {name} was already invited: choose another name; `sayso remove` it first; or invite it "
            "--again, which revokes any unused token",
            "name_taken",
        )
    for each in earlier:
        _revoke(change, each)
    key, expires_us = SigningKey(change.replica.random_bytes(32)), int(min(change.now_us + lasts_s * 1e6, MAX_TIME_US))
    facts = kinds.Member(key.public, name, "invite", None, None, expires_us, fleet, change.replica.key.public)
    return key, sending.for_a_stranger(txn, [change.sign_as_admin(facts).id])


def check_address(address: str) -> None:
    try:
        port = int(msgspec.convert(address, Address).rpartition(":")[2])
    except ValueError:
        port = 0
    if not 0 < port < 65536:
        raise Invalid(f"{str(address)[:80]!r} is not an address: use HOST:PORT, such as sayso.internal:7470")


def join(invite: Member, invitation_key: SigningKey, key: SigningKey, time_us: int) -> Diff:
    name, accepted = (
        authority.name_under(invite.payload, key.public),
        key.sign(authority.acceptance(invite.payload.key)),
    )
    time_us = max(time_us, min(invite.time_us + 1, MAX_TIME_US))
    signer = codec.Signer(invite.cluster, invitation_key, codec.ADMIN)
    return signer.sign(codec.INVITATION, time_us, kinds.Member(key.public, name, accepted=accepted))


def within_the_limits(txn: Txn, diffs: Sequence[Diff]) -> Iterator[Diff]:
    """Of what a fleet node sends. It has the token, and joins past the limit would push true ones out."""
    taken = Counter[bytes]()
    for diff in diffs:
        if cuts.role_of(diff.header) == cuts.INVITATION and not log.holds(txn, diff.header.id):
            key = diff.header.signer
            invite, taken[key] = authority.invitation(txn, key), taken[key] + 1
            if invite is None or authority.count_joins(txn, key) + taken[key] > (invite.payload.fleet or 1):
                continue
        yield diff


def revoke(change: Change, given: str) -> views.Invitation:
    """By its id, or by its name, which means the open one or else the latest. The nodes that have joined stay."""
    txn, every = change.txn, invitations(change.txn, change.now_us)
    named = [each for each in every if each.name == given]
    if len(still_open := [each for each in named if each.state == "open"]) > 1:
        raise Refused(
            f"{given} has {len(still_open)} open invitations: give an id from `sayso invitations`", "ambiguous"
        )
    if not (named or set(given.lower()) <= set("0123456789abcdef")):
        raise NotFound(f"no invitation is for {given[:80]!r}")
    found = (still_open or named)[-1] if named else ids.one_of(every, "invitation", given)
    invite = authority.invitation(txn, bytes.fromhex(found.id))
    assert invite
    if found.state != "revoked":
        _revoke(change, invite)
    return _show(txn, invite, change.now_us)


def remove(change: Change, name: str, undo: bool, since: datetime | None, force: bool) -> None:
    """To remove a name that is invited, and has never joined, revokes its invitation."""
    invited = [each for each in open_invitations(change.txn, change.now_us) if each.payload.name == name]
    if undo or not invited or name in authority.names(change.txn).values():
        administration.remove(change, name, undo, since, force)
    else:
        for each in invited:
            _revoke(change, each)


def invitations(txn: Txn, now_us: int) -> list[views.Invitation]:
    return [_show(txn, each, now_us) for each in authority.counting(txn, "invite")]


def open_invitations(txn: Txn, now_us: int) -> list[Member]:
    return [each for each in authority.counting(txn, "invite") if _state(txn, each, now_us) == "open"]


def countersignatures_due(txn: Txn, own_key: bytes) -> Iterator[kinds.Member]:
    """The inviter vouches for a machine, so that no later use of the token can unseat it."""
    for invite in filter(None, (authority.invitation(txn, key) for key in authority.used_invitations(txn))):
        is_ours = invite.payload.inviter == own_key and not invite.payload.fleet
        for join in authority.joins(txn, invite.payload.key) if is_ours else ():
            grants = authority.counting(txn, "admit", key=join.payload.key)
            if authority.name_of(txn, join.payload.key) and all(cuts.role_of(each) != cuts.ADMIN for each in grants):
                yield kinds.Member(join.payload.key, join.payload.name, inviter=own_key)


def proof_of(txn: Txn, key: bytes, *, was_refused: bool) -> list[bytes]:
    """That a node is a member: its join. Once refused, all its grants, and the retirements that may void a ban."""
    grants = [each for each in authority.every(txn, key) if each.payload.action in ("admit", "restore")]
    if not was_refused:
        return sending.for_a_stranger(txn, [each.id for each in grants if cuts.role_of(each) == cuts.INVITATION])
    return sending.for_a_stranger(txn, [each.id for each in (*grants, *authority.counting(txn, "retire"))])


def farewell_to(txn: Txn, key: bytes) -> list[bytes]:
    """For a removed node: its removal, and the epochs on hearing of which it erases what it held."""
    removals = authority.counting(txn, "remove", key=key) if authority.bar_on(txn, key) is Bar.REMOVED else []
    held = [each for each in orders.of(txn, kinds.Private) if removals and key in dict(each.payload.holders)]
    later = (each for root in {it.payload.namespace for it in held} for each in orders.of(txn, kinds.Private, root))
    return sending.for_a_stranger(txn, [*sorted(each.id for each in later), *(each.id for each in removals[-1:])])


def take_proof(change: Change, key: bytes, diffs: Sequence[Diff]) -> None:
    """From a node that may be no member. Unless it is one with these diffs, raises Refused, and none is stored."""
    txn = change.txn

    def vet(taken: intake.Intake) -> None:
        joins = [cast("Member", each.header) for each in taken.stored if cuts.role_of(each.header) == cuts.INVITATION]
        why = RIVAL if Drop.RIVAL in taken.dropped else next(filter(None, map(refusal, joins)), None)
        if why := why or (None if authority.name_of(txn, key) else _BARRED[authority.bar_on(txn, key)]):
            raise Refused(why, why)

    def refusal(join: Member) -> str | None:
        if (invite := authority.invitation(txn, join.signer)) is None or cuts.is_void(txn, join):
            return REVOKED
        if any(authority.vouches(each.payload) for each in authority.counting(txn, "admit", key=join.payload.key)):
            return None  # The inviter saw it join in time.
        if authority.count_joins(txn, join.signer) > (invite.payload.fleet or 1):
            return USED
        return EXPIRED if _has_expired(invite, change.now_us) else None

    # As this node's own, since no link has yet brought them.
    change.written += change.receive([each for each in diffs if each.header.kind in _IN_A_PROOF], vet=vet)


def has_signed(txn: Txn, key: bytes) -> bool:
    return any(header.signer == key for header in log.headers(txn))


def _revoke(change: Change, invite: Member) -> None:
    txn, key = change.txn, invite.payload.key
    joined = {
        each.id for each in authority.joins(txn, key) if authority.bar_on(txn, each.payload.key) in (None, Bar.REMOVED)
    }
    held = administration.list_held(change, lambda header: header.id in joined)
    change.sign_as_admin(kinds.Member(key, invite.payload.name, "revoke", held=held))


def _show(txn: Txn, invite: Member, now_us: int) -> views.Invitation:
    facts = invite.payload
    return views.Invitation(
        id=facts.key.hex(),
        name=facts.name,
        fleet=facts.fleet,
        joined=authority.count_joins(txn, facts.key),
        state=_state(txn, invite, now_us),
        created_at=datetime_of(invite.time_us),
        expires_at=datetime_of(facts.expires_us or MAX_TIME_US),
    )


def _state(txn: Txn, invite: Member, now_us: int) -> Literal["open", "used", "expired", "revoked"]:
    if cuts.in_force(txn, cuts.INVITATION + invite.payload.key):
        return "revoked"
    if authority.count_joins(txn, invite.payload.key) >= (invite.payload.fleet or 1):
        return "used"
    return "expired" if _has_expired(invite, now_us) else "open"


def _has_expired(invite: Member, now_us: int) -> bool:
    return (invite.payload.expires_us or MAX_TIME_US) <= now_us


_BARRED = {None: STRANGER, Bar.REMOVED: REMOVED, Bar.SURPLUS: USED, Bar.UNAUTHORISED: REVOKED}
