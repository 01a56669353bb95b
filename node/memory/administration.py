"""What needs the admin key: removing and distrusting nodes, and setting policy."""

from collections.abc import Mapping

from sayso.node.memory.replica import Change
from sayso.store import intake, kinds, limits
from sayso.store.errors import NotFound, Refused
from sayso.store.tables import Txn
from sayso.trust import policy, rules


def set_policy(change: Change, values: Mapping[str, policy.Shown]) -> None:
    for key, value in [(key, policy.parse(key, shown)) for key, shown in values.items()]:
        if value != policy.value_of(change.rules.policy, key):
            change.sign_as_admin(kinds.Policy(key, value))


def policy_in_force(txn: Txn) -> dict[str, policy.Shown]:
    return policy.show(rules.load(txn).policy)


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
        if ((key, agent or None) in change.rules.distrusted) == undo:
            change.sign_as_admin(kinds.Member(key, name, "trust" if undo else "distrust", agent or None))


def keys_of(txn: Txn, name: str) -> list[bytes]:
    keys = [key for key, member in intake.members(txn) if member == name]
    if not keys:
        raise NotFound(f"the cluster has no node named {name!r}")
    return keys
