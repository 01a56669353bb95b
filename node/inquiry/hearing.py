"""One look at a question's cells: which answer it, which pass the gate, which are outdated, and which disagree."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice, product

from sayso.detect import relevance
from sayso.detect.detector import Detector, Finding
from sayso.node import views
from sayso.node.inquiry.candidates import Candidate, Pool
from sayso.node.inquiry.verdicts import Verdicts
from sayso.node.memory import changes, keyed
from sayso.node.memory.reading import Reader
from sayso.node.models import Models
from sayso.store import backlog, kinds, log
from sayso.store.diff import Header
from sayso.trust import disputes, gate, inheritance, restatements, rulings, updates
from sayso.trust.disputes import Dispute, Stage
from sayso.trust.gate import Demands, Reason
from sayso.trust.mentions import Pair
from sayso.trust.rulings import Sides

MAX_RELEVANT = 24  # Along chains of updates, too.
MAX_SUCCESSORS = 16
MAX_UNCHECKED = 3  # The latest hits that the backlog has not reached are compared with the answer, whatever they say.

_Cell = Header[kinds.Cell]


@dataclass(frozen=True)
class Clash:
    one: Candidate
    other: Candidate
    pair: Pair
    kind: views.Kind | None
    confidence: float | None


class Hearing:
    """It is whole only if it has left `verdicts` complete."""

    def __init__(
        self, reader: Reader, models: Models, pool: Pool, verdicts: Verdicts, demands: Demands, limit: int
    ) -> None:
        self._reader, self._models, self._pool, self._verdicts, self._demands = reader, models, pool, verdicts, demands
        self.passed: dict[Candidate, list[_Cell]] = {}  # The cells that may take a side, the one to show first.
        self._may_answer: set[Candidate] = set()
        self.objections: dict[Candidate, tuple[_Cell, str]] = {}
        self.contested: dict[Candidate, Candidate] = {}  # By a text that the gate dropped.
        self.clashes: dict[frozenset[Candidate], Clash] = {}
        self.doubts: dict[str, None] = {}  # Why a disagreement may have gone unnoticed.
        self.earlier: dict[Candidate, None] = {}
        self.relevant = {each: score for each in pool.ranked if (score := self._answers(each)) >= relevance.ANSWERS}
        survivors = self._follow_the_updates()
        # Of those that answer about as well, the latest goes first.
        survivors.sort(key=lambda each: (round(self.relevant[each] * 2), rulings.in_time(self._latest(each))))
        survivors.reverse()
        unchecked = [each for each in pool.ranked if self._is_unchecked(each) and self._passes(each)]
        unchecked.sort(key=lambda each: self._latest(each).position, reverse=True)
        rivals = list(dict.fromkeys([*survivors, *unchecked[:MAX_UNCHECKED]])) if verdicts.complete else []

        # Every cell that could end up in the answer is heard against all its opponents, the winners of a clash too.
        best = max((self.relevant[each] for each in survivors if each in self._may_answer), default=0.0)
        heard = [each for each in survivors if relevance.is_about_as_good(self.relevant[each], best)]
        heard = sorted(heard, key=lambda each: each not in self._may_answer)[:limit]
        aside: set[Candidate] = set()
        for one in heard:
            for clash in self._clashes_of(one, rivals, heard):
                self.clashes.setdefault(frozenset((one, clash.other)), clash)
                if self._gives_way(clash.other, one):
                    aside.add(clash.other)
                elif self._gives_way(one, clash.other):
                    aside.add(one)
                    heard += [clash.other] if clash.other not in heard else []
        self.objections |= {side: (self.passed[side][0], Reason.SET_ASIDE) for side in aside}
        self.objections |= {each: (self._latest(each), Reason.OUTDATED) for each in self.earlier if self.passed[each]}
        aside.update(self.earlier)
        self.standing = [clash for sides, clash in self.clashes.items() if aside.isdisjoint(sides)]
        opposed = (side for clash in self.standing for side in (clash.one, clash.other))
        answering = [each for each in heard if each in self._may_answer and each not in aside][:limit]
        self.shown = list(dict.fromkeys([*opposed, *answering]))

    def _follow_the_updates(self) -> list[Candidate]:
        """What took the place of a relevant cell is relevant too, however it is worded. Returns those left standing."""
        waiting, survivors = sorted(self.relevant, key=lambda each: rulings.in_time(each.cells[-1])), []
        # A chain need not be followed up to a current cell that is already known to answer.
        current = (cell for each in waiting for cell in each.cells if self._reader.is_current(cell))
        newest_us = max(map(rulings.said_us, current), default=0)
        for one in waiting:
            later = list(self._overtaking(one) if self._passes(one) else self._successors(one))
            if later:
                self.earlier[one] = None
            elif self.passed[one]:
                survivors.append(one)
            for each in later:
                said_us = rulings.said_us(each.cells[-1])
                on_the_way = self._pool.outdating(self._reader, each.cells) and said_us < newest_us
                if each in self.relevant:
                    self.relevant[each] = max(self.relevant[each], self.relevant[one])
                elif len(waiting) < MAX_RELEVANT and not on_the_way:
                    self.relevant[each] = self.relevant[one]
                    waiting.append(each)
        return survivors

    def _overtaking(self, one: Candidate) -> list[Candidate]:
        """A note that says several things still answers questions about those that did not change."""
        later = self._pool.outdating(self._reader, self.passed[one])
        return list(islice((each for each in later if self._bears(one, each)), 1))

    def _successors(self, one: Candidate) -> Iterator[Candidate]:
        txn, cell = self._reader.txn, one.cells[-1]
        line = inheritance.line_after(txn, self._reader.rules, cell.id, most=MAX_SUCCESSORS)
        holder = keyed.holder(txn, cell.payload.namespace, self._reader.content(cell).key or cell.id.hex())
        for later in filter(None, [*map(partial(log.cell, txn), line), holder]):
            at_home = later.payload.namespace == cell.payload.namespace
            if at_home and self._reader.is_offered(later) and later not in one.cells:
                yield from filter(None, [self._pool.of(self._reader, later.id)])

    def _clashes_of(self, one: Candidate, rivals: list[Candidate], heard: list[Candidate]) -> Iterator[Clash]:
        on_record = {one, *self._pool.outdating(self._reader, self.passed[one])}
        # Another author's copy of the words may be the one in dispute, though the gate has dropped that copy.
        for other, dispute in self._pool.opponents(self._reader, one.cells):
            on_record.add(other)
            if other is one or self._is_overtaken(dispute) or not self._bears(one, other):
                continue
            if not self._passes(other):
                self.contested[one] = other
            elif not self._overtaking(other):
                found = self._reader.finding(dispute)
                confidence = found.payload.confidence / 1000 if found else None
                yield Clash(one, other, dispute.pair, self._reader.kind_of(dispute), confidence)
        for other in rivals:
            if other in on_record or other in self.earlier or not self._is_open(one, other):
                continue
            prior, new = sorted((one, other), key=lambda each: rulings.in_time(self._latest(each)))
            if not ((finding := self._compare(prior, new)) and self._bears(one, other)):
                continue
            if self._outdates(Sides(self._latest(prior), self._latest(new)), finding):
                self.earlier[prior] = None
                heard += [new] if new not in heard else []
            else:
                pair = restatements.pair_of(self._reader.txn, self._latest(one).id, self._latest(other).id)
                yield Clash(one, other, pair, finding.kind, round(finding.confidence, 3))

    def _answers(self, one: Candidate) -> float:
        pool = self._pool
        if not any(cell.payload.consent for cell in one.cells):  # No model reads it.
            return relevance.Wording().answers(pool.question, one.text)
        return self._verdicts.of(one, lambda: self._models.reading.answers(pool.question, pool.passage(one))) or 0.0

    def _bears(self, one: Candidate, other: Candidate) -> bool:
        """Whether `other`, which disagrees with `one`, does so on what was asked."""
        pool, reading = self._pool, self._models.reading
        if other in pool.ranked and self._answers(other) >= relevance.ANSWERS:
            return True
        score = self._verdicts.of(
            (one, other), lambda: reading.changes(pool.question, *map(pool.passage, (one, other)))
        )
        return score is None or score >= relevance.CHANGES

    def _compare(self, prior: Candidate, new: Candidate) -> Finding | None:
        detector, one_author = self._models.detector, self._latest(prior).author == self._latest(new).author
        if detector is None:
            self.doubts["detection is off on this node, so only recorded disputes are taken into account"] = None
            return None
        verdict = self._verdicts.of((prior, new, one_author), partial(_judge, detector, prior, new, one_author))
        if isinstance(verdict, str):
            self.doubts[verdict] = None
            return None
        return verdict

    def _outdates(self, sides: Sides, finding: Finding) -> bool:
        """As it will be once the backlog has found the pair."""
        reader, (prior, new) = self._reader, sides
        update = finding.update or changes.is_one(reader.txn, sides)
        return (
            reader.policy.mode == "auto"
            and prior.payload.namespace == new.payload.namespace
            and updates.outdates(reader.txn, reader.rules, sides, update=update)
            and (update or not reader.moment.are_of_one_file(prior, new))
        )

    def _passes(self, candidate: Candidate) -> bool:
        reader = self._reader
        if candidate not in self.passed:
            heard = [(cell, self._objection(cell)) for cell in candidate.cells]
            clear = sorted(
                (cell for cell, objection in heard if objection is None), key=reader.is_current, reverse=True
            )
            self.passed[candidate] = clear + [cell for cell, objection in heard if objection in gate.MAY_STILL_OPPOSE]
            told = [(cell, objection) for cell, objection in heard if objection and reader.access.may_find(cell)]
            if clear:
                self._may_answer.add(candidate)
            elif told:
                self.objections[candidate] = max(reversed(told), key=lambda each: reader.is_offered(each[0]))
        return bool(self.passed[candidate])

    def _objection(self, cell: _Cell) -> str | None:
        reader = self._reader
        if reader.is_replaced(cell) and not self._defends_its_key(cell):
            return Reason.OUTDATED
        return gate.objection(reader.txn, reader.rules, self._demands, cell, reader.now_us, reader.moment)

    def _defends_its_key(self, cell: _Cell) -> bool:
        """A write takes a key at once. It does not thereby displace a cell that no update could."""
        over = disputes.unsettled_over(self._reader.txn, cell.id, self._reader.now_us)
        return self._reader.policy.updates == "replace" and any(each.update and each.prior == cell.id for each in over)

    def _is_overtaken(self, dispute: Dispute) -> bool:
        """Words that were disputed, then outdated, and later said again, are not in that dispute any more."""
        reader = self._reader
        outdated = (
            each for each in (dispute.prior, dispute.new) if reader.moment.outdating(log.cell(reader.txn, each))
        )
        return any(any(map(reader.is_current, self._pool.by_cell[each].cells)) for each in outdated)

    def _latest(self, candidate: Candidate) -> _Cell:
        return max(self.passed[candidate], key=rulings.in_time)

    def _gives_way(self, side: Candidate, other: Candidate) -> bool:
        return gate.gives_way(self._reader.txn, self._reader.rules, self.passed[side], self.passed[other])

    def _is_unchecked(self, candidate: Candidate) -> bool:
        return any(backlog.awaits_check(self._reader.txn, cell.position) for cell in candidate.cells)

    def _is_open(self, one: Candidate, other: Candidate) -> bool:
        """Whether two texts are for the classifier to judge: nothing on record says how they stand."""
        pairs = product(self.passed[one][:4], self.passed[other][:4])
        held = (disputes.between(self._reader.txn, first.id, second.id) for first, second in pairs)
        return not any(dispute and dispute.stage in (Stage.DISMISS, Stage.REJECTED) for dispute in held)


def _judge(detector: Detector, prior: Candidate, new: Candidate, one_author: bool) -> Finding | str | None:
    if not (detector.can_read(prior.text) and detector.can_read(new.text)):
        return "the classifier cannot read some of the cells, so they may disagree unnoticed"
    return detector.contradiction(prior.note(), new.note("" if one_author else "another"), however_far=True)
