"""What the admin key has laid down: the policy, and who is distrusted or removed.

For each thing that can be set, the latest diff holds, and it applies to all history.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import TypeVar

import msgspec
from msgspec import Struct

from sayso.store import kinds, log
from sayso.store.diff import AnyHeader, Header, id_at, time_at
from sayso.store.tables import Table, Txn
from sayso.trust import policy
from sayso.trust.policy import Policy

P = TypeVar("P", kinds.Member, kinds.Policy)

_RULES = b"rules"


class Rules(Struct, frozen=True):
    policy: Policy = Policy()
    distrusted: frozenset[tuple[bytes, str | None]] = frozenset()  # A node key, and one agent or all of them.

    def counts(self, header: AnyHeader) -> bool:
        return not self.distrusted or self.distrusted.isdisjoint(((header.signer, None), (header.signer, header.agent)))

    def is_by_judge(self, header: AnyHeader) -> bool:
        return self.policy.is_judge(header.agent, header.node)

    def is_author_or_judge(self, diff: AnyHeader, agent: str, node: str) -> bool:
        """The one rule of who may withdraw a diff, or decide its fate. `Header.erasers` says who may erase its body."""
        return (agent, node) == (diff.agent, diff.node) or self.policy.is_judge(agent, node)

    def may_withdraw(self, diff: AnyHeader, by: AnyHeader) -> bool:
        return self.counts(by) and self.is_author_or_judge(diff, by.agent, by.node)


def load(txn: Txn) -> Rules:
    return _decode(txn.get(Table.STATE, _RULES))


def removed(txn: Txn, key: bytes = b"") -> frozenset[bytes]:
    """The keys of the nodes that may not connect; or just `key`, if it is one."""
    latest = (header.payload for header in _in_force(txn, b"r" + key, kinds.Member))
    return frozenset(member.key for member in latest if member.action == "remove")


def distrusts(txn: Txn) -> list[Header[kinds.Member]]:
    return [header for header in _in_force(txn, b"d", kinds.Member) if header.payload.action == "distrust"]


def earliest_time_to_change(txn: Txn, payload: kinds.Known) -> int:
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
    values = {each.payload.key: each.payload.value for each in _in_force(txn, b"p", kinds.Policy)}
    distrusted = frozenset((each.payload.key, each.payload.agent) for each in distrusts(txn))
    rules = Rules(policy.from_values(values), distrusted)
    txn.put(Table.STATE, _RULES, msgspec.msgpack.encode(rules))
    return rules


@lru_cache(maxsize=16)
def _decode(row: bytes | None) -> Rules:
    return Rules() if row is None else msgspec.msgpack.decode(row, type=Rules)


def _control(payload: kinds.Known | None) -> bytes | None:
    match payload:
        case kinds.Policy(key=name):
            return b"p" + name.encode()
        case kinds.Member(key=key, action="remove" | "restore"):
            return b"r" + key
        case kinds.Member(key=key, action="distrust" | "trust", agent=agent):
            return b"d" + key + (agent or "").encode()
    return None


def _in_force(txn: Txn, prefix: bytes, kind: type[P]) -> Iterator[Header[P]]:
    return filter(None, (log.header(txn, id_at(position), kind) for _, position in txn.scan(Table.CONTROLS, prefix)))
