"""What the user is told about a damaged database file or damaged diffs, and what to do about them."""

from sayso.node.runtime.directory import Directory
from sayso.store import snapshot
from sayso.store.errors import Unavailable

REMEDY = "restore a backup; or, if peers hold what this node does, stop it, move data.mdb away and start it again"
IF_MISSING = "peers bring back the cells that they hold; with none, restore a backup into an empty directory"
MENDING = "a running node fetches them again from its peers; with none, restore a backup, or forget those cells"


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
        pass  # Opening the database creates a missing file, and reports an unreadable one.
