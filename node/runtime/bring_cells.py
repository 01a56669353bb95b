"""Bringing a node's cells into the cluster that it has joined. Signatures hold in one only, so they are written anew.

Each write has a request id, so a start after a crash goes over them again and adds nothing twice.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import partial

import trio
from msgspec.structs import replace

from sayso.node.memory import erasures, forgetting, keeping, linking, writing
from sayso.node.memory.reading import Reader
from sayso.node.memory.replica import Change
from sayso.node.memory.views import Draft
from sayso.node.runtime import damage, identity, old_node
from sayso.node.runtime.directory import Directory
from sayso.node.runtime.runtime import Runtime
from sayso.store import credentials, cuts, epochs, forgotten, inbox, kinds, log, origins
from sayso.store.database import Database
from sayso.store.diff import CellHeader
from sayso.store.errors import Refused, SaysoError
from sayso.store.tables import Txn, get_meta, put_meta
from sayso.trust import keyed, links, standing

logger = logging.getLogger("sayso")

BATCH = 500
PATIENCE_S = 20.0  # Start-up waits this long for the cells, and then brings the rest in the background.
WAITING = "this node's earlier cells will be brought along once it has caught up with a peer"

_Step = Callable[[Change, Reader, dict[bytes, bytes]], None]  # With the old store, and each old id's new one.


async def start(runtime: Runtime) -> None:
    if folder := old_node.unfinished(runtime.directory):
        carried, done = trio.Event(), trio.Event()
        runtime.start(partial(_bring, runtime, folder, carried, done))
        await carried.wait()
        with trio.move_on_after(PATIENCE_S):
            await done.wait()


async def _bring(runtime: Runtime, folder: Directory, carried: trio.Event, done: trio.Event) -> None:
    old = identity.load(folder)
    damage.refuse_a_damaged_file(folder)
    new_ids: dict[bytes, bytes] = {}
    runtime.caveats.append(WAITING)
    with closing(Database(folder.database)) as database:

        def reading(work: _Step) -> Callable[[Change], None]:
            def step(change: Change) -> None:
                with database.read() as txn:
                    work(change, Reader(txn, change.now_us, detecting=False), new_ids)

            return step

        await runtime.core.commits.commit(reading(_carry_local_tables))
        carried.set()
        await _caught_up(runtime)
        with database.read() as txn, runtime.database.read() as now:
            own = _current(Reader(txn, runtime.replica.wall_us(), detecting=False), old.name if old else "")
            cells = [cell for cell in own if not _is_purged(now, runtime.replica.signer.cluster, cell)]
        for first in range(0, len(cells), BATCH):
            await runtime.core.commits.commit(reading(partial(_write, cells=cells[first : first + BATCH])))
        await runtime.core.commits.commit(reading(_carry_references))
    runtime.caveats.remove(WAITING)
    kept = old_node.finish(runtime.directory)
    runtime.eraser.look_at_the_old_node()
    left = len(cells) - len(new_ids)
    advice = f"and may have the only copy of {left} private or void cell(s)" if left else "which you may delete"
    logger.info("brought %d cell(s) along. The old node is in %s, %s", len(new_ids), kept, advice)
    done.set()


async def _caught_up(runtime: Runtime) -> None:
    """A brought cell is dated now, so it must first be known which keys the cluster has newer values for."""
    gossip, wanted = runtime.core.peers.gossip, 0
    while not wanted or len(gossip.held) < wanted:
        counts = [link.summary.count for link in gossip.mesh.peers.values() if link.summary]
        wanted = min(wanted or 2**62, max(counts)) if counts else 0
        await trio.sleep(0.05)


def _current(old: Reader, node: str) -> Iterator[CellHeader]:
    """Its own live cells, less those whose key was vacated by another agent; and the void ones, to be told of."""
    txn = old.txn
    own = (header for header in log.headers(txn) if header.kind == kinds.Cell.kind and header.node == node)
    for cell in (log.cell(txn, header.id) for header in own):
        if log.is_damaged(txn, cell):
            logger.warning("the old node's cell %s is damaged, so it is not brought along", cell.id.hex()[:8])
            continue
        if log.is_sealed(txn, cell) or standing.is_forgotten(txn, cell.id):
            continue
        key = old.content(cell).key
        holder = cell if key is None else keyed.holder(txn, cell.payload.namespace, key) or cell
        if cuts.is_void(txn, cell) or all(standing.is_live(txn, each, old.now_us) for each in (cell, holder)):
            yield cell


def _is_purged(now: Txn, cluster: bytes, cell: CellHeader) -> bool:
    """Another cluster's namespace only has the same name."""
    return cell.cluster == cluster and erasures.is_purged(now, cell.payload.namespace, cell.time_us)


