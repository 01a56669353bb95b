"""Eight processes on loopback, beside Serf and py-libp2p's gossipsub: one write, a burst, and catching up."""

import math
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from benchmarks import bars, catching_up, corpus, peers, spreading, tables
from benchmarks.tables import Target, dig, lead, number, verdict
from benchmarks.workers import attempt, scratch

OURS, OURS_SINGLY = "sayso", "sayso, concurrent adds"
CLUSTERS = {
    OURS: ("sayso", {}),
    OURS_SINGLY: ("sayso", {"singly": True}),
    "Serf": ("serf", {"profile": "lan"}),
    "Serf, local profile": ("serf", {"profile": "local"}),
    "py-libp2p": ("libp2p", {"tuned": False}),
    "py-libp2p, tuned": ("libp2p", {"tuned": True}),
}
PEERS = [title for title, (system, _) in CLUSTERS.items() if system != "sayso"]
MESSAGE_BYTES = 200
SERF_PATIENCE = 3.5  # Times the usual wait, to outlast the 30 s between the exchanges that repair its misses.
RESUME_SLACK = 1.01  # A few diffs are sent twice even to a node that has lost none: the members' admissions.

FULL = {"singles": 48, "burst": 2000, "bursts": 5, "quiet_s": 10, "longest_s": 180, "catch_up": 100_000}
QUICK = {"singles": 16, "burst": 400, "bursts": 1, "quiet_s": 3, "longest_s": 30, "catch_up": 10_000}


def measure(work: Path, *, quick: bool, only: str | None = None) -> dict:
    if sys.platform != "linux":
        sys.exit("the replication section reads the processes' CPU time from /proc, so it needs Linux")
    plan, notes = QUICK if quick else FULL, corpus.sentences(work)[: corpus.NOTES]
    systems = {
        title: attempt(title, system, only, partial(_spread, work, system, options, plan, notes))
        for title, (system, options) in CLUSTERS.items()
    }
    caught_up = attempt("sayso, catching up", "sayso", only, partial(_catch_up, work, notes[: plan["catch_up"]]))
    return {"plan": plan, "systems": systems, "catch_up": caught_up}


