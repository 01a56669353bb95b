"""A database file that cannot be used, and the way out."""

from sayso.node.directory import Directory
from sayso.store import snapshot
from sayso.store.errors import Unavailable

REMEDY = "restore a backup; or, if peers hold what this node does, stop it, move data.mdb away and start it again"
IF_MISSING = "peers bring back the cells that they hold; with none, restore a backup into an empty directory"


def refuse_a_damaged_file(directory: Directory) -> None:
    """Opened for writing, a file that is cut short would kill the process, and an empty one would pass for new."""
    try:
        with snapshot.of(directory.database):
            pass
    except snapshot.Damaged as error:
        raise snapshot.Damaged(f"{error}: {REMEDY}") from None
    except Unavailable:
        pass  # Opening it makes a file that is missing, and explains one that is out of reach.
