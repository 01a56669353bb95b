"""The node that is left behind on leaving one cluster for another.

Its files move into a folder, by steps that a crash cannot spoil. What the new node forgets is erased there too.
"""

import time
from collections.abc import Callable
from contextlib import closing, suppress
from hashlib import sha256
from pathlib import Path

from sayso.node.memory import erasures, forgetting, joining, keeping
from sayso.node.memory.replica import Change
from sayso.node.runtime import damage, identity
from sayso.node.runtime.directory import Directory
from sayso.store import authority, catalog, epochs, forgotten, keyring, log, origins
from sayso.store.database import Database
from sayso.store.diff import CellHeader
from sayso.store.errors import Forbidden, Refused
from sayso.store.files import kept_in_place, sync_folder
from sayso.store.tables import Txn
from sayso.trust import standing

# The folder's names: while the files move in, while its cells are brought along, and afterwards.
_LEAVING, _BRINGING, _DONE = "before-joining.moving", "before-joining.copying", "before-joining"


def require_free_to_leave(directory: Directory) -> None:
    if (directory.path / _DONE).exists():
        raise Refused(f"{directory.path / _DONE} is left from an earlier move: delete it, or move it away", "not_empty")
    with closing(Database(directory.database)) as database, database.read() as txn:
        members, key = {name for _, name in authority.members(txn)}, identity.admin_public(directory)
        members.update(each.payload.name for each in joining.open_invitations(txn, time.time_ns() // 1000))
        is_admin = key and not authority.problem_with_admin(txn, identity.require(directory).cluster, key)
    if is_admin and len(members) > 1:
        raise Refused(
            f"the cluster of {', '.join(sorted(members))} may need this node's admin.key: move that away, "
            "`sayso remove` the others, or join from an empty directory",
            "has_members",
        )


def move_aside(directory: Directory) -> None:
    with kept_in_place(directory.database, replacing=True):
        (directory.path / _LEAVING).mkdir(mode=0o700)
        finish_moving_aside(directory)


def finish_moving_aside(directory: Directory) -> None:
    if (directory.path / _LEAVING).exists():
        for file in (
            directory.database,
            directory.node_key,
            directory.node_certificate,
            directory.admin_key,
            directory.manifest,
        ):
            if file.exists():
                file.replace(directory.path / _LEAVING / file.name)
        sync_folder(directory.path / _LEAVING)
        (directory.path / _LEAVING).replace(directory.path / _BRINGING)
        sync_folder(directory.path)


def unfinished(directory: Directory) -> Directory | None:
    """The old node, while its cells are still to be brought."""
    return Directory(directory.path / _BRINGING) if (directory.path / _BRINGING).exists() else None


def finished(directory: Directory) -> Directory | None:
    """The old node, once its cells have been brought, and until its user deletes it."""
    old = Directory(directory.path / _DONE)
    return old if old.database.exists() else None


def finish(directory: Directory) -> Path:
    return (directory.path / _BRINGING).replace(directory.path / _DONE)


def stand_in_request(namespace: str) -> str:
    """The request id of the forgotten cell that stands for a namespace's cells that were not brought."""
    return "left behind " + sha256(namespace.encode()).hexdigest()


def erase_forgotten(directory: Directory, current: Database, check_cancelled: Callable[[], object] = bool) -> None:
    folder = finished(directory)
    if folder is None:
        return
    with folder.locked():
        old = identity.require(folder)
        damage.refuse_a_damaged_file(folder)
        replica = identity.replica_of(folder, old, lambda: time.time_ns() // 1000)
        with closing(Database(folder.database)) as database:
            database.write(replica.prepare)
            with database.read() as txn, current.read() as now:
                doomed, discarded, key = [], [], identity.require(directory).key.public
                for cell_id in catalog.newest_first(txn):
                    check_cancelled()
                    if _is_forgotten(now, txn, cell := log.cell(txn, cell_id)):
                        doomed.append(cell)
                    elif _is_ordered_away(now, txn, cell, key, old.name):
                        discarded.append(cell)
            database.write(lambda txn: _forget(Change(replica, txn), doomed, discarded))
            with database.read() as txn:
                compacting = bool(doomed or discarded) or log.has_remnants(txn)
            if compacting:
                database.compact(None, check_cancelled)


def _is_forgotten(now: Txn, old: Txn, cell: CellHeader) -> bool:
    """A cell was brought with its old id as the request id. One that stayed behind is known by its words."""

    def written_for(agent: str, request_id: str) -> bytes | None:
        return origins.written_for(now, origins.request_key(agent, request_id))

    if brought := written_for(cell.agent, cell.id.hex()):
        return standing.is_forgotten(now, brought)
    if log.holds(now, cell.id) and standing.is_forgotten(now, cell.id):
        return True
    content, namespace = log.content(old, cell.id), cell.payload.namespace
    gone = (log.cell(now, each) for each in (forgotten.with_words(now, content) if content else ()))
    return any(
        keyring.lies_in(now, each, namespace) and each.id != written_for(each.agent, stand_in_request(namespace))
        for each in gone
    )


def _is_ordered_away(now: Txn, old: Txn, cell: CellHeader, key: bytes, old_name: str) -> bool:
    """Its namespace is purged, or private to others. A live cell that could not be brought has no other copy."""
    namespace = cell.payload.namespace
    if erasures.is_purged(now, namespace, cell.time_us):
        return True
    if keeping.may_read(epochs.over(now, namespace), key):
        return False
    is_ours = cell.node == old_name and standing.is_live(old, cell, 0) and not log.holds(now, cell.id)
    return not is_ours or origins.written_for(now, origins.request_key(cell.agent, cell.id.hex())) is not None


def _forget(change: Change, cells: list[CellHeader], discarded: list[CellHeader]) -> None:
    """Each copy is forgotten in the name of its own agent, who may always do so."""
    txn = change.txn
    for cell in cells:
        content = log.content(txn, cell.id)
        copies = list(catalog.with_words(txn, cell.payload.namespace, content.text)) if content else []
        for cell_id in (cell.id, *copies):
            with suppress(Forbidden):  # Another node of the old cluster wrote it, and this one had no admin key.
                forgetting.forget(change, cell_id.hex(), log.cell(txn, cell_id).agent)
    for cell in (*cells, *discarded):
        if catalog.holds(txn, cell):
            change.upkeep().discard(cell)
