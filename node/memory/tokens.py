"""API tokens. The owner's lies in the data directory, and an agent's is bound to one name.

To sign in to the console, a one-time code becomes a bearer token that the page keeps. That token is no cookie, because
a browser sends those by itself, and to every port of a host.
"""

import hmac
from base64 import urlsafe_b64encode
from collections.abc import Callable, Sequence

import msgspec

from sayso.node.memory import ids, views
from sayso.node.memory.access import Access
from sayso.node.memory.replica import Change
from sayso.node.memory.views import datetime_of
from sayso.store import credentials, limits
from sayso.store.credentials import CODE, SESSION
from sayso.store.errors import Forbidden, Invalid, Unauthorized
from sayso.store.tables import Txn

CODE_US = 10 * 60 * 10**6
SESSION_US = 7 * 86_400 * 10**6
_decode = msgspec.json.Decoder(views.Token).decode


def access_of(txn: Txn, node: str, owner_token: str, secret: str, acting_as: str | None, now_us: int) -> Access:
    """The owner's token may be narrowed to one agent for a request."""
    if acting_as is not None:
        limits.check_agent_name(acting_as)
    if hmac.compare_digest(credentials.digest(secret), credentials.digest(owner_token)):
        return Access(acting_as and f"{acting_as}@{node}")
    row = credentials.grant_of(txn, secret)
    if row is None and credentials.is_valid(txn, SESSION, secret, now_us):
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
        id=credentials.digest(secret).hex(),
        agent=agent,
        created_at=datetime_of(change.now_us),
        read_only=read_only,
        namespaces=list(namespaces),
    )
    credentials.save_grant(change.txn, credentials.digest(secret), msgspec.json.encode(token))
    return msgspec.structs.replace(token, secret=secret)


def every(txn: Txn) -> list[views.Token]:
    return sorted((_decode(row) for _, row in credentials.grants(txn)), key=lambda token: token.created_at)


def revoke(change: Change, token_id: str) -> views.Token:
    token = ids.one_of(every(change.txn), "token", token_id)
    credentials.revoke(change.txn, bytes.fromhex(token.id))
    return token


def new_sign_in_code(change: Change) -> str:
    return _issue(change, CODE, CODE_US)


def sign_in(change: Change, code: str) -> str:
    if not credentials.is_valid(change.txn, CODE, code, change.now_us):
        raise Unauthorized("that link has been used, or has expired: run `sayso ui` for a new one")
    credentials.end(change.txn, CODE, code)
    return _issue(change, SESSION, SESSION_US)


def sign_out(change: Change, secret: str) -> None:
    credentials.end(change.txn, SESSION, secret)


def new_secret(random_bytes: Callable[[int], bytes], prefix: str = "sayso_") -> str:
    return prefix + urlsafe_b64encode(random_bytes(32)).rstrip(b"=").decode()


def _issue(change: Change, kind: bytes, lasts_us: int) -> str:
    secret = new_secret(change.replica.random_bytes, prefix="")
    credentials.issue(change.txn, kind, secret, change.now_us, lasts_us)
    return secret
