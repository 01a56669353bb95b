"""The answer gate, put to the candidates of one question in one snapshot."""

from sayso.node.memory.inquiry.candidates import Candidate
from sayso.node.memory.reading import Reader
from sayso.store.diff import CellHeader
from sayso.trust import gate, rulings
from sayso.trust.gate import Demands, Reason


class Screening:
    def __init__(self, reader: Reader, demands: Demands) -> None:
        self.objections: dict[Candidate, tuple[CellHeader, str]] = {}  # To those that cannot answer.
        self._reader = reader
        self._demands = demands
        self._passed: dict[Candidate, list[CellHeader]] = {}
        self._may_answer: set[Candidate] = set()

    def cells(self, candidate: Candidate) -> list[CellHeader]:
        """Those that may take a side."""
        reader = self._reader
        if candidate not in self._passed:
            heard = [(cell, self._objection(cell)) for cell in candidate.cells]
            clear = sorted((cell for cell, objection in heard if not objection), key=reader.is_current, reverse=True)
            self._passed[candidate] = clear + [cell for cell, objection in heard if objection in gate.MAY_STILL_OPPOSE]
            told = [(cell, objection) for cell, objection in heard if objection and reader.access.may_find(cell)]
            if clear:
                self._may_answer.add(candidate)
            elif told:
                self.objections[candidate] = max(reversed(told), key=lambda each: reader.is_offered(each[0]))
        return self._passed[candidate]

    def may_answer(self, candidate: Candidate) -> bool:
        return bool(self.cells(candidate)) and candidate in self._may_answer

    def first(self, candidate: Candidate) -> CellHeader:
        """The one to show."""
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
