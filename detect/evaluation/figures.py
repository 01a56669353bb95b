"""From the outcomes of an evaluation to its figures."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from sayso.detect.evaluation.runs import LOOKALIKES, Outcome
from sayso.detect.protocols import Stance


@dataclass(frozen=True)
class Rate:
    count: int
    of: int
    share: float | None

    @classmethod
    def among(cls, results: Iterable[bool]) -> "Rate":
        listed = list(results)
        return cls(sum(listed), len(listed), sum(listed) / len(listed) if listed else None)


@dataclass(frozen=True)
class Thresholds:
    contradiction: float
    entailment: float

    def flags(self, outcome: Outcome) -> bool:
        return outcome.reaches(Stance.CONTRADICTS, self.contradiction)

    def flags_as(self, outcome: Outcome, kind: str) -> bool:
        found = (each for each in outcome.check.findings if each.stance is Stance.CONTRADICTS and each.kind == kind)
        return any(each.confidence >= self.contradiction for each in found)

    def rewards(self, outcome: Outcome) -> bool:
        return outcome.reaches(Stance.ENTAILS, self.entailment)


Figures = dict[str, Rate]
Summary = Callable[[Sequence[Outcome], Thresholds], Figures]


@dataclass(frozen=True)
class Mistake:
    error: str
    source: str
    kind: str
    prior: str | None
    new: str
    confidence: float | None


def pair_figures(outcomes: Sequence[Outcome], at: Thresholds) -> Figures:
    return {
        "precision": Rate.among(each.role == "contradiction" for each in outcomes if at.flags(each)),
        "recall": Rate.among(at.flags(each) for each in outcomes if each.role == "contradiction"),
        "confirmations": Rate.among(at.rewards(each) for each in outcomes if each.role == "entailment"),
        "false_confirmations": Rate.among(at.rewards(each) for each in outcomes if each.role != "entailment"),
        "told_apart": Rate.among(
            at.flags_as(each, each.kind) for each in outcomes if at.flags(each) and each.kind in ("clash", "update")
        ),
    }


def store_figures(outcomes: Sequence[Outcome], at: Thresholds) -> Figures:
    roles = {"real_flagged": "real", "lookalikes_flagged": LOOKALIKES}
    roles |= {"planted_caught": "planted", "traps_flagged": "trap"}
    figures = {name: Rate.among(at.flags(each) for each in outcomes if each.role == roles[name]) for name in roles}
    figures["real_as_clash"] = Rate.among(at.flags_as(each, "clash") for each in outcomes if each.role == "real")
    # A real note may truly repeat another, so this is an upper bound on false confirmations.
    return figures | {"rewarded": Rate.among(at.rewards(each) for each in outcomes if each.role != "trap")}


def grouped(outcomes: Iterable[Outcome], key: Callable[[Outcome], str]) -> dict[str, list[Outcome]]:
    groups = defaultdict(list)
    for outcome in outcomes:
        groups[key(outcome)].append(outcome)
    return dict(sorted(groups.items()))


def mistakes(outcomes: Iterable[Outcome], at: Thresholds) -> list[Mistake]:
    found = []
    for each in outcomes:
        conflict = each.role in ("contradiction", "planted")
        errors = []
        if at.flags(each) != conflict:
            errors.append(("missed" if conflict else "false alarm", each.best(Stance.CONTRADICTS)))
        if at.rewards(each) and (conflict or each.role == "neutral"):
            errors.append(("false confirmation", each.best(Stance.ENTAILS)))
        for error, best in errors:
            prior, confidence = (best.neighbour.note.text, best.confidence) if best else (each.target, None)
            found.append(Mistake(error, each.source, each.kind, prior, each.text, confidence))
    return found
