"""Replaces a stopped node's database with one worked out afresh from its diffs. A crash leaves the old or the new."""

from contextlib import closing
from functools import partial

from msgspec import Struct

from sayso.node.runtime import damage, identity
from sayso.node.runtime.directory import Directory
from sayso.store import catalog, log, snapshot
from sayso.store.database import Database
from sayso.store.errors import Refused
from sayso.store.tables import OWN_TABLES, Txn
from sayso.trust import derive, replay
from sayso.trust.replay import Tell
from sayso.trust.state import state_hash


class Rebuilt(Struct, frozen=True):
    cells: int
    diffs: int
    state_hash: str
    state_hash_before: str


def rebuild(directory: Directory, tell: Tell) -> Rebuilt:
    own = identity.require(directory)
    if directory.is_in_use():
        raise Refused(f"the node in {directory.path} is running: stop it first, with `sayso stop`", "running")
    size = directory.database.stat().st_size if directory.database.exists() else 0
    folder = snapshot.folder_with_room(2 * size, directory.path)
    with directory.locked(), snapshot.scratch_database(folder, size) as fresh:
        with snapshot.of(directory.database) as found:
            before = state_hash(found)
            # A diff cannot be worked out again, and leaving one out would lose it for good if no peer has it.
            if bad := next(replay.diffs(found, fresh, own.admin_public, tell), None):
                raise Refused(
                    f"the diff {bad.where[:8]} is damaged ({bad.cause}), so nothing changed: {damage.REMEDY}",
                    "damaged",
                )
            with fresh.read() as txn:
                if log.count(txn) != log.count(found):
                    raise Refused(f"some diffs cannot be read, so nothing changed: {damage.REMEDY}", "damaged")
            snapshot.copy(found, fresh, OWN_TABLES)
            tell("deriving state")
            fresh.write(partial(derive.rebuild, admin_key=own.admin_public))
            tell("indexing")
            fresh.write(partial(_index, found))
        tell("writing the new file")
        with fresh.read() as rebuilt, closing(Database(directory.database)) as database:
            database.compact(rebuilt)
            return Rebuilt(catalog.count(rebuilt), log.count(rebuilt), state_hash(rebuilt), before)


def _index(found: Txn, txn: Txn) -> None:
    catalog.rebuild(txn)
    derive.mark_the_past(txn)
    replay.carry_vectors(found, txn)
    for cell_id in replay.without_a_vector(found, txn):
        replay.embed_again(txn, cell_id)
