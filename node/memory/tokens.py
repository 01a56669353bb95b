"""API tokens. The owner's lies in the data directory. An agent's is bound to one name, and only its hash is kept."""

import hmac
from collections.abc import Callable, Sequence
from hashlib import sha256

import msgspec

from sayso.node.memory import ids, sign_ins, views
from sayso.node.memory.access import Access
from sayso.node.memory.reading import moment
from sayso.node.memory.replica import Change
from sayso.store import limits
from sayso.store.errors import Forbidden, Invalid, Unauthorized
from sayso.store.tables import Table, Txn


def access_of(txn: Txn, node: str, owner_token: str, secret: str, acting_as: str | None, now_us: int) -> Access:
    """The owner's token may be narrowed to one agent for a request."""
    if acting_as is not None:
        limits.check_agent_name(acting_as)
    if hmac.compare_digest(_digest(secret), _digest(owner_token)):
        return Access(acting_as and f"{acting_as}@{node}")
    row = txn.get(Table.TOKENS, _digest(secret))
    if row is None and sign_ins.is_open(txn, secret, now_us):
        return Access(acting_as and f"{acting_as}@{node}", console=True)
    if row is None:
        raise Unauthorized("this node does not know that token")
    token = _decode(row)
    if acting_as not in (None, token.agent):
        raise Forbidden(f"this token acts only as {token.agent}")
    return Access(f"{token.agent}@{node}", token.read_only, tuple(token.namespaces))


def create(change: Change, agent: str, read_only: bool, namespaces: Sequence[str]) -> views.Token:
    limits.check_agent_name(agent)
    if agent == views.OWNER:
        raise Invalid("the owner's token is the file named token in the data directory: name an agent")
    if isinstance(namespaces, str):
        raise Invalid("namespaces must be a list")
    for namespace in namespaces:
        limits.check_namespace(namespace)
    secret = new_secret(change.replica.random_bytes)
    token = views.Token(
        id=_digest(secret).hex(),
        agent=agent,
        created_at=moment(change.now_us),
        read_only=read_only,
        namespaces=list(namespaces),
    )
    change.txn.put(Table.TOKENS, _digest(secret), msgspec.json.encode(token))
    return msgspec.structs.replace(token, secret=secret)


def every(txn: Txn) -> list[views.Token]:
    return sorted((_decode(row) for _, row in txn.scan(Table.TOKENS)), key=lambda token: token.created_at)


def revoke(change: Change, token_id: str) -> views.Token:
    key = ids.expand(change.txn, Table.TOKENS, "token", token_id)
    token = _decode(change.txn.get(Table.TOKENS, key) or b"")
    change.txn.delete(Table.TOKENS, key)
    return token


def new_secret(random_bytes: Callable[[int], bytes]) -> str:
    return "sayso_" + sign_ins.new_secret(random_bytes)


def _digest(secret: str) -> bytes:
    return sha256(secret.encode()).digest()


def _decode(row: bytes) -> views.Token:
    return msgspec.json.decode(row, type=views.Token)
