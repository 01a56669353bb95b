"""What needs the admin key: admitting, removing and distrusting, and setting policy."""

from collections.abc import Mapping

from msgspec.structs import replace

from sayso.gossip.wire import Contacts
from sayso.node.cluster import invitation
from sayso.node.memory.replica import Change
from sayso.store import codec, intake, kinds, limits, log
from sayso.store.errors import Invalid, NotFound, Refused
from sayso.store.keys import SigningKey
from sayso.store.tables import Txn
from sayso.trust import policy, rules


def invite(change: Change, name: str, again: bool) -> invitation.Invitation:
    limits.check_node_name(name)
    if name == codec.ADMIN:
        raise Invalid(f"{name!r} is the name of the admin key: choose another")
    if not again and any(name == member for _, member in intake.members(change.txn)):
        raise Refused(
            f"a node named {name} was already invited: choose another name, or invite it --again to replace a lost "
            "token or machine",
            "name_taken",
        )
    key = SigningKey(change.replica.random_bytes(32))
    admission = log.load(change.txn, change.sign_as_admin(kinds.Member(key.public, name)).id)
    assert admission is not None
    admin = change.replica.admin_key()
    if admin is None:
        raise Refused("the admin key was taken away in the middle of that: put it back", "no_admin_key")
    return invitation.issue(admin, key, name, codec.encode(admission), ())


def token(invited: invitation.Invitation, seeds: Contacts) -> str:
    return invitation.encode(replace(invited, seeds=seeds))


def set_policy(change: Change, values: Mapping[str, policy.Shown]) -> None:
    for key, value in [(key, policy.parse(key, shown)) for key, shown in values.items()]:
        if value != policy.value_of(rules.load(change.txn).policy, key):
            change.sign_as_admin(kinds.Policy(key, value))


def remove(change: Change, name: str, undo: bool) -> None:
    for key in keys_of(change.txn, name):
        if key == change.replica.signer.key.public:
            raise Refused(f"{name} is this node, which holds the admin key and cannot remove itself", "own_node")
        if (key in rules.removed(change.txn)) == undo:
            change.sign_as_admin(kinds.Member(key, name, "restore" if undo else "remove"))


def distrust(change: Change, who: str, undo: bool) -> None:
    agent, at, name = who.rpartition("@")
    if at:
        limits.check_agent_name(agent)
    for key in keys_of(change.txn, name):
        if ((key, agent or None) in rules.load(change.txn).distrusted) == undo:
            change.sign_as_admin(kinds.Member(key, name, "trust" if undo else "distrust", agent or None))


def keys_of(txn: Txn, name: str) -> list[bytes]:
    keys = [key for key, member in intake.members(txn) if member == name]
    if not keys:
        raise NotFound(f"the cluster has no node named {name!r}")
    return keys