def _write(change: Change, old: Reader, new_ids: dict[bytes, bytes], cells: list[CellHeader]) -> None:
    for cell in cells:
        held = log.any_header(change.txn, cell.id)
        if held and (standing.is_forgotten(change.txn, cell.id) or not cuts.is_void(change.txn, held)):
            new_ids[cell.id] = cell.id  # The node is back in its own cluster, which may have withdrawn the cell since.
            continue
        if why := _why_it_stays(change, old, cell):
            logger.warning("the cell %s stays behind, since %s", cell.id.hex()[:8], why)
            continue
        draft = replace(writing.as_a_draft(old, cell), request_id=cell.id.hex())
        holder = None if draft.key is None else keyed.holder(change.txn, draft.namespace, draft.key)
        key_taken = bool(holder and holder.time_us > cell.time_us and holder.node != change.replica.signer.node)
        if key_taken:
            logger.warning("the cluster has a newer cell for the key of %s, which comes as outdated", cell.id.hex()[:8])
        new_ids[cell.id] = writing.add_prepared(change, writing.prepare(change, draft), key_taken=key_taken).cell.id


def _why_it_stays(change: Change, old: Reader, cell: CellHeader) -> str | None:
    if cuts.is_void(old.txn, cell):
        return "it is void, and a thief may have written it"
    with suppress(SaysoError):
        if keeping.sealer_for(change.txn, change.replica.key.public, cell.payload) or not epochs.of(old.txn, cell):
            return None
    return "it is private in one cluster only, or to others"


def _carry_local_tables(change: Change, old: Reader, new_ids: dict[bytes, bytes]) -> None:
    """Only once, or a token that was revoked in the meantime would come back."""
    if get_meta(change.txn, b"carried") is None:
        put_meta(change.txn, b"carried")
        inbox.carry_beacons(old.txn, change.txn)
        for token_digest, grant in credentials.grants(old.txn):
            credentials.save_grant(change.txn, token_digest, grant)
        forgotten.carry(old.txn, change.txn, lambda cell_id: _left_behind(change, log.cell(old.txn, cell_id)))


def _carry_references(change: Change, old: Reader, new_ids: dict[bytes, bytes]) -> None:
    for cell_id, new_id in new_ids.items():
        for link in links.of(old.txn, old.rules, cell_id):
            source, verb, target = link.payload.source, link.payload.verb, link.payload.target
            is_own = source == cell_id and link.node == log.cell(old.txn, cell_id).node
            if is_own and new_ids.get(target, new_id) != new_id:
                with suppress(Refused):
                    linking.link(change, new_id.hex(), verb, new_ids[target].hex(), link.agent)
    inbox.carry_matches(old.txn, change.txn, new_ids)
    for cell in origins.carry(old.txn, change.txn, new_ids):
        if (content := log.content(old.txn, cell.id)) and not origins.was_dropped(old.txn, cell):
            forgotten.note(change.txn, _left_behind(change, cell), content, change.replica.random_bytes)
    origins.carry_requests(
        old.txn, change.txn, lambda each: new_ids.get(each) or _left_behind(change, log.cell(old.txn, each))
    )


def _left_behind(change: Change, cell: CellHeader) -> bytes:
    """A forgotten cell to stand for one that was not brought, so that a second import does not revive that."""
    is_open = not (cell.seal or epochs.over(change.txn, cell.payload.namespace))
    namespace = cell.payload.namespace if is_open else "left behind"
    request_id = old_node.stand_in_request(namespace)
    stand_in = writing.add(change, Draft(request_id, cell.agent, namespace, consent=False, request_id=request_id)).cell
    return forgetting.forget(change, stand_in.id.hex(), cell.agent, only=True).cell.id
