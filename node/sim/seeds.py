"""Many seeds of one scenario, on all cores."""

import os
import signal
from collections.abc import Callable, Generator, Sequence
from functools import partial
from multiprocessing import get_context
from typing import TypeVar

from msgspec import Struct

from sayso.node.sim.run import play
from sayso.node.sim.scenario import Scenario
from sayso.store.errors import SaysoError

T = TypeVar("T")
R = TypeVar("R")


class Verdict(Struct, frozen=True):
    seed: int
    converged: bool
    lost: int
    trace_hash: str
    violations: list[str]


def play_each(name: str, scenario: Scenario, seeds: range, jobs: int | None) -> Generator[Verdict, None, None]:
    """In the order of the seeds."""
    return on_all_cores(partial(verdict_of, name, scenario), seeds, jobs)


def on_all_cores(work: Callable[[T], R], items: Sequence[T], jobs: int | None) -> Generator[R, None, None]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    processes = min(jobs or cores, len(items))
    # Ctrl-C is for the parent, which then ends the pool.
    with get_context("spawn").Pool(processes, signal.signal, (signal.SIGINT, signal.SIG_IGN)) as pool:
        yield from pool.imap(work, items)


def verdict_of(
    name: str, scenario: Scenario, seed: int, progress: Callable[[str, float], None] | None = None
) -> Verdict:
    try:
        outcome = play(name, scenario, seed, progress)
    except SaysoError:
        raise
    except Exception as error:  # A node that crashes is a violation, and its replay shows the traceback.
        return Verdict(seed, False, 0, "", [f"a node crashed: {error!r}"])
    return Verdict(seed, outcome.converged, outcome.lost, outcome.trace_hash, outcome.violations)
