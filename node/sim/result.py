"""What a run came to. All times are virtual."""

import math
from collections.abc import Sequence

from msgspec import Struct

from sayso.node.sim.watch import Journey

MOST_AUTHORS = 40  # Whose trust is sampled and plotted.


class Spread(Struct, frozen=True):
    """How long diffs of one kind took to reach other nodes, in seconds."""

    diffs: int
    p50: float
    p99: float
    max: float
    to_99_percent: float  # The mean, over the diffs, of the time until 99% of the nodes that it reached had it.
    curve: list[float]  # The time by which 0%, 1% … 100% of the deliveries had been made.


class Author(Struct, frozen=True):
    author: str
    role: str
    score: float
    lowest: float  # At any sample.


class Sample(Struct, frozen=True):
    at_s: float
    coverage: float  # The share of the acknowledged diffs that a running node holds, on average.
    frames: int  # This and the next are totals so far.
    kilobytes: int
    trust: dict[str, float]


class Incident(Struct, frozen=True):
    at_s: float
    until_s: float | None
    what: str


class RunResult(Struct, frozen=True):
    scenario: str
    nodes: int
    seed: int
    converged: bool
    lost: int
    trace_hash: str
    violations: list[str]
    warnings: list[str]  # What the scenario asked for that did not happen.
    writes: int  # Acknowledged.
    diffs: int
    pairs_judged: int  # By all the nodes together.
    disputes: int
    writing_s: float
    settled_in_s: float  # From the last write.
    spread: dict[str, Spread]  # By kind of diff, for those that well-behaved nodes signed.
    frames_per_write: float
    extra_copies_per_delivery: float
    most_links: int
    longest_queue: int
    dropped: dict[str, int]
    authors: list[Author]
    events: list[Incident]
    samples: list[Sample]


def spread_of(journeys: Sequence[Journey]) -> Spread | None:
    each = [sorted(journey.arrivals_s.values()) for journey in journeys if journey.arrivals_s]
    if not each:
        return None
    every = sorted(time_s for times in each for time_s in times)
    reach = sum(_at(times, 99) for times in each) / len(each)
    curve = [_at(every, percent) for percent in range(101)]
    return Spread(len(each), curve[50], curve[99], curve[100], round(reach, 4), curve)


def _at(ordered: Sequence[float], percent: int) -> float:
    return round(ordered[max(0, math.ceil(len(ordered) * percent / 100) - 1)], 4)
