"""What the groups of operations share."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sayso.node import memory
from sayso.store import limits
from sayso.store.errors import Invalid

if TYPE_CHECKING:
    from sayso.node.core.core import Core
    from sayso.node.core.session import CallerSession

CHECK_PATIENCE_S = 30.0  # For the backlog.


class Base:
    def __init__(self, core: Core, session: CallerSession | None = None) -> None:
        """Without a session, the caller is the node's owner."""
        self._core = core
        self._session = session or core.session()

    def _check_scope(self, namespace: str | None, limit: int = 1, most: int | None = None) -> None:
        """Refuses a namespace that is private to others, since an empty answer would say that nothing is known."""
        check_limit(limit, most)
        access = self._session.access
        if namespace is None and len(access.namespaces) != 1:
            return
        limits.check_namespace(namespace := access.namespaces[0] if namespace is None else namespace)
        context = self._core.context
        context.commits.require_open()
        if access.reaches(namespace):
            with context.store.read() as txn:
                memory.privacy.require_readable(txn, context.replica.key.public, namespace)


def check_limit(limit: int, most: int | None = None) -> None:
    if limit < 1 or (most is not None and limit > most):
        raise Invalid(f"the limit must be {'1 or more' if most is None else f'from 1 to {most:,}'}, not {limit}")


def check_query(what: str, text: str) -> None:
    limits.check_size(what, text, limits.MAX_TEXT_BYTES)
    if not text.strip():
        raise Invalid(f"{what} is empty")


def check_amount(what: str, value: float | None, most: float) -> None:
    if value is not None and not 0 <= value <= most:
        raise Invalid(f"{what} must be from 0 to {most:,g}, not {value}")
