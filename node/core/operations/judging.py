"""Disputes, rulings, withdrawals and trust."""

from typing import get_args

from sayso.node import memory
from sayso.node.core.operations.base import Base, check_limit
from sayso.node.core.operations.declaration import operation
from sayso.node.memory import views
from sayso.node.memory.views import OWNER, Keepable, Verdict
from sayso.store.errors import Invalid


class JudgingOperations(Base):
    @operation("POST /v1/cells/{cell_id}/retract", writes=True)
    async def retract(
        self, cell_id: str, *, agent: str = OWNER, reason: str | None = None, seen: str | None = None
    ) -> views.Retracted:
        """Take a cell back. It stays readable by its id. From anyone but its author or a judge, this is a proposal."""
        return await self._session.write(
            lambda change: memory.settling.retract(change, cell_id, agent, reason, seen),
            lambda reader, done: views.Retracted(**reader.fields(done[0]), warnings=done[1]),
        )

    @operation("POST /v1/cells/{cell_id}/forget", writes=True)
    async def forget(
        self, cell_id: str, *, agent: str = OWNER, only: bool = False, dry_run: bool = False
    ) -> views.Forgotten:
        """Erase a note on every node, for good: this cell, its earlier versions, their copies and the reasons given.

        With `only`, just this cell and its reasons. With `dry_run`, say what would go.
        """
        return await self._session.write(
            lambda change: memory.forgetting.forget(change, cell_id, agent, only=only, dry_run=dry_run),
            memory.forgetting.show,
        )

    @operation("POST /v1/disputes/{dispute_id}/resolve", writes=True)
    async def resolve(
        self,
        dispute_id: str,
        verdict: Verdict,
        *,
        wrong: str | None = None,
        agent: str = OWNER,
        reason: str | None = None,
        overriding: str | None = None,
        seen: str | None = None,
        break_tie: bool = True,
    ) -> views.Dispute:
        """Rule on a pair, as a judge. `wrong` names the cell that the ruling goes against.

        With `overriding`, it is refused unless that is the id of the ruling in force, or is "" and there is none.
        With `seen`, it is refused unless that is still the `state` of the item in `review`.
        Without `break_tie`, a `conflict` between equally backed cells is refused unless `wrong` names one.
        """
        return await self._session.write(
            lambda change: memory.settling.resolve(
                change, dispute_id, verdict, wrong, agent, reason, overriding, seen, break_tie
            ),
            lambda reader, ruled: reader.dispute(ruled),
        )

    @operation("POST /v1/findings/{finding_id}/keep", writes=True)
    async def keep(
        self, finding: Keepable, finding_id: str, *, agent: str = OWNER, undo: bool = False, seen: str | None = None
    ) -> views.Kept:
        """Leave something as it is, in spite of a finding of the checkup or a proposal to retract it."""
        if finding not in (known := get_args(Keepable)):
            raise Invalid(f"{finding!r} is nothing that can be kept: give {', '.join(known)}")
        about = await self._session.view(lambda reader: memory.checkup.subject_of(reader, finding, finding_id))
        await self._session.commit(lambda change: memory.settling.keep(change, finding, about, agent, undo, seen))
        return views.Kept(finding=finding, id=about.hex(), kept=not undo)

    @operation("GET /v1/disputes", load="list")
    async def conflicts(self, *, namespace: str | None = None) -> list[views.Dispute]:
        """The disputes that are not settled, oldest first. Of those between copies of two texts, one stands for all."""
        self._check_scope(namespace)
        return await self._session.view(lambda reader: reader.conflicts(namespace))

    @operation("GET /v1/review")
    async def review(
        self, *, namespace: str | None = None, limit: int = 100, including: str | None = None
    ) -> views.Review:
        """All that awaits a judge, the likeliest contradictions first, and how often each hint has proved right.

        The item with the id `including` is there even if it lies beyond the limit.
        """
        self._check_scope(namespace, limit)
        return await self._session.view(lambda reader: memory.reviewing.review(reader, namespace, limit, including))

    @operation("GET /v1/trust")
    async def trust(self) -> list[views.Trust]:
        return await self._session.view(memory.scores.every)

    @operation("GET /v1/trends")
    async def trends(self) -> list[views.Trend]:
        """Each author's score over time, in at most 200 points."""
        return await self._session.view(memory.scores.trends)

    @operation("GET /v1/ledger")
    async def ledger(self, author: str, *, limit: int | None = None) -> views.Ledger:
        """An author's score, and the entries behind it: all, or the latest `limit`."""
        check_limit(1 if limit is None else limit, 2**62)
        return await self._session.view(lambda reader: memory.scores.ledger_of(reader, author, limit))
