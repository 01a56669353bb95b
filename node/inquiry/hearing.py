"""One look at a question's cells, in one snapshot: which pass the gate, and which of those disagree."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product

from sayso.detect.detector import Finding
from sayso.node import views
from sayso.node.inquiry.candidates import Candidate, Pool
from sayso.node.memory import keyed
from sayso.node.memory.reading import Reader
from sayso.store import backlog, kinds, log
from sayso.store.diff import Header
from sayso.trust import disputes, gate, inheritance, restatements
from sayso.trust.disputes import Stage
from sayso.trust.gate import Demands, Reason
from sayso.trust.mentions import Pair

MAX_COMPARED = 12  # Relevant texts that those in the answer are compared with. Each pair may cost a classifier call.

Sides = frozenset[Candidate]


@dataclass(frozen=True)
class Clash:
    one: Candidate
    other: Candidate
    pair: Pair
    kind: views.Kind | None
    confidence: float | None


class Hearing:
    """`noticed` has the classifier's verdicts so far: a finding, or None for a pair that does not contradict."""

    def __init__(
        self,
        reader: Reader,
        pool: Pool,
        relevant: list[Candidate],
        demands: Demands,
        limit: int,
        noticed: Mapping[Sides, Finding | None],
    ) -> None:
        self._reader = reader
        self._pool = pool
        self._demands = demands
        self._noticed = noticed
        self.passed: dict[Candidate, list[Header[kinds.Cell]]] = {}  # The cells that may take a side.
        self._may_answer: set[Candidate] = set()
        self.objections: dict[Candidate, tuple[Header[kinds.Cell], str]] = {}
        self.contested: dict[Candidate, Candidate] = {}  # By a text that the gate dropped.
        self.unjudged: dict[Sides, tuple[Candidate, Candidate]] = {}
        self.clashes: dict[Sides, Clash] = {}
        self.relevant = list(dict.fromkeys([*relevant, *self._successors(relevant)]))
        survivors = [each for each in self.relevant if self._passes(each)]
        unchecked = [each for each in pool.ranked if self._is_unchecked(each) and self._passes(each)]
        rivals = dict.fromkeys([*survivors[:MAX_COMPARED], *unchecked[:MAX_COMPARED]])

        # Every cell that could end up in the answer is heard against all its opponents, the winners of a clash too.
        heard = [each for each in survivors if each in self._may_answer][:limit]
        aside: set[Candidate] = set()
        for one in heard:
            for clash in self._clashes_of(one, [*rivals, *heard]):
                self.clashes.setdefault(frozenset((one, clash.other)), clash)
                if self._gives_way(clash.other, one):
                    aside.add(clash.other)
                elif self._gives_way(one, clash.other):
                    aside.add(one)
                    heard += [clash.other] if clash.other in self._may_answer and clash.other not in heard else []
        self.objections |= {side: (self.passed[side][0], Reason.SET_ASIDE) for side in aside}
        self.standing = [clash for sides, clash in self.clashes.items() if aside.isdisjoint(sides)]
        opposed = (side for clash in self.standing for side in (clash.one, clash.other))
        self.shown = [each for each in dict.fromkeys([*opposed, *heard]) if each not in aside]

    def _successors(self, relevant: list[Candidate]) -> Iterator[Candidate]:
        """What took the place of a relevant cell is relevant too, however it is worded."""
        reader = self._reader
        for cell in (cell for each in relevant if not self._passes(each) for cell in each.cells):
            line = [log.cell(reader.txn, each) for each in inheritance.line_after(reader.txn, reader.rules, cell.id)]
            key = reader.content(cell).key
            for later in filter(None, [*line, keyed.holder(reader.txn, cell.payload.namespace, key or cell.id.hex())]):
                at_home = later.payload.namespace == cell.payload.namespace
                if at_home and reader.is_offered(later) and (candidate := self._pool.of(reader, later.id)):
                    yield candidate

    def _clashes_of(self, one: Candidate, rivals: list[Candidate]) -> Iterator[Clash]:
        on_record = set()
        # Another author's copy of the words may be the one in dispute, though the gate has dropped that copy.
        for other, dispute in self._pool.opponents(self._reader, one.cells):
            if other is not one and self._passes(other):
                on_record.add(other)
                found = self._reader.finding(dispute)
                confidence = found.payload.confidence / 1000 if found else None
                yield Clash(one, other, dispute.pair, self._reader.kind_of(dispute), confidence)
            elif other is not one:
                self.contested[one] = other
        for other in rivals:
            if other is not one and other not in on_record and self._is_open(one, other):
                sides = frozenset((one, other))
                if sides not in self._noticed:
                    self.unjudged.setdefault(sides, (one, other))
                elif finding := self._noticed[sides]:
                    first, second = (self.passed[each][0].id for each in (one, other))
                    pair = restatements.pair_of(self._reader.txn, first, second)
                    yield Clash(one, other, pair, finding.kind, round(finding.confidence, 3))

    def _passes(self, candidate: Candidate) -> bool:
        reader = self._reader
        if candidate not in self.passed:
            heard = [(cell, self._objection(cell)) for cell in candidate.cells]
            clear = [cell for cell, objection in heard if objection is None]
            self.passed[candidate] = clear + [cell for cell, objection in heard if objection in gate.MAY_STILL_OPPOSE]
            told = [(cell, objection) for cell, objection in heard if objection and reader.access.may_find(cell)]
            if clear:
                self._may_answer.add(candidate)
            elif told:
                self.objections[candidate] = max(reversed(told), key=lambda each: reader.is_offered(each[0]))
        return bool(self.passed[candidate])

    def _objection(self, cell: Header[kinds.Cell]) -> str | None:
        reader = self._reader
        if reader.is_outdated(cell):
            return Reason.OUTDATED
        return gate.objection(reader.txn, reader.rules, self._demands, cell, reader.now_us)

    def _gives_way(self, side: Candidate, other: Candidate) -> bool:
        return gate.gives_way(self._reader.txn, self._reader.rules, self.passed[side], self.passed[other])

    def _is_unchecked(self, candidate: Candidate) -> bool:
        return any(backlog.awaits_check(self._reader.txn, cell.position) for cell in candidate.cells)

    def _is_open(self, one: Candidate, other: Candidate) -> bool:
        """Whether two texts are for the classifier to judge: no judge or vote has found that they stand together."""
        pairs = product(self.passed[one][:4], self.passed[other][:4])
        held = (disputes.between(self._reader.txn, first.id, second.id) for first, second in pairs)
        return not any(dispute and dispute.stage in (Stage.DISMISS, Stage.REJECTED) for dispute in held)
