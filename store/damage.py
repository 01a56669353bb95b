"""Stored diffs that fail their checks."""

from collections.abc import Iterable

from sayso.store import intake, log
from sayso.store.diff import id_at
from sayso.store.tables import Table, Txn


def in_the_diffs(txn: Txn, admin_key: bytes, *, signatures: bool) -> list[bytes]:
    """Looks at every diff, and returns the ids of the damaged."""
    ids = map(id_at, log.positions(txn))
    return of_consequence(txn, [each for each in ids if not intake.sound(txn, admin_key, each, signature=signatures)])


def of_consequence(txn: Txn, damaged: Iterable[bytes]) -> list[bytes]:
    """A node with no peer can mend nothing, so forgetting a cell must end the matter."""

    def is_forgotten(diff_id: bytes) -> bool:
        return bool(txn.first(Table.FORGETS, diff_id)) and txn.get(Table.CELLS, log.place(txn, diff_id)) is None

    return sorted(each for each in damaged if not is_forgotten(each))
