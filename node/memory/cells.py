"""Writing cells and links, and reading them back."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

from sayso.node import history, ids, linking, search, views, writing
from sayso.node.backend import CHECK_PATIENCE_S
from sayso.node.inquiry import claims
from sayso.node.memory.base import Operations, check_query, check_scope
from sayso.node.reading import Reader
from sayso.node.replica import Change
from sayso.node.views import MAX_BATCH, OWNER, CellType, Draft
from sayso.store import kinds
from sayso.store.diff import Header
from sayso.store.errors import Refused, SaysoError, TooLarge, Unavailable
from sayso.store.kinds import Verb
from sayso.trust import standing
from sayso.trust.standing import Status


class Cells(Operations):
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
        consent: bool = True,
        wait: bool = False,
    ) -> views.Written:
        """Store a cell. With `wait`, answer once it is checked, or after 30 s with `check` still "pending"."""
        session = self._session
        draft = Draft(
            text, agent, namespace, type, salience, key, value, tags, metadata, source, expires_at, supersedes, consent
        )
        if not wait:
            return (await self.add_many([draft]))[0]
        added = await session.backend.commit(lambda change: writing.add(change, draft))
        await session.backend.checked(added.cell.id, CHECK_PATIENCE_S)
        reworded: list[Header[kinds.Cell]] = []
        if consent and await session.view(lambda reader: reader.check_of(added.cell.id)) == "done":
            with suppress(Unavailable):  # The cell is stored, whatever a model does.
                reworded = await claims.repeated(session, text, namespace, writing.DISOWNED)
        return await session.view(lambda reader: _written(reader, added, reworded))

    async def add_many(self, drafts: Sequence[Draft]) -> list[views.Written]:
        """Store cells in order: all of them, or none."""
        if len(drafts) > MAX_BATCH:
            raise TooLarge(f"the batch has {len(drafts):,} items, over the limit of {MAX_BATCH:,}")
        return await self._session.write(
            lambda change: _add_all(change, drafts), lambda reader, added: [_written(reader, each) for each in added]
        )

    async def confirm(self, cell_id: str, *, agent: str = OWNER) -> views.Cell:
        """Back another author's cell."""
        return await self._session.write(lambda change: writing.confirm(change, cell_id, agent), Reader.cell)

    async def promote(self, cell_id: str, *, agent: str = OWNER) -> views.Cell:
        """Raise a cell to the highest layer that it has the confirmers for. Raises Refused if the gate is shut."""

        def work(change: Change) -> Header[kinds.Cell]:
            cell = ids.cell(change.txn, cell_id)
            if shut := writing.promote(change, cell, agent):
                raise Refused(f"{cell.id.hex()[:8]} cannot be promoted: {shut.reason}", shut.refusal.value)
            return cell

        await self.get(cell_id)
        if not await self._session.backend.caught_up(CHECK_PATIENCE_S):
            raise Refused("cells that could dispute this one are still unchecked: see `sayso status`", "unchecked")
        return await self._session.write(work, Reader.cell)

    async def link(self, source: str, verb: Verb, target: str, *, agent: str = OWNER) -> views.Link:
        """Say that one cell builds on, needs, answers or otherwise relates to another."""
        return await self._session.write(
            lambda change: linking.link(change, source, verb, target, agent),
            lambda reader, made: linking.show(reader, *made),
        )

    async def unlink(self, link_id: str, *, agent: str = OWNER) -> views.Link:
        """Take a link back, as its author or a judge."""
        return await self._session.write(lambda change: linking.unlink(change, link_id, agent), linking.show)

    async def get(self, cell_id: str) -> views.Cell:
        return await self._session.view(lambda reader: reader.get(cell_id))

    async def cells(
        self,
        *,
        namespace: str | None = None,
        author: str | None = None,
        withdrawn: bool = False,
        before: str | None = None,
        limit: int = 100,
    ) -> list[views.Cell]:
        """Live cells, newest first. For the next page, give the last one's id as `before`."""
        check_scope(namespace, limit, MAX_BATCH)
        return await self._session.view(lambda reader: reader.cells(namespace, author, withdrawn, before, limit))

    async def search(self, query: str, *, namespace: str | None = None, limit: int = 10) -> list[views.Hit]:
        """Live cells by meaning and by keyword, in one namespace and those beneath it, or in all."""
        check_scope(namespace, limit, MAX_BATCH)
        check_query("the query", query)
        backend = self._session.backend
        index, vector = backend.index, await backend.embed_query(query)
        return await self._session.view(lambda reader: search.search(reader, index, query, vector, namespace, limit))

    async def links(self, cell_id: str) -> list[views.Link]:
        """The links from a cell and to it, oldest first."""
        return await self._session.view(lambda reader: linking.every(reader, cell_id))

    async def history(self, cell_id: str) -> views.History:
        """A cell's earlier and later versions, and all that has happened to them."""
        return await self._session.view(lambda reader: history.of(reader, cell_id))


def _add_all(change: Change, drafts: Sequence[Draft]) -> list[writing.Added]:
    added = []
    for number, draft in enumerate(drafts, 1):
        try:
            added.append(writing.add(change, draft))
        except SaysoError as error:
            raise error.__class__(f"item {number}: {error}") if len(drafts) > 1 else error from None
    return added


def _written(reader: Reader, added: writing.Added, reworded: Sequence[Header[kinds.Cell]] = ()) -> views.Written:
    txn, cell = reader.txn, added.cell
    found = (*writing.retracted_before(txn, cell, reader.content(cell).text), *reworded)
    retracted = {each.id: each for each in found if each.id != cell.id}
    warnings = [
        f"this repeats {each.id.hex()[:8]} by {each.author}, which was "
        + ("ruled wrong" if standing.load(txn, each.id).status is Status.WRONG else "retracted")
        for each in list(retracted.values())[:3]
    ]
    return views.Written(
        **reader.fields(cell),
        created=added.created,
        retracted=[cell_id.hex() for cell_id in retracted],
        warnings=added.warnings + warnings,
    )
