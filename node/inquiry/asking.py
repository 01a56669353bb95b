"""`ask`: find what is relevant, put it through the gate, and look for disagreement among what passes."""

from dataclasses import dataclass
from itertools import product

from sayso.detect.detector import Detector, Neighbour
from sayso.detect.protocols import Stance
from sayso.node import views
from sayso.node.backend import Session
from sayso.node.inquiry import candidates
from sayso.node.inquiry.candidates import Candidate, Pool
from sayso.node.reading import Reader
from sayso.store import backlog, kinds, log
from sayso.store.diff import Header
from sayso.store.tables import Table
from sayso.trust import disputes, gate, inheritance, nominations
from sayso.trust.disputes import Stage
from sayso.trust.gate import Demands, Reason
from sayso.trust.mentions import Pair

STRICT_MAX_AGE_DAYS = 90.0
MAX_COMPARED = 12  # Relevant texts that those in the answer are compared with. Each pair may cost a classifier call.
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


@dataclass(frozen=True)
class _Clash:
    one: Candidate
    other: Candidate
    dispute: bytes | None
    confidence: float | None


async def ask(session: Session, question: Question) -> views.Answer:
    loaded, pool = session.backend.models, await candidates.gather(session, question.text, question.namespace)
    texts, similarities = [each.text for each in pool.ranked], [each.similarity(pool.query) for each in pool.ranked]
    bears = await session.think(lambda: loaded.relevance.to_question(question.text, texts, similarities))
    hearing = _Hearing(question, pool, [each for each, relevant in zip(pool.ranked, bears, strict=True) if relevant])
    unjudged = await session.view(hearing.sift)
    if loaded.embedder and pool.query is None:
        hearing.warnings.append("the embedder failed, so cells were found by their keywords alone")
    if unjudged and (detector := loaded.detector):
        await candidates.embed_the_rest(session, pool)
        await session.think(lambda: hearing.compare(detector, unjudged))
    elif unjudged:
        hearing.warnings.append("detection is off on this node, so only recorded disputes are taken into account")
    return await session.view(hearing.conclude)


