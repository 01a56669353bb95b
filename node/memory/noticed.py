"""Conflicts that `ask` has shown, and that no diff records, as between two namespaces.

A read signs nothing, so they are kept on this node alone, where a judge can rule on them as on any dispute.
"""

from collections.abc import Iterable, Iterator

from sayso.store.tables import Table, Txn
from sayso.trust import disputes, rules, rulings
from sayso.trust.disputes import Dispute
from sayso.trust.mentions import Pair
from sayso.trust.nominations import Hint


def is_known(txn: Txn, pair: Pair) -> bool:
    return any(txn.get(table, pair.dispute_id) is not None for table in (Table.NOTICED, Table.DISPUTES))


def record(txn: Txn, pairs: Iterable[Pair]) -> None:
    for pair in pairs:
        txn.put(Table.NOTICED, pair.dispute_id, pair.low + pair.high)


def every(txn: Txn) -> Iterator[Dispute]:
    in_force = rules.load(txn)
    for _, cells in txn.scan(Table.NOTICED):
        if sides := rulings.sides(txn, in_force, Pair(cells[:32], cells[32:])):
            yield disputes.nominated(txn, sides, Hint.CONTRADICTS, None, None)
