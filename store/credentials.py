"""Agents' API tokens, and the console's sign-in codes and sessions. Only a digest of each secret is stored."""

from collections.abc import Iterator
from hashlib import sha256

from sayso.store.tables import Table, Txn

CODE, SESSION = b"c", b"s"  # The two kinds of secret that expire.


def digest(secret: str) -> bytes:
    return sha256(secret.encode(errors="replace")).digest()


def grant_of(txn: Txn, secret: str) -> bytes | None:
    return txn.get(Table.TOKENS, digest(secret))


def grants(txn: Txn) -> Iterator[tuple[bytes, bytes]]:
    """Each token's digest, and its grant."""
    return txn.scan(Table.TOKENS)


def save_grant(txn: Txn, token_digest: bytes, grant: bytes) -> None:
    txn.put(Table.TOKENS, token_digest, grant)


def revoke(txn: Txn, token_digest: bytes) -> None:
    txn.delete(Table.TOKENS, token_digest)


def issue(txn: Txn, kind: bytes, secret: str, now_us: int, lasts_us: int) -> None:
    for key in [key for key, until in txn.scan(Table.SESSIONS) if int.from_bytes(until) <= now_us]:
        txn.delete(Table.SESSIONS, key)
    txn.put(Table.SESSIONS, kind + digest(secret), (now_us + lasts_us).to_bytes(8))


def is_valid(txn: Txn, kind: bytes, secret: str, now_us: int) -> bool:
    return int.from_bytes(txn.get(Table.SESSIONS, kind + digest(secret)) or b"") > now_us


def end(txn: Txn, kind: bytes, secret: str) -> None:
    txn.delete(Table.SESSIONS, kind + digest(secret))
