"""Ids as people give them: hexadecimal, and often only the first few digits."""

from collections.abc import Callable, Iterable
from itertools import islice
from typing import TypeVar

from sayso.store import kinds, limits, log
from sayso.store.diff import Header
from sayso.store.errors import Invalid, NotFound
from sayso.store.tables import Table, Txn

P = TypeVar("P", bound=kinds.Payload)


def cell(txn: Txn, prefix: str, visible: Callable[[Header[kinds.Cell]], bool] = bool) -> Header[kinds.Cell]:
    return diff(txn, prefix, kinds.Cell, visible)


def diff(txn: Txn, prefix: str, kind: type[P], visible: Callable[[Header[P]], bool] = bool) -> Header[P]:
    def fits(key: bytes) -> bool:
        return (found := log.header(txn, key, kind)) is not None and visible(found)

    found = log.header(txn, expand(txn, Table.HEADERS, kind.__name__.lower(), prefix, fits), kind)
    assert found is not None
    return found


def expand(txn: Txn, table: Table, what: str, prefix: str, fits: Callable[[bytes], bool] = bool) -> bytes:
    prefix = limits.check_id(what, prefix)
    keys = (key for key, _ in txn.scan(table, bytes.fromhex(prefix[: len(prefix) // 2 * 2])))
    return one_of(filter(fits, (key for key in keys if key.hex().startswith(prefix))), what, prefix)


def one_of(known: Iterable[bytes], what: str, prefix: str) -> bytes:
    prefix = limits.check_id(what, prefix)
    matches = list(islice((key for key in known if key.hex().startswith(prefix)), 3))
    if not matches:
        raise NotFound(f"this node has no {what} with the id {prefix}")
    if len(matches) > 1:
        longer = ", ".join(key.hex()[: len(prefix) + 6] for key in matches)
        raise Invalid(f"more than one {what} has an id that starts with {prefix}: {longer}")
    return matches[0]
