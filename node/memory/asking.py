"""`ask`: find what is relevant, put it through the gate, and look for disagreement among what passes."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from sayso.detect.model_set import Models
from sayso.detect.relevance import ReaderByLanguage
from sayso.node.memory import views
from sayso.node.memory.inquiry import candidates
from sayso.node.memory.inquiry.candidates import Candidate, Pool
from sayso.node.memory.inquiry.hearing import Hearing
from sayso.node.memory.inquiry.verdicts import Verdicts
from sayso.node.memory.reading import Reader
from sayso.node.memory.session import Session
from sayso.store import catalog, log
from sayso.store.diff import CellHeader
from sayso.store.errors import Unavailable
from sayso.trust import disputes, inheritance, keeping, rulings, standing
from sayso.trust.disputes import Stage
from sayso.trust.gate import Demands, Reason
from sayso.trust.mentions import Pair
from sayso.trust.nominations import Hint

STRICT_MAX_AGE_DAYS = 90.0
NEAREST = 5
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
            vouched=self.min_trust is None,
        )


async def ask(session: Session, question: Question) -> views.Answer:
    loaded, pool = session.models, await candidates.gather(session, question.text, question.namespace)
    verdicts = Verdicts(session, pool)
    unrecorded: list[Pair] = []

    def hear(reader: Reader) -> views.Answer | None:
        hearing = Hearing(reader, loaded, pool, verdicts, question.demands(reader.policy.min_trust), question.limit)
        unrecorded[:] = [clash.pair for clash in hearing.standing if not disputes.is_known(reader.txn, clash.pair)]
        return _answer(reader, pool, hearing, _handicaps(loaded, pool)) if verdicts.complete else None

    answer = await verdicts.settle(hear)
    assert answer is not None
    if unrecorded:
        with suppress(Unavailable):  # A full disk must not cost the caller its answer.
            await session.commit(lambda change: disputes.notice(change.txn, unrecorded))
    return answer


def _handicaps(loaded: Models, pool: Pool) -> list[str]:
    failed = ["the embedder failed, so cells were found by their keywords alone"]
    unread = loaded.reading.warnings if isinstance(loaded.reading, ReaderByLanguage) else []
    return unread + failed * bool(loaded.embedder and pool.query is None)


def _answer(reader: Reader, pool: Pool, hearing: Hearing, warnings: list[str]) -> views.Answer:
    cells = {each: hearing.gate.first(each) for each in hearing.shown}
    if any(cells[clash.one].payload.namespace != cells[clash.other].payload.namespace for clash in hearing.standing):
        warnings.append("the cells are in different namespaces, where each may be true: ask in one, or rule on it")
    warnings += hearing.doubts
    warnings += [caveat for each in hearing.shown for caveat in _caveats(reader, hearing, each)]
    for cell, reason in () if cells else filter(None, map(hearing.objections.get, hearing.relevant)):
        if reason == Reason.LOW_TRUST:
            warnings.append(
                f"{cell.id.hex()[:8]} would answer, but its author's trust is {reader.trust(cell.author):g}"
            )
    return views.Answer(
        outcome="conflict" if hearing.standing else "answer" if cells else "unknown",
        cells=[reader.cell(cell) for cell in cells.values()],
        earlier=[reader.cell(cell) for cell in _earlier(reader, pool, hearing)],
        near=[] if cells else [reader.cell(cell) for cell in _near(reader, pool, hearing)],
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
        warnings=warnings,
    )


def _earlier(reader: Reader, pool: Pool, hearing: Hearing) -> list[CellHeader]:
    """Those that the question found, and those that a cell of the answer says it replaces."""
    replaced = (hearing.gate.first(each).payload.supersedes for each in hearing.shown)
    # The ranking may have found the first versions of a fact, and not the last but one.
    shown = (hearing.gate.first(each) for each in hearing.shown if hearing.earlier)
    previous = (cell.id for each in shown for cell, _ in reader.moment.outdates(each)[:1])
    behind = (pool.of(reader, each) for each in (*replaced, *previous) if each)
    told = (each for each in dict.fromkeys([*hearing.earlier, *behind]) if each and each not in hearing.shown)
    said = {catalog.bare_text(each.text) for each in hearing.shown if not reader.content(each.cells[0]).value}
    found = []
    for each in told:
        visible = [cell for cell in each.cells if cell.payload.consent and reader.access.may_find(cell)]
        over = each in hearing.earlier or not any(map(reader.is_current, visible))
        found += visible[-1:] if over and catalog.bare_text(each.text) not in said else []
    return sorted(found, key=rulings.in_time, reverse=True)


def _near(reader: Reader, pool: Pool, hearing: Hearing) -> list[CellHeader]:
    current = (
        next(filter(reader.is_current, each.cells), None) for each in dict.fromkeys([*hearing.relevant, *pool.ranked])
    )
    return list(islice(filter(None, current), NEAREST))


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
    txn, cell, now_us = reader.txn, hearing.gate.first(candidate), reader.now_us
    name = cell.id.hex()[:8]
    if (other := hearing.contested.get(candidate)) and other in hearing.objections:
        dropped, reason = hearing.objections[other]
        yield f"{name} is disputed by {dropped.id.hex()[:8]}, which was dropped as {reason}"
    for later, _ in reader.moment.outdated_by(cell)[:1]:
        yield f"{name} still answers this, though {later.id.hex()[:8]} has changed something else that it says"
    bases = [log.cell(txn, each) for each in inheritance.foundations(txn, reader.rules, cell.id)]
    if any(
        not standing.is_live(txn, base, now_us) or any(disputes.unsettled_over(txn, base.id, now_us)) for base in bases
    ):
        yield f"{name} depends on a cell that is in dispute, or no longer current"
    proposals = (each for each in disputes.over(txn, cell.id) if each.stage is Stage.NOMINATED)
    if keeping.proposed_for_retraction(txn, cell.id) or any(
        (each.hint, each.doubted) == (Hint.SUPERSEDE, cell.id) for each in proposals
    ):
        yield f"another agent proposes to retract or supersede {name}, and that awaits review"
