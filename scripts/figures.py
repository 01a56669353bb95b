"""Run the simulations behind the figures in docs/simulation.md, and print each beside its target.

Usage: figures.py [NAME...], with names from FIGURES below. The exit status is 1 if a target is missed.
"""

import resource
import sys
import time
from statistics import mean

from sayso.node.sim import scenario
from sayso.node.sim.result import RunResult
from sayso.node.sim.run import play

missed = []


def run(name: str, seed: int = 1, changes: dict[str, object] | None = None) -> RunResult:
    outcome = play(name, scenario.load(name, changes or {}), seed)
    if outcome.violations:
        show(f"{name}, seed {seed}", "; ".join(outcome.violations), False)
    return outcome


def show(what: str, value: object, met: bool = True) -> None:
    print(f"{'' if met else 'MISSED: '}{what}: {value}", flush=True)
    missed.extend([] if met else [what])


def at_most(what: str, value: float, limit: float) -> None:
    show(what, f"{value:g} (at most {limit:g})", value <= limit)


def scores(outcomes: list[RunResult], role: str, field: str = "score") -> list[float]:
    return [getattr(author, field) for outcome in outcomes for author in outcome.authors if author.role == role]


def thousand() -> None:
    started = time.process_time()
    outcome = run("thousand")
    at_most("thousand: CPU seconds", round(time.process_time() - started), 120)
    at_most("thousand: peak MB", resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024, 4096)
    show("thousand: median, s", outcome.spread["cell"].p50)
    at_most("thousand: p99, s", outcome.spread["cell"].p99, 2)
    at_most("thousand: links", outcome.most_links, 12)
    at_most("thousand: extra copies", outcome.extra_copies_per_delivery, 2)


def busy() -> None:
    outcomes = [run("busy", seed) for seed in range(1, 6)]
    at_most("busy: frames a write", max(outcome.frames_per_write for outcome in outcomes), 20)
    at_most("busy: median, s", max(outcome.spread["cell"].p50 for outcome in outcomes), 0.4)
    at_most("busy: maximum, s", max(outcome.spread["cell"].max for outcome in outcomes), 0.6)


def _with_and_without_the_bonus(name: str, seeds: range) -> None:
    reach = {}
    for bonus in (1.5, 1.0):
        spreads = [run(name, seed, {"gossip.contradiction_bonus": bonus}).spread for seed in seeds]
        for kind in ("contradiction", "cell"):
            reach[bonus, kind] = mean(spread[kind].to_99_percent for spread in spreads)
            each = [spread[kind].to_99_percent for spread in spreads]
            show(f"{name}, bonus {bonus}: a {kind} reaches 99% in, s", f"{reach[bonus, kind]:.3f}, by seed {each}")
    at_most(
        f"{name}: with the bonus over without",
        round(reach[1.5, "contradiction"] / reach[1.0, "contradiction"], 3),
        0.95,
    )


def bonus() -> None:
    _with_and_without_the_bonus("bonus", range(1, 3))


def congested() -> None:
    _with_and_without_the_bonus("congested", range(1, 3))


def resilience() -> None:
    for name in ("half-down", "lossy", "silent-relays"):
        outcome = run(name)
        cell = outcome.spread["cell"]
        show(name, f"median {cell.p50} s, p99 {cell.p99} s, settled in {outcome.settled_in_s} s", outcome.converged)


def backlog() -> None:
    for seed in range(1, 4):
        alone, together = (run("backlog", seed, {"nodes": nodes}) for nodes in (1, 32))
        speed, pairs = alone.settled_in_s / together.settled_in_s, together.pairs_judged / alone.pairs_judged
        show(f"backlog, seed {seed}", f"{speed:.1f} times as fast, judging {pairs:.2f} times the pairs", speed >= 12)


def liars() -> None:
    roles = {"liars": "liar", "colluders": "colluder", "false-updates": "false_updater"}
    for name, sparse in (*((name, False) for name in roles), ("liars", True), ("colluders", True)):
        outcomes = [run(name, seed, {"workload.stated_once": 0.95 * sparse}) for seed in range(1, 4)]
        honest, lying = scores(outcomes, "honest"), scores(outcomes, roles[name])
        figures = (
            f"honest {mean(honest):.2f} (least {min(honest):.2f}), lying {mean(lying):.2f} (most {max(lying):.2f})"
        )
        show(f"{name}{', sparse' * sparse}", figures, sparse or max(lying) < 0.4 <= min(honest))


def bad_members() -> None:
    reported = run("false-reporter")
    lowest, last = min(scores([reported], "honest", "lowest")), min(scores([reported], "honest"))
    show(
        "false-reporter",
        f"honest trust {lowest} at the lowest, {last} at the end; {reported.disputes} disputes",
        lowest >= 0.4,
    )
    flooded = run("flood")
    show("flood", {kind: f"median {each.p50} s, most {each.max} s" for kind, each in flooded.spread.items()})


FIGURES = {each.__name__: each for each in (thousand, busy, bonus, congested, resilience, backlog, liars, bad_members)}

if __name__ == "__main__":
    for chosen in sys.argv[1:] or FIGURES:
        FIGURES[chosen]()
    sys.exit(bool(missed))
