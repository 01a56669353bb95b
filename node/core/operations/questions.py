"""The answer gate, the claim check and the checkup."""

from datetime import datetime
from typing import get_args

from msgspec.structs import asdict

from sayso.node import memory
from sayso.node.core.operations.base import CHECK_PATIENCE_S, Base, check_amount, check_query
from sayso.node.core.operations.declaration import operation
from sayso.node.memory import views
from sayso.node.memory.views import AnswerPolicy
from sayso.store.errors import Invalid

MAX_DAYS = 100_000
MAX_ANSWER_CELLS = 12  # Each is compared with the others.


class QuestionOperations(Base):
    @operation("POST /v1/ask", load="models")
    async def ask(
        self,
        question: str,
        *,
        namespace: str | None = None,
        policy: AnswerPolicy = "refuse-on-conflict",
        verified: bool = False,
        max_age_days: float | None = None,
        min_trust: float | None = None,
        as_of: datetime | None = None,
        limit: int = 5,
    ) -> views.Answer:
        """The cells that answer a question; or both sides, if they disagree; or that nothing is known."""
        self._check_scope(namespace, limit, MAX_ANSWER_CELLS)
        check_query("the question", question)
        check_amount("the maximum age", max_age_days, MAX_DAYS)
        check_amount("the minimum trust", min_trust, 1)
        if policy not in get_args(AnswerPolicy):
            raise Invalid(f"{policy!r} is not a policy of the gate: give {', '.join(get_args(AnswerPolicy))}")
        asked = memory.asking.Question(question, namespace, policy, verified, max_age_days, min_trust, limit)
        return await memory.asking.ask(self._session.as_of(as_of), asked)

    @operation("POST /v1/check", load="models")
    async def check(self, claim: str, *, namespace: str | None = None) -> views.ClaimCheck:
        """Whether the memory supports a claim, contradicts it, has retracted it or is silent. It stores nothing."""
        self._check_scope(namespace)
        check_query("the claim", claim)
        return await memory.claims.check(self._session, claim, namespace)

    @operation("GET /v1/checkup")
    async def checkup(
        self, *, namespace: str | None = None, stale_days: float | None = None, limit: int = 20
    ) -> views.Checkup:
        """Stale cells, decisions without a reason, islands and crowded subjects, up to `limit` of each."""
        self._check_scope(namespace, limit)
        check_amount("the number of days", stale_days, MAX_DAYS)
        return await self._session.view(lambda reader: memory.checkup.report(reader, namespace, stale_days, limit))

    @operation("POST /v1/scan", writes=True, load="slow")
    async def scan(
        self, *, namespace: str | None = None, stale_days: float | None = None, limit: int = 20
    ) -> views.Scan:
        """Sweep for hidden conflicts, duplicates and answered problems, in every namespace; then do a `checkup`."""
        self._check_scope(namespace, limit)
        check_amount("the number of days", stale_days, MAX_DAYS)
        session, nominated, warnings = self._session, list[bytes](), []
        if detector := session.models.detector:
            if not await self._core.checker.caught_up(CHECK_PATIENCE_S):
                warnings.append("the backlog is still being worked through, and its cells are left for a later sweep")
            nominated = await self._core.chores.sweep(session, detector)
        else:
            warnings.append("detection is off on this node, so no pairs were swept")
        nominations = await session.view(lambda reader: reader.these_disputes(nominated))
        found = await self.checkup(namespace=namespace, stale_days=stale_days, limit=limit)
        return views.Scan(**asdict(found), nominations=nominations, warnings=warnings)

    @operation("GET /v1/audit")
    async def audit(self, *, namespace: str | None = None, limit: int = 20) -> views.Findings:
        """Live cells whose labels disagree with the evidence, up to `limit` of each kind."""
        self._check_scope(namespace, limit)
        return await self._session.view(lambda reader: memory.checkup.audit(reader, namespace, limit))
