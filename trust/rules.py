"""What the admin key has laid down: the policy, and who is distrusted or removed.

For each thing that can be set, the latest diff holds, and it applies to all history.
"""

from functools import lru_cache

import msgspec
from msgspec import Struct

from sayso.store import kinds, log
from sayso.store.diff import AnyHeader, Header, id_at, time_at
from sayso.store.tables import Table, Txn
from sayso.trust import policy
from sayso.trust.policy import Policy

_RULES = b"rules"


class Rules(Struct, frozen=True):
    policy: Policy = Policy()
    distrusted: frozenset[tuple[bytes, str | None]] = frozenset()  # A node key, and one agent or all of them.

    def counts(self, header: AnyHeader) -> bool:
        return not self.distrusted or self.distrusted.isdisjoint(((header.signer, None), (header.signer, header.agent)))

    def is_by_judge(self, header: AnyHeader) -> bool:
        return self.policy.is_judge(header.agent, header.node)

    def may_withdraw(self, diff: AnyHeader, by: AnyHeader) -> bool:
        return self.counts(by) and (by.author == diff.author or self.is_by_judge(by))


def load(txn: Txn) -> Rules:
    return _decode(txn.get(Table.STATE, _RULES))


def removed(txn: Txn, key: bytes = b"") -> frozenset[bytes]:
    """The keys of the nodes that may not connect; or just `key`, if it is one."""
    return frozenset(
        payload.key
        for payload in _in_force(txn, b"r" + key)
        if isinstance(payload, kinds.Member) and payload.action == "remove"
    )


def distrusts(txn: Txn) -> list[Header[kinds.Member]]:
    headers = (log.header(txn, id_at(position), kinds.Member) for _, position in txn.scan(Table.CONTROLS, b"d"))
    return [header for header in headers if header and header.payload.action == "distrust"]


def earliest_time_to_change(txn: Txn, payload: kinds.Payload) -> int:
    """The diff in force may have been signed while the clock was ahead, and a change must still come after it."""
    control = _control(payload)
    position = txn.get(Table.CONTROLS, control) if control else None
    return time_at(position) + 1 if position else 0


def record(txn: Txn, header: AnyHeader) -> bool:
    """Note a diff if it sets something. Returns whether it is now the one in force."""
    control = _control(header.payload)
    if control is None or header.position <= (txn.get(Table.CONTROLS, control) or b""):
        return False
    txn.put(Table.CONTROLS, control, header.position)
    return True


def refresh(txn: Txn) -> Rules:
    values = {payload.key: payload.value for payload in _in_force(txn, b"p") if isinstance(payload, kinds.Policy)}
    distrusted = frozenset((each.payload.key, each.payload.agent) for each in distrusts(txn))
    rules = Rules(policy.from_values(values), distrusted)
    txn.put(Table.STATE, _RULES, msgspec.msgpack.encode(rules))
    return rules


@lru_cache(maxsize=16)
def _decode(row: bytes | None) -> Rules:
    return Rules() if row is None else msgspec.msgpack.decode(row, type=Rules)


def _control(payload: kinds.Payload | None) -> bytes | None:
    match payload:
        case kinds.Policy(key=name):
            return b"p" + name.encode()
        case kinds.Member(key=key, action="remove" | "restore"):
            return b"r" + key
        case kinds.Member(key=key, action="distrust" | "trust", agent=agent):
            return b"d" + key + (agent or "").encode()
    return None


def _in_force(txn: Txn, prefix: bytes) -> list[kinds.Payload | None]:
    headers = (log.any_header(txn, id_at(position)) for _, position in txn.scan(Table.CONTROLS, prefix))
    return [header.payload for header in headers if header]
