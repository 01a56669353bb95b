"""`ask`: find what is relevant, put it through the gate, and look for disagreement among what passes."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from sayso.detect.detector import Detector, Finding
from sayso.node import views
from sayso.node.backend import Session
from sayso.node.inquiry import candidates
from sayso.node.inquiry.candidates import Candidate, Pool
from sayso.node.inquiry.hearing import Hearing, Sides
from sayso.node.memory import noticed
from sayso.node.memory.reading import Reader
from sayso.store import log
from sayso.store.errors import Unavailable
from sayso.store.tables import Table
from sayso.trust import disputes, inheritance, standing
from sayso.trust.disputes import Stage
from sayso.trust.gate import Demands, Reason
from sayso.trust.mentions import Pair
from sayso.trust.nominations import Hint

STRICT_MAX_AGE_DAYS = 90.0
NEAR_MISSES = 3
NEAR_MISS_SIMILARITY = 0.5


@dataclass(frozen=True)
class Question:
    text: str
    namespace: str | None
    policy: views.AnswerPolicy
    verified: bool
    max_age_days: float | None
    min_trust: float | None
    limit: int

    def demands(self, floor: int) -> Demands:
        strict = self.policy == "strict"
        return Demands(
            verified=self.verified or self.policy != "refuse-on-conflict",
            max_age_days=STRICT_MAX_AGE_DAYS if strict and self.max_age_days is None else self.max_age_days,
            min_trust=floor * strict if self.min_trust is None else round(self.min_trust * 1000),
            cross_checked=self.policy == "cross-checked",
        )


async def ask(session: Session, question: Question) -> views.Answer:
    """The answer comes from one snapshot, the first in which no pair is left for the classifier."""
    loaded, pool = session.backend.models, await candidates.gather(session, question.text, question.namespace)
    texts, similarities = [each.text for each in pool.ranked], [each.similarity(pool.query) for each in pool.ranked]
    bears = await session.think(lambda: loaded.relevance.to_question(question.text, texts, similarities))
    relevant = [each for each, it_does in zip(pool.ranked, bears, strict=True) if it_does]
    judged: dict[Sides, Finding | None] = {}
    unrecorded: list[Pair] = []
    warnings: dict[str, None] = {}
    if loaded.embedder and pool.query is None:
        warnings["the embedder failed, so cells were found by their keywords alone"] = None

    def hear(reader: Reader) -> views.Answer | Hearing:
        hearing = Hearing(reader, pool, relevant, question.demands(reader.policy.min_trust), question.limit, judged)
        unrecorded[:] = [clash.pair for clash in hearing.standing if not noticed.is_known(reader.txn, clash.pair)]
        return hearing if hearing.unjudged else _answer(reader, pool, hearing, list(warnings))

    while isinstance(heard := await session.view(hear), Hearing):
        await candidates.embed_the_rest(session, pool)
        for sides, (one, other) in heard.unjudged.items():
            judged[sides], doubt = await session.think(partial(_compare, loaded.detector, one, other))
            warnings |= {doubt: None} if doubt else {}
    if unrecorded:
        with suppress(Unavailable):  # A full disk must not cost the caller its answer.
            await session.commit(lambda change: noticed.record(change.txn, unrecorded))
    return heard


def _compare(detector: Detector | None, one: Candidate, other: Candidate) -> tuple[Finding | None, str | None]:
    """Any contradiction between them, and why that may be unknown."""
    if detector is None:
        return None, "detection is off on this node, so only recorded disputes are taken into account"
    if not (detector.can_read(one.text) and detector.can_read(other.text)):
        return None, "the classifier cannot read some of the cells, so they may disagree unnoticed"
    prior, new = sorted((one, other), key=lambda each: each.position)
    shared = {cell.author for cell in prior.cells} & {cell.author for cell in new.cells}
    return detector.contradiction(*(each.note("" if shared else each.cells[0].author) for each in (prior, new))), None


def _answer(reader: Reader, pool: Pool, hearing: Hearing, warnings: list[str]) -> views.Answer:
    cells = {each: hearing.passed[each][0] for each in hearing.shown}
    if any(cells[clash.one].payload.namespace != cells[clash.other].payload.namespace for clash in hearing.standing):
        warnings.append("the cells are in different namespaces, where each may be true: ask in one, or rule on it")
    return views.Answer(
        outcome="conflict" if hearing.standing else "answer" if cells else "unknown",
        cells=[reader.cell(cell) for cell in cells.values()],
        disagreements=[
            views.Disagreement(
                one=cells[clash.one].id.hex(),
                other=cells[clash.other].id.hex(),
                dispute=clash.pair.dispute_id.hex(),
                kind=clash.kind,
                confidence=clash.confidence,
            )
            for clash in hearing.standing
        ],
        dropped=_dropped(reader, pool, hearing),
        warnings=[*warnings, *(caveat for each in hearing.shown for caveat in _caveats(reader, hearing, each))],
    )


def _dropped(reader: Reader, pool: Pool, hearing: Hearing) -> list[views.Dropped]:
    wanted = dict.fromkeys(
        [*hearing.relevant, *hearing.contested.values(), *(clash.other for clash in hearing.clashes.values())]
    )
    rejected = [hearing.objections[each] for each in wanted if each in hearing.objections and each not in hearing.shown]
    near = [
        (cell, Reason.IRRELEVANT)
        for each in pool.ranked
        if each not in wanted and (each.similarity(pool.query) or 0) >= NEAR_MISS_SIMILARITY
        for cell in [cell for cell in each.cells if reader.is_offered(cell)][:1]
    ]
    return [
        views.Dropped(
            id=cell.id.hex(),
            reason=str(reason),
            text=reader.content(cell).text if cell.payload.consent else None,
            author=cell.author if cell.payload.consent else None,
        )
        for cell, reason in (*rejected, *near[:NEAR_MISSES])
    ]


def _caveats(reader: Reader, hearing: Hearing, candidate: Candidate) -> Iterator[str]:
    txn, cell, now_us = reader.txn, hearing.passed[candidate][0], reader.now_us
    name = cell.id.hex()[:8]
    if (other := hearing.contested.get(candidate)) and other in hearing.objections:
        dropped, reason = hearing.objections[other]
        yield f"{name} is disputed by {dropped.id.hex()[:8]}, which was dropped as {reason}"
    bases = [log.cell(txn, each) for each in inheritance.foundations(txn, reader.rules, cell.id)]
    if any(
        not standing.is_live(txn, base, now_us) or any(disputes.unsettled_over(txn, base.id, now_us)) for base in bases
    ):
        yield f"{name} depends on a cell that is in dispute, or no longer current"
    proposals = (each for each in disputes.over(txn, cell.id) if each.stage is Stage.NOMINATED)
    if txn.get(Table.PROPOSED, cell.id) or any(
        (each.hint, each.doubted) == (Hint.SUPERSEDE, cell.id) for each in proposals
    ):
        yield f"another agent proposes to retract or supersede {name}, and that awaits review"
