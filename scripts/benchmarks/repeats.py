"""Measuring systems several times over, and showing a figure as its median and range.

A machine's speed drifts, so the systems take turns, and a ratio is taken within each round.
"""

import statistics
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence

from benchmarks import tables
from benchmarks.tables import NOT_RUN, dig, number

RUNS = 5

Figures = Sequence[float | None]  # One for each round, and None where it was not measured.


def interleave(measures: Mapping[str, Callable[[int], dict]], rounds: int = RUNS) -> dict[str, list[dict]]:
    """Each system's results. A measure is given the number of the round, and each round starts with another system."""
    titles = list(measures)
    results: dict[str, list[dict]] = {title: [] for title in titles}
    for at in range(rounds):
        first = at % len(titles)
        for title in titles[first:] + titles[:first]:
            results[title].append(measures[title](at))
    return results


def figures(runs: Sequence[dict], *path: object) -> Figures:
    return [dig(run, *map(str, path)) for run in runs]


def median(values: Figures) -> float | None:
    known = [each for each in values if each is not None]
    return statistics.median(known) if known else None


def spread(values: Figures, unit: str = "") -> str:
    """The median, and the range unless it would say nothing."""
    known = [each for each in values if each is not None]
    if not known:
        return NOT_RUN
    least, most = number(min(known)), number(max(known))
    return number(median(known)) + unit + (f" ({least}\N{EN DASH}{most})" if least != most else "")


def ratio(above: Figures, below: Figures) -> str:
    each = [None if one is None or not other else one / other for one, other in zip(above, below, strict=False)]
    return spread(each, "\N{MULTIPLICATION SIGN}")


def versions(systems: Mapping[str, Sequence[dict]]) -> str:
    """A system that failed in only some rounds is named both as run and as not run."""
    return tables.versions({title: dict(ChainMap(*runs)) for title, runs in systems.items()})
