"""Leaving one cluster for another, with this node's cells.

Signatures hold in one cluster only, so the cells are written anew. The old node's files move into a folder of their
own, and each step can be taken again after a crash.
"""

import logging
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from itertools import islice
from pathlib import Path

from msgspec.structs import replace

from sayso.node import identity, linking, revising, writing
from sayso.node.directory import Directory
from sayso.node.reading import Reader
from sayso.node.replica import Change
from sayso.node.runtime import Runtime
from sayso.node.views import Draft
from sayso.store import kinds, log
from sayso.store.database import Database
from sayso.store.diff import Header
from sayso.store.errors import Invalid, Refused
from sayso.store.files import sync_folder
from sayso.store.tables import Table, Txn
from sayso.trust import links, standing

logger = logging.getLogger("sayso")

BATCH = 500


def move_aside(directory: Directory) -> None:
    if _done(directory).exists():
        raise Refused(f"{_done(directory)} is left from an earlier move: delete it, or move it away", "not_empty")
    _leaving(directory).mkdir(mode=0o700)
    finish_moving_aside(directory)


def finish_moving_aside(directory: Directory) -> None:
    if _leaving(directory).exists():
        for file in (
            directory.database,
            directory.node_key,
            directory.node_certificate,
            directory.admin_key,
            directory.manifest,
        ):
            if file.exists():
                file.replace(_leaving(directory) / file.name)
        sync_folder(_leaving(directory))
        _leaving(directory).replace(_bringing(directory))
        sync_folder(directory.path)


def require_an_invitation(directory: Directory, identity_or_invitation: object) -> None:
    if identity_or_invitation is None and _bringing(directory).exists():
        raise Invalid(f"the node in {directory.path} was stopped while joining a cluster: start it with --join again")


async def bring_cells(runtime: Runtime) -> None:
    folder = _bringing(runtime.directory)
    old = identity.load(Directory(folder)) if folder.exists() else None
    if old is None:
        return
    new_ids: dict[bytes, str] = {}
    with closing(Database(Directory(folder).database)) as database, database.read() as txn:
        reader = Reader(txn, runtime.wall_us(), detecting=False)
        cells = _own_live_cells(reader, old.name)
        while batch := list(islice(cells, BATCH)):
            added = await runtime.commit(
                partial(writing.add_all, batch=[_draft(reader, each) for each in batch], revive=True)
            )
            new_ids |= {cell.id: new.cell.id.hex() for cell, new in zip(batch, added, strict=True)}
        made = [
            link
            for cell_id in new_ids
            for link in links.of(txn, reader.rules, cell_id)
            if link.payload.source == cell_id
        ]
        rows = [(table, *row) for table in (Table.TOKENS, Table.BEACONS) for row in txn.scan(table)]

        def finish(change: Change) -> None:
            for link in made:
                if link.node == old.name and link.payload.target in new_ids:
                    linking.link(
                        change,
                        new_ids[link.payload.source],
                        link.payload.verb,
                        new_ids[link.payload.target],
                        link.agent,
                    )
            for table, key, value in rows:
                change.txn.put(table, key, value)

        await runtime.commit(finish)
    folder.replace(_done(runtime.directory))
    logger.info(
        "brought %d cell(s) along. The old node is in %s, which you may delete", len(new_ids), _done(runtime.directory)
    )


def _own_live_cells(reader: Reader, node: str) -> Iterator[Header[kinds.Cell]]:
    txn: Txn = reader.txn
    cells = (
        log.cell(txn, header.id)
        for header in log.headers(txn)
        if header.kind == kinds.Cell.kind and header.node == node
    )
    return (cell for cell in cells if standing.is_live(txn, cell, reader.now_us))


def _draft(reader: Reader, cell: Header[kinds.Cell]) -> Draft:
    return replace(revising.as_a_draft(reader, cell), request_id=cell.id.hex())


def _leaving(directory: Directory) -> Path:
    return directory.path / "before-joining.moving"


def _bringing(directory: Directory) -> Path:
    return directory.path / "before-joining.copying"


def _done(directory: Directory) -> Path:
    return directory.path / "before-joining"
