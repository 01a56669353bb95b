"""What needs an admin key: policy, shutting nodes out, and the admin keys themselves."""

from collections.abc import Callable, Mapping
from datetime import datetime
from typing import cast

from sayso.node.memory import ids, privacy, views
from sayso.node.memory.replica import Change, Replica
from sayso.node.memory.views import datetime_of, microseconds
from sayso.store import authority, codec, cuts, kinds, limits, log
from sayso.store.authority import Bar
from sayso.store.diff import AnyHeader, Diff
from sayso.store.errors import Invalid, Refused
from sayso.store.keys import is_usable
from sayso.store.limits import MAX_TIME_US
from sayso.store.tables import Txn
from sayso.trust import policy, rules

IDS_A_PART = 224  # As many as fit in a header.


def set_policy(change: Change, values: Mapping[str, policy.Shown]) -> None:
    for key, value in [(key, policy.parse(key, shown)) for key, shown in values.items()]:
        if value != policy.value_of(change.rules.policy, key):
            change.sign_as_admin(kinds.Policy(key, value))


def policy_in_force(txn: Txn) -> dict[str, policy.Shown]:
    return policy.show(rules.load(txn).policy)


def remove(change: Change, given: str, undo: bool, since: datetime | None = None, force: bool = False) -> None:
    txn = change.txn

    def is_likely(key: bytes) -> bool:
        """One that is removed already may be given an earlier cut, or the cut that release 1 did not make."""
        if (bar := authority.bar_on(txn, key)) is Bar.REMOVED and not undo:
            return bool(since) or not any(each.payload.held for each in authority.counting(txn, "remove", key=key))
        return (bar is None) != undo

    key, name = ids.node(txn, given, is_likely)
    if key == change.replica.key.public:
        raise Refused(f"{name} is this node, which holds the admin key and cannot remove itself", "own_node")
    if undo:
        if authority.bar_on(txn, key) is Bar.REMOVED:
            change.sign_as_admin(kinds.Member(key, name, "restore"))
        if authority.bar_on(txn, key):
            change.sign_as_admin(kinds.Member(key, name))
    elif since or not cuts.in_force(txn, cuts.NODE + key + name.encode()):
        privacy.drop_holder(change, key, force)
        held = list_held(change, lambda header: header.signer == key, since)
        change.sign_as_admin(kinds.Member(key, name, "remove", held=held))


def distrust(change: Change, who: str, undo: bool, since: datetime | None = None) -> None:
    in_force, (spelt, at, given) = change.rules, who.rpartition("@")
    agent = spelt if at else None
    if agent is not None:
        limits.check_agent_name(agent)
    key, name = ids.node(change.txn, given, lambda key: ((key, agent) in in_force.ignored()) == undo)
    if since and not undo:
        held = list_held(change, lambda header: header.signer == key and agent in (None, header.agent), since)
        change.sign_as_admin(kinds.Member(key, name, "distrust", agent, held))
    elif (key, agent) in in_force.ignored() if undo else (key, agent) not in in_force.distrusted:
        change.sign_as_admin(kinds.Member(key, name, "trust" if undo else "distrust", agent))


def list_held(
    change: Change, is_theirs: Callable[[AnyHeader], bool], since: datetime | None = None, besides: bytes = b""
) -> bytes:
    """Sign the list for a cut, and return its last part's id. The appointment of the key `besides` always stands."""
    txn, signer, before_us = change.txn, change.admin(), microseconds(since) if since else MAX_TIME_US + 1

    def stands(header: AnyHeader) -> bool:
        match header.payload:
            case kinds.Tombstone(forget=True) | kinds.Purge() | kinds.Member(action="retire"):
                return True  # These cannot be undone.
            case kinds.Member(action="remove" | "revoke" | "distrust"):
                return True  # Voiding one could let a thief back in.
            case kinds.Private() if privacy.only_narrows(txn, header.id, before_us):
                return True
            case kinds.Member(action="appoint", key=key) if key == besides:
                return True
        return header.time_us < before_us

    held = [each.id for each in log.headers(txn) if is_theirs(each) and stands(each) and not cuts.is_void(txn, each)]
    parts: list[Diff] = []
    for at in range(0, len(held) or 1, IDS_A_PART):
        part = kinds.Held(tuple(held[at : at + IDS_A_PART]), parts[-1].header.id if parts else None)
        parts.append(signer.sign(codec.ADMIN, 0, part))  # Dated so that sync brings it before what it vouches for.
    change.write(parts)
    return parts[-1].header.id


def admin_keys(txn: Txn, replica: Replica, own: bytes | None) -> list[views.AdminKey]:
    added = {each.payload.key: each for each in reversed(authority.counting(txn, "appoint"))}
    retired = {each.payload.key: each for each in reversed(authority.counting(txn, "retire"))}
    return [
        views.AdminKey(
            id=key.hex(),
            here=key == own,
            added_at=datetime_of(added[key].time_us) if key in added else None,
            added_by=added[key].signer.hex() if key in added else None,
            retired_at=datetime_of(retired[key].time_us) if key in retired else None,
        )
        for key in dict.fromkeys([replica.root_key, *reversed(added)])
    ]


def appoint(change: Change, public: str) -> None:
    txn = change.txn
    key = bytes.fromhex(limits.check_id("key", public)) if len(public) == 64 else b""
    if not is_usable(key):
        raise Invalid("an admin key is given as the 64 hexadecimal digits of an Ed25519 public key")
    if key == change.replica.root_key or authority.every(txn, key):
        raise Refused("the cluster already knows that key: make a new one", "key_taken")
    change.sign_as_admin(kinds.Member(key, codec.ADMIN, "appoint"))


def retire(change: Change, key_id: str, since: datetime | None = None) -> None:
    txn, own = change.txn, change.admin().key.public
    found = ids.one_of(admin_keys(txn, change.replica, own), "admin key", key_id)
    if found.here:
        raise Refused("a key cannot retire itself: use `sayso admin replace`, or another admin key", "own_key")
    if found.retired_at and not since:
        return
    key = bytes.fromhex(found.id)
    held = list_held(change, lambda header: header.signer == key, since, besides=own)
    diff = change.admin().sign(codec.ADMIN, change.tick(), kinds.Member(key, codec.ADMIN, "retire", held=held))
    if authority.is_a_rival(txn, cast("authority.Member", diff.header)):
        raise Refused("that would void this node's admin key, or another retirement: give a later time", "too_early")
    change.write([diff])
    if authority.bar_on(txn, change.replica.key.public) is Bar.UNAUTHORISED:  # `since` has voided its admission.
        change.sign_as_admin(kinds.Member(change.replica.key.public, change.replica.name))
