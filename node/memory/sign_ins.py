"""Signing in. A one-time code becomes a bearer token that the page keeps.

It is no cookie, because a browser sends those by itself, and to every port of a host.
"""

from base64 import urlsafe_b64encode
from collections.abc import Callable
from hashlib import sha256

from sayso.node.memory.replica import Change
from sayso.store.errors import Unauthorized
from sayso.store.tables import Table, Txn

CODE_US = 10 * 60 * 10**6
SESSION_US = 7 * 86_400 * 10**6

_CODE, _SESSION = b"c", b"s"


def new_code(change: Change) -> str:
    return _issue(change, _CODE, CODE_US)


def redeem(change: Change, code: str) -> str:
    if not _is_valid(change.txn, _CODE, code, change.now_us):
        raise Unauthorized("that link has been used, or has expired: run `sayso ui` for a new one")
    change.txn.delete(Table.SESSIONS, _key(_CODE, code))
    return _issue(change, _SESSION, SESSION_US)


def is_open(txn: Txn, secret: str, now_us: int) -> bool:
    return _is_valid(txn, _SESSION, secret, now_us)


def end(change: Change, secret: str) -> None:
    change.txn.delete(Table.SESSIONS, _key(_SESSION, secret))


def new_secret(random_bytes: Callable[[int], bytes]) -> str:
    return urlsafe_b64encode(random_bytes(32)).rstrip(b"=").decode()


def _issue(change: Change, kind: bytes, lasts_us: int) -> str:
    txn, secret = change.txn, new_secret(change.replica.random_bytes)
    for key in [key for key, until in txn.scan(Table.SESSIONS) if int.from_bytes(until) <= change.now_us]:
        txn.delete(Table.SESSIONS, key)
    txn.put(Table.SESSIONS, _key(kind, secret), (change.now_us + lasts_us).to_bytes(8))
    return secret


def _is_valid(txn: Txn, kind: bytes, secret: str, now_us: int) -> bool:
    return int.from_bytes(txn.get(Table.SESSIONS, _key(kind, secret)) or b"") > now_us


def _key(kind: bytes, secret: str) -> bytes:
    return kind + sha256(secret.encode(errors="replace")).digest()
