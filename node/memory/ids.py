"""Ids as people give them: hexadecimal, and often only the first few digits."""

from collections.abc import Callable, Iterable
from itertools import islice
from typing import Protocol, TypeVar

from sayso.store import kinds, limits, log
from sayso.store.diff import Header
from sayso.store.errors import Invalid, NotFound
from sayso.store.tables import Txn


class _HasId(Protocol):
    @property
    def id(self) -> bytes | str: ...


P = TypeVar("P", bound=kinds.Known)
T = TypeVar("T", bound=_HasId)


def diff(txn: Txn, prefix: str, kind: type[P], visible: Callable[[Header[P]], bool]) -> Header[P]:
    what = kind.__name__.lower()
    held = (log.header(txn, each, kind) for each in log.ids(txn, whole_bytes(what, prefix)))
    return one_of((each for each in held if each and visible(each)), what, prefix)


def whole_bytes(what: str, prefix: str) -> bytes:
    """The prefix without an odd last digit, for scanning a table."""
    return bytes.fromhex(limits.check_id(what, prefix)[: len(prefix) // 2 * 2])


def one_of(known: Iterable[T], what: str, prefix: str) -> T:
    prefix = limits.check_id(what, prefix)
    spelt = ((each.id if isinstance(each.id, str) else each.id.hex(), each) for each in known)
    matches = list(islice(((digits, each) for digits, each in spelt if digits.startswith(prefix)), 3))
    if not matches:
        raise NotFound(f"this node has no {what} with the id {prefix}")
    if len(matches) > 1:
        longer = ", ".join(digits[: len(prefix) + 6] for digits, _ in matches)
        raise Invalid(f"more than one {what} has an id that starts with {prefix}: {longer}")
    return matches[0][1]
