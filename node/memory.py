"""The operations on the memory itself, written once for a running node and a simulated one."""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any, Protocol, TypeVar

from sayso.node import ids, search, settling, views, writing
from sayso.node.reading import Reader
from sayso.node.replica import Change
from sayso.node.views import MAX_BATCH, OWNER, CellType, Draft, Verdict
from sayso.store import kinds, limits
from sayso.store.diff import Header
from sayso.store.errors import Invalid, Refused, SaysoError, TooLarge
from sayso.store.tables import Txn
from sayso.store.vectors import Vector, VectorIndex
from sayso.trust import policy
from sayso.trust.policy import Shown

T = TypeVar("T")

CHECK_PATIENCE_S = 30.0


class Backend(Protocol):
    @property
    def index(self) -> VectorIndex: ...

    def reader(self, txn: Txn) -> Reader: ...

    async def commit(self, work: Callable[[Change], T]) -> T: ...

    async def view(self, look: Callable[[Reader], T]) -> T: ...

    async def embed_query(self, query: str) -> Vector | None: ...

    async def checked(self, cell_id: bytes, patience_s: float) -> None: ...

    async def caught_up(self, patience_s: float) -> bool:
        """Whether the work now in the backlog was done in time."""


class Memory:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    # Writing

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
        wait: bool = False,
    ) -> views.Written:
        """Store a cell. With `wait`, answer once it is checked, or after 30 s with `check` still "pending"."""
        draft = Draft(
            text, agent, namespace, type, salience, key, value, tags, metadata, source, expires_at, supersedes
        )
        (written,) = await self.add_many([draft])
        if not wait:
            return written
        await self._backend.checked(bytes.fromhex(written.id), CHECK_PATIENCE_S)
        fields = await self._backend.view(lambda reader: reader.fields(ids.cell(reader.txn, written.id)))
        return views.Written(**fields, created=written.created, warnings=written.warnings)

    async def add_many(self, drafts: Sequence[Draft]) -> list[views.Written]:
        """Store cells in order: all of them, or none."""
        if len(drafts) > MAX_BATCH:
            raise TooLarge(f"the batch has {len(drafts):,} items, over the limit of {MAX_BATCH:,}")

        def work(change: Change) -> list[views.Written]:
            added = []
            for number, draft in enumerate(drafts, 1):
                try:
                    added.append(writing.add(change, draft))
                except SaysoError as error:
                    raise error.__class__(f"item {number}: {error}") if len(drafts) > 1 else error from None
            reader = self._backend.reader(change.txn)
            return [views.Written(**reader.fields(cell), created=new, warnings=notes) for cell, new, notes in added]

        return await self._backend.commit(work)

    async def confirm(self, cell_id: str, *, agent: str = OWNER) -> views.Cell:
        """Back another author's cell."""
        return await self._change_cell(lambda change: writing.confirm(change, cell_id, agent))

    async def promote(self, cell_id: str, *, agent: str = OWNER) -> views.Cell:
        """Raise a cell to the highest layer that it has the confirmers for. Raises Refused if the gate is shut."""

        def work(change: Change) -> Header[kinds.Cell]:
            cell = ids.cell(change.txn, cell_id)
            if shut := writing.promote(change, cell, agent):
                raise Refused(f"{cell.id.hex()[:8]} cannot be promoted: {shut.reason}", shut.refusal.value)
            return cell

        await self.get(cell_id)
        if not await self._backend.caught_up(CHECK_PATIENCE_S):
            raise Refused("cells that could dispute this one are still unchecked: see `sayso status`", "unchecked")
        return await self._change_cell(work)

    async def retract(self, cell_id: str, *, agent: str = OWNER, reason: str | None = None) -> views.Cell:
        """Take a cell back. It stays readable by its id."""
        return await self._change_cell(lambda change: settling.retract(change, cell_id, agent, reason))

    async def forget(self, cell_id: str, *, agent: str = OWNER) -> views.Cell:
        """Erase a cell's words on every node, for good."""
        return await self._change_cell(lambda change: settling.forget(change, cell_id, agent))

    async def resolve(
        self,
        dispute_id: str,
        verdict: Verdict,
        *,
        wrong: str | None = None,
        agent: str = OWNER,
        reason: str | None = None,
    ) -> views.Dispute:
        """Rule on a dispute, as a judge. `wrong` names the cell that the ruling goes against."""

        def work(change: Change) -> views.Dispute:
            ruled = settling.resolve(change, dispute_id, verdict, wrong, agent, reason)
            return self._backend.reader(change.txn).dispute(ruled)

        return await self._backend.commit(work)

    # Reading

    async def get(self, cell_id: str) -> views.Cell:
        return await self._backend.view(lambda reader: reader.get(cell_id))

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
        _check_scope(namespace, limit)
        return await self._backend.view(lambda reader: reader.cells(namespace, author, withdrawn, before, limit))

    async def search(self, query: str, *, namespace: str | None = None, limit: int = 10) -> list[views.Hit]:
        """Live cells by meaning and by keyword, in one namespace and those beneath it, or in all."""
        _check_scope(namespace, limit)
        limits.check_size("the query", query, limits.MAX_TEXT_BYTES)
        if not query.strip():
            raise Invalid("the query is empty")
        index, vector = self._backend.index, await self._backend.embed_query(query)
        return await self._backend.view(lambda reader: search.search(reader, index, query, vector, namespace, limit))

    async def conflicts(self, *, namespace: str | None = None) -> list[views.Dispute]:
        """The disputes that are not settled, oldest first."""
        _check_scope(namespace)
        return await self._backend.view(lambda reader: reader.conflicts(namespace))

    async def trust(self) -> list[views.Trust]:
        return await self._backend.view(Reader.trust)

    async def ledger(self, author: str) -> views.Ledger:
        """An author's score, and every entry behind it."""
        return await self._backend.view(lambda reader: reader.ledger(author))

    async def policy(self) -> dict[str, Shown]:
        return await self._backend.view(lambda reader: policy.show(reader.policy))

    async def _change_cell(self, work: Callable[[Change], Header[kinds.Cell]]) -> views.Cell:

        def then_read(change: Change) -> views.Cell:
            cell = work(change)
            return self._backend.reader(change.txn).cell(cell)

        return await self._backend.commit(then_read)


def _check_scope(namespace: str | None, limit: int = 1) -> None:
    if namespace is not None:
        limits.check_namespace(namespace)
    if not 1 <= limit <= MAX_BATCH:
        raise Invalid(f"the limit must be from 1 to {MAX_BATCH:,}, not {limit}")
