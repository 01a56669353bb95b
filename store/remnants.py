"""Whether the database's file may still hold erased bytes, in the pages that LMDB has freed without wiping them.

The mark is of a file that is clean, since release 1 marked nothing, and its files must not pass for clean.
"""

from sayso.store.tables import Table, Txn

CLEAN = b"clean"  # In META. A compaction puts it in the new file.


def note(txn: Txn) -> None:
    txn.delete(Table.META, CLEAN)


def exist(txn: Txn) -> bool:
    return txn.get(Table.META, CLEAN) is None and txn.count(Table.FORGETS) > 0
