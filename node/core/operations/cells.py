"""Writing cells and links, and reading them back."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal

from sayso.node import memory
from sayso.node.core.operations.base import CHECK_PATIENCE_S, Base, check_query
from sayso.node.core.operations.declaration import operation
from sayso.node.memory import views
from sayso.node.memory.views import MAX_BATCH, OWNER, CellType, Draft
from sayso.store import limits
from sayso.store.errors import Invalid, Refused, TooLarge, Unavailable
from sayso.store.kinds import Verb

if TYPE_CHECKING:
    from sayso.node.core.session import CallerSession
    from sayso.node.memory.reading import Reader
    from sayso.node.memory.replica import Change
    from sayso.node.memory.writing import Added
    from sayso.store.diff import CellHeader

DISPUTES_OF_A_CONFIRMATION = 100  # In its reply. Else confirming a much-disputed cell would cost the square.


class CellOperations(Base):
    @operation("POST /v1/cells", writes=True, in_one_namespace=True)
    async def add(
        self,
        text: str,
        *,
        agent: str = OWNER,
        namespace: str = "default",
        type: CellType = "fact",  # noqa: A002
        salience: float = 0.5,
        key: str | None = None,
        value: Any = None,
        tags: Sequence[str] = (),
        metadata: dict[str, Any] | None = None,
        source: str | None = None,
        expires_at: datetime | None = None,
        supersedes: str | None = None,
        consent: bool | None = None,
        request_id: str | None = None,
        said_at: datetime | None = None,
        wait: bool = False,
        copies: int = 1,
    ) -> views.Written:
        """Store a cell. With `wait`, answer once it is checked, or after 30 s with `check` still "pending".

        A `key` replaces the cell that had it. A second write with one `request_id` returns the first one's cell.
        `said_at` is when the note was true, if that is before now. With `copies`, answer once so many nodes, this one
        included, have the write on disk. If they do not in time, it stays stored, and TooFewCopies is raised.
        """
        details = key, value, tags, metadata, source, expires_at, supersedes, consent, request_id
        draft = Draft(text, agent, namespace, type, salience, *details, said_at=said_at)
        return await self._write(lambda change: memory.batches.add_all(change, [draft])[0], wait, copies)

    @operation("POST /v1/cells/{cell_id}/revise", writes=True)
    async def revise(
        self,
        cell_id: str,
        text: str,
        *,
        agent: str = OWNER,
        type: CellType | None = None,  # noqa: A002
        key: str | None = None,
        tags: Sequence[str] | None = None,
        source: str | None = None,
        expires_at: datetime | None = None,
        request_id: str | None = None,
        wait: bool = False,
        copies: int = 1,
    ) -> views.Written:
        """Supersede a cell with one that keeps all its other fields but the source, unless they are given."""
        given = {"type": type, "key": key, "tags": tags, "source": source, "expires_at": expires_at}
        changes: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
        changes |= {"text": text, "agent": agent, "request_id": request_id}
        return await self._write(lambda change: memory.writing.revise(change, cell_id, changes), wait, copies)

    @operation("POST /v1/batches", writes=True, in_one_namespace=True)
    async def add_many(self, drafts: Sequence[Draft], *, revive: bool = True, copies: int = 1) -> list[views.Written]:
        """Store cells in order: all of them, or none. Without `revive`, not those that were withdrawn or forgotten."""
        _check_batch(drafts)

        async def write(session: CallerSession) -> list[views.Written]:
            return await session.write(
                lambda change: (memory.batches if revive else memory.importing).add_all(change, drafts),
                memory.batches.show_all,
            )

        return await self._core.copies.write(copies, self._session, write, lambda cells: [each.id for each in cells])

    @operation("POST /v1/batches/each", writes=True, item_by_item=True, in_one_namespace=True)
    async def add_each(self, drafts: Sequence[Draft], *, copies: int = 1) -> list[views.Outcome]:
        """Store those cells that are good, in order, and say of each item what came of it."""
        _check_batch(drafts)

        async def write(session: CallerSession) -> list[views.Outcome]:
            return await session.write(
                lambda change: list(memory.batches.add_each(change, drafts)),
                lambda reader, results: [memory.batches.show(reader, each) for each in results],
            )

        return await self._core.copies.write(
            copies, self._session, write, lambda outcomes: [each.cell.id for each in outcomes if each.cell]
        )

    @operation("POST /v1/imports", writes=True, in_one_namespace=True)
    async def import_notes(
        self,
        drafts: Sequence[Draft],
        rows: Sequence[views.Row],
        *,
        run: str,
        origin: str | None = None,
        first: bool = True,
        last: bool = True,
        revive: bool = False,
        prune: bool = False,
        copies: int = 1,
    ) -> views.Imported:
        """One batch of `sayso import`. `origin` names the file for good, and `run` this reading of it.

        With the `last` batch, the cells that the file gave before are replaced by its edits of them.
        """
        _check_batch(drafts)
        limits.check_size("the run", run, 64)

        async def write(session: CallerSession) -> tuple[Counter[str], list[CellHeader]]:
            counts, cells = await session.commit(
                lambda change: memory.importing.take(change, drafts, rows, origin, run, first=first, revive=revive)
            )
            if last:
                counts += await memory.edits.apply(session, origin, run, revive=revive, prune=prune)
            return counts, cells

        counts, _ = await self._core.copies.write(
            copies, self._session, write, lambda taken: [each.id.hex() for each in taken[1]]
        )
        return views.Imported(**{name: counts[name] for name in views.Imported.__struct_fields__})

    @operation("POST /v1/cells/{cell_id}/confirm", writes=True)
    async def confirm(self, cell_id: str, *, agent: str = OWNER) -> views.Cell:
        """Back another author's cell; or stand by your own against an update, which makes a dispute of that.

        The reply has the cell's first 100 disputes.
        """
        return await self._session.write(
            lambda change: memory.backing.confirm(change, cell_id, agent),
            lambda reader, cell: reader.cell(cell, DISPUTES_OF_A_CONFIRMATION),
        )

    @operation("POST /v1/cells/{cell_id}/promote", writes=True)
    async def promote(self, cell_id: str, *, agent: str = OWNER) -> views.Cell:
        """Raise a cell to the highest layer that it has the confirmers for. Raises Refused if the gate is shut."""
        await self.get(cell_id)
        if not await self._core.checker.caught_up(CHECK_PATIENCE_S):
            raise Refused("cells that could dispute this one are still unchecked: see `sayso status`", "unchecked")
        return await self._session.write(lambda change: memory.backing.promote_or_refuse(change, cell_id, agent), _show)

    @operation("GET /v1/cells/{cell_id}/promotion")
    async def promotion(self, cell_id: str) -> views.Promotion:
        """A cell's layer, and why the gate would refuse to raise it."""
        return await self._session.view(lambda reader: reader.promotion(cell_id))

    @operation("POST /v1/links", writes=True)
    async def link(
        self, source: str, verb: Verb, target: str, *, agent: str = OWNER, seen: str | None = None
    ) -> views.Link:
        """Say that one cell builds on, needs, answers or otherwise relates to another."""
        return await self._session.write(
            lambda change: memory.linking.link(change, source, verb, target, agent, seen),
            lambda reader, made: memory.linking.show(reader, *made),
        )

    @operation("DELETE /v1/links/{link_id}", writes=True)
    async def unlink(self, link_id: str, *, agent: str = OWNER) -> views.Link:
        """Take a link back, as its author or a judge."""
        return await self._session.write(
            lambda change: memory.linking.unlink(change, link_id, agent), memory.linking.show
        )

    @operation("GET /v1/cells/{cell_id}")
    async def get(self, cell_id: str) -> views.Cell:
        return await self._session.view(lambda reader: reader.get(cell_id))

    @operation("GET /v1/lookup", in_one_namespace=True)
    async def lookup(self, key: str, *, namespace: str = "default") -> views.Cell:
        """The live cell that holds a key. Raises NotFound if there is none."""
        self._check_scope(namespace)
        limits.check_size("the key", key, limits.MAX_KEY_BYTES)
        return await self._session.view(lambda reader: memory.search.lookup(reader, namespace, key))

    @operation("GET /v1/cells")
    async def cells(
        self,
        *,
        namespace: str | None = None,
        author: str | None = None,
        type: CellType | None = None,  # noqa: A002
        tags: Sequence[str] = (),
        since: datetime | None = None,
        until: datetime | None = None,
        min_layer: int = 0,
        min_trust: float = 0.0,
        metadata: dict[str, Any] | None = None,
        latest: bool = False,
        withdrawn: bool = False,
        before: str | None = None,
        as_of: datetime | None = None,
        limit: int = 100,
    ) -> list[views.Cell]:
        """Live cells, newest first. For the next page, give the last one's id as `before`."""
        self._check_scope(namespace, limit, MAX_BATCH)
        wanted = memory.search.Filter(
            namespace, author, type, tags, since, until, min_layer, min_trust, metadata, latest
        )
        return await self._session.as_of(as_of).view(
            lambda reader: memory.search.newest_first(reader, wanted, withdrawn, before, limit)
        )

    @operation("POST /v1/search")
    async def search(
        self,
        query: str,
        *,
        namespace: str | None = None,
        author: str | None = None,
        type: CellType | None = None,  # noqa: A002
        tags: Sequence[str] = (),
        since: datetime | None = None,
        until: datetime | None = None,
        min_layer: int = 0,
        min_trust: float = 0.0,
        metadata: dict[str, Any] | None = None,
        latest: bool = False,
        by: Literal["both", "keywords", "vectors"] = "both",
        as_of: datetime | None = None,
        offset: int = 0,
        limit: int = 10,
    ) -> list[views.Hit]:
        """Live cells by meaning and by keyword, in one namespace and those beneath it, or in all."""
        self._check_scope(namespace, limit, MAX_BATCH)
        check_query("the query", query)
        if not 0 <= offset <= MAX_BATCH:
            raise Invalid(f"the offset must be from 0 to {MAX_BATCH:,}, not {offset}")
        wanted = memory.search.Filter(
            namespace, author, type, tags, since, until, min_layer, min_trust, metadata, latest
        )
        session = self._session
        if by not in ("both", "keywords", "vectors"):
            raise Invalid(f"search by both, keywords or vectors, not by {by!r}")
        words = None if by == "vectors" else query
        vector = None if by == "keywords" else await session.embed_query(query)
        if words is None and vector is None:
            raise Unavailable("a search by vectors needs a working embedder: see `sayso status`")
        asked = memory.search.Query(words, vector, wanted, session.models.multilingual)
        return await session.as_of(as_of).view(
            lambda reader: memory.search.search(reader, session.index, asked, limit, offset)
        )

    @operation("GET /v1/namespaces")
    async def namespaces(self, *, namespace: str | None = None) -> list[views.Namespace]:
        """Those that hold a live cell, with how many."""
        self._check_scope(namespace)
        return await self._session.view(lambda reader: memory.search.namespaces(reader, namespace))

    @operation("GET /v1/cells/{cell_id}/links")
    async def links(self, cell_id: str) -> list[views.Link]:
        """The links from a cell and to it, oldest first."""
        return await self._session.view(lambda reader: memory.linking.every(reader, cell_id))

    @operation("GET /v1/cells/{cell_id}/history", load="list")
    async def history(self, cell_id: str) -> views.History:
        """A cell's earlier and later versions, and all that has happened to them."""
        return await self._session.view(lambda reader: memory.history.of(reader, cell_id))

    async def _write(self, work: Callable[[Change], Added], wait: bool, copies: int) -> views.Written:
        session, writing, write = self._session, memory.writing, self._core.copies.write
        if not wait:
            return await write(copies, session, lambda own: own.write(work, writing.show), lambda cell: [cell.id])
        added = await write(copies, session, lambda own: own.commit(work), lambda added: [added.cell.id.hex()])
        await self._core.checker.checked(added.cell.position, CHECK_PATIENCE_S)
        reworded = await memory.claims.disowned_like(session, added.cell)
        return await session.view(lambda reader: writing.show(reader, added, reworded))


def _check_batch(drafts: Sequence[Draft]) -> None:
    if len(drafts) > MAX_BATCH:
        raise TooLarge(f"the batch has {len(drafts):,} items, over the limit of {MAX_BATCH:,}")


def _show(reader: Reader, cell: CellHeader) -> views.Cell:
    return reader.cell(cell)