class _Hearing:
    def __init__(self, question: Question, pool: Pool, relevant: list[Candidate]) -> None:
        self.warnings: list[str] = []
        self._question = question
        self._pool = pool
        self._relevant = relevant
        self._passed: dict[Candidate, list[Header[kinds.Cell]]] = {}  # The cells that may take a side.
        self._may_answer: set[Candidate] = set()
        self._objections: dict[Candidate, tuple[Header[kinds.Cell], str]] = {}
        self._shown: list[Candidate] = []
        self._clashes: dict[frozenset[Candidate], _Clash] = {}
        self._contested: dict[Candidate, Candidate] = {}  # By a text that the gate dropped.

    def sift(self, reader: Reader) -> list[tuple[Candidate, Candidate]]:
        """Returns the pairs on which the record says nothing."""
        # What took the place of a relevant cell is relevant too, however it is worded.
        withdrawn = [cell for each in self._relevant if not self._passes(reader, each) for cell in each.cells]
        later = (each for cell in withdrawn for each in inheritance.line_after(reader.txn, reader.rules, cell.id))
        current = (each for each in later if reader.is_offered(log.cell(reader.txn, each)))
        self._relevant = list(
            dict.fromkeys([*self._relevant, *filter(None, (self._pool.of(reader, each) for each in current))])
        )
        survivors = [each for each in self._relevant if self._passes(reader, each)]
        self._shown = [each for each in survivors if each in self._may_answer][: self._question.limit]
        for one in self._shown:
            # Another author's copy of the words may be the one in dispute, though the gate has dropped that copy.
            for other, dispute in self._pool.opponents(reader, one.cells):
                if other is not one and self._passes(reader, other):
                    found = reader.finding(dispute)
                    clash = _Clash(one, other, dispute.id, found.payload.confidence / 1000 if found else None)
                    self._clashes.setdefault(frozenset((one, other)), clash)
                elif other is not one:
                    self._contested[one] = other
        unchecked = [
            each
            for each in self._pool.ranked
            if any(backlog.awaits_check(reader.txn, cell.id) for cell in each.cells) and self._passes(reader, each)
        ]
        rivals = dict.fromkeys([*survivors[:MAX_COMPARED], *self._shown, *unchecked[:MAX_COMPARED]])
        pairs = {frozenset(pair): pair for pair in product(self._shown, rivals) if pair[0] is not pair[1]}
        return [pair for key, pair in pairs.items() if key not in self._clashes and self._is_open(reader, *pair)]

    def compare(self, detector: Detector, pairs: list[tuple[Candidate, Candidate]]) -> None:
        unreadable = False
        for one, other in pairs:
            similarity = one.similarity(other.vector)
            # With no vectors to go by, the pair is taken to be inside the band.
            neighbour = Neighbour(
                b"", other.text, 0.9 if similarity is None else similarity, other.position < one.position
            )
            check = detector.check(one.text, [neighbour])
            unreadable |= check.unreadable or not detector.can_read(other.text)
            for finding in check.findings:
                if finding.stance is Stance.CONTRADICTS:
                    self._clashes[frozenset((one, other))] = _Clash(one, other, None, round(finding.confidence, 3))
        if unreadable:
            self.warnings.append("the classifier cannot read some of the cells, so they may disagree unnoticed")

    def conclude(self, reader: Reader) -> views.Answer:
        passed = self._passed
        aside = {
            side
            for clash in self._clashes.values()
            for side, other in ((clash.one, clash.other), (clash.other, clash.one))
            if gate.gives_way(reader.txn, reader.rules, passed[side], passed[other])
        }
        standing = [clash for key, clash in self._clashes.items() if aside.isdisjoint(key)]
        sides = [side for clash in self._clashes.values() for side in (clash.one, clash.other)]
        self._objections |= {side: (passed[side][0], Reason.SET_ASIDE) for side in sides if side in aside}
        first = [side for clash in standing for side in (clash.one, clash.other)]
        shown = [
            each
            for each in dict.fromkeys([*first, *self._shown, *filter(self._may_answer.__contains__, sides)])
            if each not in aside
        ]
        return views.Answer(
            outcome="conflict" if standing else "answer" if shown else "unknown",
            cells=[reader.cell(passed[each][0]) for each in shown],
            disagreements=[
                views.Disagreement(
                    one=passed[clash.one][0].id.hex(),
                    other=passed[clash.other][0].id.hex(),
                    dispute=clash.dispute.hex() if clash.dispute else None,
                    confidence=clash.confidence,
                )
                for clash in standing
            ],
            dropped=self._dropped(reader, shown),
            warnings=[*self.warnings, *(caveat for each in shown for caveat in self._caveats(reader, each))],
        )

    def _passes(self, reader: Reader, candidate: Candidate) -> bool:
        if candidate not in self._passed:
            demands = self._question.demands(reader.policy.min_trust)
            heard = [
                (cell, gate.objection(reader.txn, reader.rules, demands, cell, reader.now_us))
                for cell in candidate.cells
            ]
            clear = [cell for cell, objection in heard if objection is None]
            self._passed[candidate] = clear + [cell for cell, objection in heard if objection in gate.MAY_STILL_OPPOSE]
            told = [(cell, objection) for cell, objection in heard if objection and reader.access.may_find(cell)]
            if clear:
                self._may_answer.add(candidate)
            elif told:
                self._objections[candidate] = max(reversed(told), key=lambda each: reader.is_offered(each[0]))
        return bool(self._passed[candidate])

    def _is_open(self, reader: Reader, one: Candidate, other: Candidate) -> bool:
        """Whether the classifier has still to judge two texts: no judge or vote has, and neither solves the other."""
        pairs = list(product(self._passed[one][:4], self._passed[other][:4]))
        held = (disputes.load(reader.txn, Pair.of(first.id, second.id).dispute_id) for first, second in pairs)
        if any(dispute and dispute.stage in (Stage.DISMISS, Stage.REJECTED) for dispute in held):
            return False
        return not all(nominations.may_solve(first.payload, second.payload) for first, second in pairs)

    def _dropped(self, reader: Reader, shown: list[Candidate]) -> list[views.Dropped]:
        wanted = {*self._relevant, *self._contested.values(), *(side for key in self._clashes for side in key)}
        rejected = [told for each, told in self._objections.items() if each in wanted and each not in shown]
        near = [
            (cell, Reason.IRRELEVANT)
            for each in self._pool.ranked
            if each not in wanted and (each.similarity(self._pool.query) or 0) >= NEAR_MISS_SIMILARITY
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

    def _caveats(self, reader: Reader, candidate: Candidate) -> list[str]:
        txn, cell = reader.txn, self._passed[candidate][0]
        name, caveats = cell.id.hex()[:8], []
        if (other := self._contested.get(candidate)) and other in self._objections:
            dropped, reason = self._objections[other]
            caveats.append(f"{name} is disputed by {dropped.id.hex()[:8]}, which was dropped as {reason}")
        if any(inheritance.queued_over(txn, reader.rules, cell.id, reader.now_us)):
            caveats.append(f"{name} depends on a cell that has been contradicted or replaced, and awaits review")
        proposals = (each for each in disputes.over(txn, cell.id) if each.stage is Stage.NOMINATED)
        if txn.get(Table.PROPOSED, cell.id) or any(
            (each.hint, each.doubted) == (nominations.Hint.SUPERSEDE, cell.id) for each in proposals
        ):
            caveats.append(f"another agent proposes to retract or supersede {name}, and that awaits review")
        return caveats
