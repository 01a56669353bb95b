"""Ids as people give them: hexadecimal, and often only the first few digits."""

from collections.abc import Callable
from itertools import islice

from sayso.store import kinds, limits, log
from sayso.store.diff import Header
from sayso.store.errors import Invalid, NotFound
from sayso.store.tables import Table, Txn
from sayso.trust import disputes
from sayso.trust.disputes import Dispute


def cell(txn: Txn, prefix: str) -> Header[kinds.Cell]:
    return log.cell(txn, expand(txn, Table.HEADERS, "cell", prefix, lambda key: bool(log.header(txn, key, kinds.Cell))))


def dispute(txn: Txn, prefix: str) -> Dispute:
    found = disputes.load(txn, expand(txn, Table.DISPUTES, "dispute", prefix))
    assert found is not None
    return found


def expand(txn: Txn, table: Table, what: str, prefix: str, fits: Callable[[bytes], bool] = bool) -> bytes:
    prefix = limits.check_id(what, prefix)
    keys = (key for key, _ in txn.scan(table, bytes.fromhex(prefix[: len(prefix) // 2 * 2])))
    matches = list(islice((key for key in keys if key.hex().startswith(prefix) and fits(key)), 3))
    if not matches:
        raise NotFound(f"this node has no {what} with the id {prefix}")
    if len(matches) > 1:
        longer = ", ".join(key.hex()[: len(prefix) + 6] for key in matches)
        raise Invalid(f"more than one {what} has an id that starts with {prefix}: {longer}")
    return matches[0]
