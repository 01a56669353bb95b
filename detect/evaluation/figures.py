"""From the checked writes of an evaluation to its figures."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from sayso.detect.evaluation.runs import LOOKALIKES, CheckedWrite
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

    def flags(self, write: CheckedWrite, kind: str | None = None) -> bool:
        found = write.findings(Stance.CONTRADICTS)
        return any(each.confidence >= self.contradiction and kind in (None, each.kind) for each in found)

    def rewards(self, write: CheckedWrite) -> bool:
        return any(each.confidence >= self.entailment for each in write.findings(Stance.ENTAILS))


Figures = dict[str, Rate]
Summary = Callable[[Sequence[CheckedWrite], Thresholds], Figures]


@dataclass(frozen=True)
class Misjudgement:
    error: str
    source: str
    kind: str
    prior: str | None
    new: str
    confidence: float | None


def pair_figures(writes: Sequence[CheckedWrite], at: Thresholds) -> Figures:
    return {
        "precision": Rate.among(each.role == "contradiction" for each in writes if at.flags(each)),
        "recall": Rate.among(at.flags(each) for each in writes if each.role == "contradiction"),
        "confirmations": Rate.among(at.rewards(each) for each in writes if each.role == "entailment"),
        "false_confirmations": Rate.among(at.rewards(each) for each in writes if each.role != "entailment"),
        "told_apart": Rate.among(
            at.flags(each, each.kind) for each in writes if at.flags(each) and each.kind in ("clash", "update")
        ),
    }


def store_figures(writes: Sequence[CheckedWrite], at: Thresholds) -> Figures:
    roles = {"real_flagged": "real", "lookalikes_flagged": LOOKALIKES}
    roles |= {"planted_caught": "planted", "traps_flagged": "trap"}
    figures = {name: Rate.among(at.flags(each) for each in writes if each.role == roles[name]) for name in roles}
    figures["real_as_clash"] = Rate.among(at.flags(each, "clash") for each in writes if each.role == "real")
    # A real note may truly repeat another, so this is an upper bound on false confirmations.
    return figures | {"rewarded": Rate.among(at.rewards(each) for each in writes if each.role != "trap")}


def grouped(writes: Iterable[CheckedWrite], key: Callable[[CheckedWrite], str]) -> dict[str, list[CheckedWrite]]:
    groups = defaultdict(list)
    for write in writes:
        groups[key(write)].append(write)
    return dict(sorted(groups.items()))


def mistakes(writes: Iterable[CheckedWrite], at: Thresholds) -> list[Misjudgement]:
    found = []
    for each in writes:
        conflict = each.role in ("contradiction", "planted")
        errors = []
        if at.flags(each) != conflict:
            errors.append(("missed" if conflict else "false alarm", Stance.CONTRADICTS))
        if at.rewards(each) and (conflict or each.role == "neutral"):
            errors.append(("false confirmation", Stance.ENTAILS))
        for error, stance in errors:
            best = max(each.findings(stance), key=lambda finding: finding.confidence, default=None)
            prior, confidence = (best.neighbour.note.text, best.confidence) if best else (each.target, None)
            found.append(Misjudgement(error, each.source, each.kind, prior, each.text, confidence))
    return found
