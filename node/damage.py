"""A database file, or diffs in it, that cannot be used, and the way out."""

from collections.abc import Iterable

from sayso.node.directory import Directory
from sayso.store import intake, log, snapshot
from sayso.store.diff import id_at
from sayso.store.errors import Unavailable
from sayso.store.tables import Table, Txn

REMEDY = "restore a backup; or, if peers hold what this node does, stop it, move data.mdb away and start it again"
IF_MISSING = "peers bring back the cells that they hold; with none, restore a backup into an empty directory"
MENDING = "a running node fetches them again from its peers; with none, restore a backup, or forget those cells"


def in_the_diffs(txn: Txn, admin_key: bytes, *, signatures: bool) -> list[bytes]:
    """Looks at every diff, and returns the ids of the damaged."""
    ids = map(id_at, log.positions(txn))
    return of_consequence(txn, [each for each in ids if not intake.sound(txn, admin_key, each, signature=signatures)])


def of_consequence(txn: Txn, damaged: Iterable[bytes]) -> list[bytes]:
    """A node with no peer can mend nothing, so forgetting a cell must end the matter."""

    def is_forgotten(diff_id: bytes) -> bool:
        return bool(txn.first(Table.FORGETS, diff_id)) and txn.get(Table.CELLS, log.place(txn, diff_id)) is None

    return sorted(each for each in damaged if not is_forgotten(each))


def described(damaged: list[bytes]) -> str:
    some = ", ".join(each.hex()[:8] for each in damaged[:5]) + (" and more" if len(damaged) > 5 else "")
    return f"{len(damaged):,} stored diff(s) are damaged, and are not served ({some})"


def refuse_a_damaged_file(directory: Directory) -> None:
    """Opened for writing, a file that is cut short would kill the process, and an empty one would pass for new."""
    try:
        with snapshot.of(directory.database):
            pass
    except snapshot.Damaged as error:
        raise snapshot.Damaged(f"{error}: {REMEDY}") from None
    except Unavailable:
        pass  # Opening it makes a file that is missing, and explains one that is out of reach.
