"""trust/gate.py, applied to the candidates of one question in one snapshot."""

from sayso.node.memory.inquiry.candidates import Candidate
from sayso.node.memory.reading import Reader
from sayso.store.diff import CellHeader
from sayso.trust import gate, rulings
from sayso.trust.gate import Demands, Reason


class AnswerGate:
    def __init__(self, reader: Reader, demands: Demands) -> None:
        self.objections: dict[Candidate, tuple[CellHeader, str]] = {}  # Why a candidate cannot answer.
        self._reader = reader
        self._demands = demands
        self._passed: dict[Candidate, list[CellHeader]] = {}
        self._may_answer: set[Candidate] = set()

    def cells(self, candidate: Candidate) -> list[CellHeader]:
        """The cells that may answer, and then those that may only oppose an answer."""
        reader = self._reader
        if candidate not in self._passed:
            judged = [(cell, self._objection(cell)) for cell in candidate.cells]
            clear = sorted((cell for cell, objection in judged if not objection), key=reader.is_current, reverse=True)
            self._passed[candidate] = clear + [cell for cell, objection in judged if objection in gate.MAY_STILL_OPPOSE]
            visible = [(cell, objection) for cell, objection in judged if objection and reader.access.may_find(cell)]
            if clear:
                self._may_answer.add(candidate)
            elif visible:
                self.objections[candidate] = max(reversed(visible), key=lambda each: reader.is_offered(each[0]))
        return self._passed[candidate]

    def may_answer(self, candidate: Candidate) -> bool:
        return bool(self.cells(candidate)) and candidate in self._may_answer

    def first(self, candidate: Candidate) -> CellHeader:
        """The cell that is shown for the candidate."""
        return self.cells(candidate)[0]

    def latest(self, candidate: Candidate) -> CellHeader:
        return max(self.cells(candidate), key=rulings.in_time)

    def gives_way(self, side: Candidate, other: Candidate) -> bool:
        return gate.gives_way(self._reader.txn, self._reader.rules, self.cells(side), self.cells(other))

    def _objection(self, cell: CellHeader) -> str | None:
        reader = self._reader
        if reader.is_replaced(cell):
            return Reason.OUTDATED
        return gate.objection(reader.moment, self._demands, cell)
