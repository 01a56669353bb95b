"""Markdown tables, and targets that are judged from the numbers."""

import math
import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

NOT_RUN = "not run"
TIMES = "\N{MULTIPLICATION SIGN}"

_HOLDS = {"at least": operator.ge, "at most": operator.le, "above": operator.gt}


@dataclass(frozen=True)
class Target:
    relation: Literal["at least", "at most", "above"]
    bound: float
    unit: str = TIMES

    def cells(self, value: float | None) -> list[str]:
        """The value, the target and the verdict. A value that was not measured meets nothing."""
        wanted = f"{self.relation} {self.bound:.3g}{self.unit}"
        if value is None:
            return ["", wanted, "not judged"]
        return [number(value) + self.unit, wanted, verdict(_HOLDS[self.relation](value, self.bound))]


def verdict(met: bool) -> str:
    return "met" if met else "**missed**"


def lead(ours: float | None, theirs: Iterable[float | None], *, lower_is_better: bool = False) -> float | None:
    """How many times better than the best peer. None if any is missing, since that one might have been the best."""
    theirs = list(theirs)
    if ours is None or not theirs or None in theirs:
        return None
    return min(theirs) / ours if lower_is_better else ours / max(theirs)


def number(value: float | None) -> str:
    """Whole from 100 up, and three significant digits below."""
    if value is None:
        return NOT_RUN
    if math.isinf(value):
        return "never"
    if isinstance(value, int) or not value or abs(value) >= 100:
        return f"{value:,.0f}"
    return f"{value:.{2 - math.floor(math.log10(abs(value)))}f}"


def table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    first, *rest = (f"| {' | '.join(row)} |" for row in (heading, *rows))
    return "\n".join([first, "|---" * len(heading) + "|", *rest])


def dig(result: object, *path: str) -> float | None:
    """A figure in a result, or None if that part was not run."""
    for key in path:
        result = result.get(key) if isinstance(result, dict) else None
    return result


def versions(systems: dict[str, dict]) -> str:
    """What ran, and why the rest did not."""
    ran = dict.fromkeys(each["version"] for each in systems.values() if "version" in each)
    absent: dict[str, list[str]] = {}
    for name, each in systems.items():
        if "not_run" in each:
            absent.setdefault(each["not_run"], []).append(name)
    reasons = [f"Not run: {'; '.join(names)} ({why})." for why, names in absent.items()]
    return " ".join([f"Versions: {', '.join(ran) or 'none'}.", *reasons])
