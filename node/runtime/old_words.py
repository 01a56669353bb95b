"""Forgetting, in the node that was left behind on joining a cluster, what has been forgotten in the new one."""

import time
from collections.abc import Callable
from contextlib import closing, suppress

from sayso.node.memory import forgetting
from sayso.node.memory.replica import Change
from sayso.node.runtime import damage, identity, old_node
from sayso.node.runtime.directory import Directory
from sayso.store import catalog, forgotten, log, remnants, requests
from sayso.store.database import Database
from sayso.store.diff import CellHeader
from sayso.store.errors import Forbidden
from sayso.store.tables import Txn
from sayso.trust import standing


def erase(directory: Directory, current: Database, check_cancelled: Callable[[], object] = bool) -> None:
    folder = old_node.finished(directory)
    if folder is None:
        return
    with folder.locked():
        old = identity.require(folder)
        damage.refuse_a_damaged_file(folder)
        replica = identity.replica_of(folder, old, lambda: time.time_ns() // 1000)
        with closing(Database(folder.database)) as database:
            database.write(replica.prepare)
            with database.read() as txn, current.read() as now:
                doomed = []
                for cell_id in catalog.newest_first(txn):
                    check_cancelled()
                    if _is_forgotten(now, txn, cell := log.cell(txn, cell_id)):
                        doomed.append(cell)
            database.write(lambda txn: _forget(Change(replica, txn), doomed))
            with database.read() as txn:
                compacting = remnants.exist(txn)
            if compacting:
                database.compact(None, check_cancelled)


def _is_forgotten(now: Txn, old: Txn, cell: CellHeader) -> bool:
    """A cell was brought with its old id as the request id. One that stayed behind is known by its words."""

    def written_for(agent: str, request_id: str) -> bytes | None:
        return requests.written_for(now, requests.key_of(agent, request_id))

    if brought := written_for(cell.agent, cell.id.hex()):
        return standing.is_forgotten(now, brought)
    content, namespace = log.content(old, cell.id), cell.payload.namespace
    gone = (log.cell(now, each) for each in (forgotten.with_words(now, content) if content else ()))
    return any(
        each.payload.namespace == namespace and each.id != written_for(each.agent, old_node.stand_in_request(namespace))
        for each in gone
    )


def _forget(change: Change, cells: list[CellHeader]) -> None:
    """Each copy is forgotten in the name of its own agent, who may always do so."""
    txn = change.txn
    for cell in cells:
        content = log.content(txn, cell.id)
        copies = list(catalog.with_words(txn, cell.payload.namespace, content.text)) if content else []
        for cell_id in (cell.id, *copies):
            with suppress(Forbidden):  # Another node of the old cluster wrote it, and this one had no admin key.
                forgetting.forget(change, cell_id.hex(), log.cell(txn, cell_id).agent)