def _spread(work: Path, system: str, options: dict, plan: dict, notes: Sequence[str]) -> dict:
    if options.get("singly"):  # Only its burst differs.
        plan = plan | {"singles": 0}
    if system == "serf":
        options, plan = options | peers.serf(work), plan | {"quiet_s": SERF_PATIENCE * plan["quiet_s"]}
    # Real words, because sayso indexes them.
    texts = (f"{at} {' '.join(notes[10 * at : 10 * at + 10])}" for at in range(plan["singles"] + plan["burst"]))
    messages = [text.encode()[:MESSAGE_BYTES].decode(errors="ignore").strip() for text in texts]

    def run(singles: int) -> dict:
        with scratch(work) as folder:
            some = messages[plan["singles"] - singles :]
            return spreading.run(peers.python(work, system), system, folder, options, plan | {"singles": singles}, some)

    result = run(plan["singles"])
    if system == "sayso":  # Its cost is near enough to the target for one run to fall on either side.
        bursts = sorted([result["burst"], *(run(0)["burst"] for _ in range(plan["bursts"] - 1))], key=_cost)
        shown = next((each for each in bursts if not _is_whole(each)), bursts[len(bursts) // 2])
        result["burst"] = shown | {"costs": list(map(_cost, bursts))}
    return result


def _catch_up(work: Path, notes: Sequence[str]) -> dict:
    with scratch(work) as folder:
        # Numbered, since notes that differ only in case would be one cell.
        return catching_up.run(folder, [f"{at} {note}" for at, note in enumerate(notes)])


def render(result: dict) -> str:
    parts = [_singles(result), _bursts(result), _catching_up(result["catch_up"]), tables.versions(result["systems"])]
    return "\n\n".join(filter(None, parts))


def plot(result: dict) -> tuple[str, str]:
    bursts = {title: system.get("burst") for title, system in result["systems"].items()}
    figures = {
        "One write to all nodes, p50 in ms (less is better)": {
            title: dig(result["systems"], title, "single", "p50_ms") for title in (OURS, *PEERS)
        },
        "Per cent of the burst delivered": {
            title: burst and 100 * burst["delivered"] / burst["wanted"] for title, burst in bursts.items()
        },
        "CPU for a delivery, in verifications (less is better)": {
            title: burst and _cost(burst) for title, burst in bursts.items()
        },
    }
    return "Latency, delivery and CPU cost in sayso, Serf and py-libp2p", bars.panels(figures)


def _singles(result: dict) -> str:
    ours, rows = dig(result["systems"], OURS, "single", "p50_ms"), []
    for title in (OURS, *PEERS):
        p50, p95, complete = (dig(result["systems"], title, "single", key) for key in ("p50_ms", "p95_ms", "complete"))
        reached = "" if complete is None else f"{complete} of {result['plan']['singles']}"
        judged = Target("above", 1).cells(lead(ours, [p50], lower_is_better=True)) if title in PEERS else [""] * 3
        rows.append([title, number(p50), number(p95), reached, *judged])
    heading = ["One write to all nodes", "p50, ms", "p95, ms", "Reached all", "sayso's lead", "Target", ""]
    return tables.table(heading, rows)


def _bursts(result: dict) -> str:
    rows = []
    for title, system in result["systems"].items():
        if not (burst := system.get("burst")):
            rows.append([title, tables.NOT_RUN, *[""] * 6])
            continue
        durable, cost = burst.get("durable"), _cost(burst)
        judged, costs = ["", ""], burst.get("costs", [])
        spread = f" ({number(costs[0])} to {number(costs[-1])})" if len(costs) > 1 else ""
        if title not in PEERS:
            judged = ["all, all, at most 4", verdict(_is_whole(burst) and cost <= 4)]
        rows.append(
            [
                "sayso, `add_many`" if title == OURS else title,
                f"{burst['delivered']:,} of {burst['wanted']:,}" + (", when stopped" if burst["cut_short"] else ""),
                "keeps none" if durable is None else f"{durable:,}",
                number(burst["seconds"]),
                number(burst["cpu_s"]),
                f"{number(cost)}{spread} of {1e6 * burst['verification_s']:.0f} µs",
                *judged,
            ]
        )
    heading = ["Delivered", "On disk after `kill -9`", "Seconds", "CPU seconds", "CPU a delivery, in verifications"]
    return tables.table([f"A burst of {result['plan']['burst']:,}", *heading, "Target", ""], rows)


def _is_whole(burst: dict) -> bool:
    return bool(burst["delivered"] == burst.get("durable") == burst["wanted"])


def _cost(burst: dict) -> float:
    return burst["cpu_s"] / burst["delivered"] / burst["verification_s"] if burst["delivered"] else math.inf


def _catching_up(run: dict) -> str:
    if "not_run" in run:
        return ""
    rate, resumed = run["diffs"] / run["seconds"], run["resumed"]
    share, wanted, met = Target("at least", 1 / 3).cells(rate * run["verification_s"])
    speed = f"{number(run['seconds'])} s: {number(rate)} a second, {share} the {number(1 / run['verification_s'])}"
    only_the_rest = resumed["kept"] >= resumed["shown"] and resumed["fetched"] <= RESUME_SLACK * resumed["lacked"]
    rows = [
        ["Undisturbed", f"{speed} that one core verifies", wanted, met],
        [
            "Killed halfway, and restarted",
            "kept {kept:,}, lacked {lacked:,}, fetched {fetched:,}".format(**resumed),
            "fetches only the rest, to within 1%",
            verdict(only_the_rest) if resumed["lacked"] else "not judged",
        ],
        [
            "Progress in `status`",
            f"{run['steps_shown']} different values of `behind` seen on the way",
            "more than one",
            verdict(run["steps_shown"] > 1),
        ],
    ]
    return tables.table([f"Catching up on {run['diffs']:,} diffs", "sayso", "Target", ""], rows)
