"""API tokens. The owner's lies in the data directory. An agent's is bound to one name, and only its hash is kept."""

import secrets
from hashlib import sha256

import msgspec

from sayso.node import ids, views
from sayso.node.directory import Directory
from sayso.node.reading import moment
from sayso.node.replica import Change
from sayso.store import limits
from sayso.store.errors import Invalid, Unauthorized
from sayso.store.files import write_privately
from sayso.store.tables import Table, Txn


def owners(directory: Directory) -> str:
    """Deleting the file and restarting the node replaces the token."""
    if not directory.token.exists() or not directory.token.read_bytes().strip():
        write_privately(directory.token, _new_secret().encode() + b"\n")
    return directory.token.read_text("ascii", "replace").strip()


def agent_of(txn: Txn, owner_token: str, secret: str) -> str | None:
    """The agent that a token is bound to, or None for the owner's."""
    if secrets.compare_digest(_digest(secret), _digest(owner_token)):
        return None
    row = txn.get(Table.TOKENS, _digest(secret))
    if row is None:
        raise Unauthorized("this node does not know that token")
    return _decode(row).agent


def create(change: Change, agent: str) -> views.Token:
    limits.check_agent_name(agent)
    if agent == views.OWNER:
        raise Invalid("the owner's token is the file named token in the data directory: name an agent")
    secret = _new_secret()
    token = views.Token(id=_digest(secret).hex(), agent=agent, created_at=moment(change.now_us))
    change.txn.put(Table.TOKENS, _digest(secret), msgspec.json.encode(token))
    return msgspec.structs.replace(token, secret=secret)


def every(txn: Txn) -> list[views.Token]:
    return sorted((_decode(row) for _, row in txn.scan(Table.TOKENS)), key=lambda token: token.created_at)


def revoke(change: Change, token_id: str) -> views.Token:
    key = ids.expand(change.txn, Table.TOKENS, "token", token_id)
    token = _decode(change.txn.get(Table.TOKENS, key) or b"")
    change.txn.delete(Table.TOKENS, key)
    return token


def _new_secret() -> str:
    return "sayso_" + secrets.token_urlsafe(32)


def _digest(secret: str) -> bytes:
    return sha256(secret.encode()).digest()


def _decode(row: bytes) -> views.Token:
    return msgspec.json.decode(row, type=views.Token)
