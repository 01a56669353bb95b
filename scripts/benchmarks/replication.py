"""Eight processes on loopback, beside Serf and py-libp2p's gossipsub: one write, a burst, and catching up."""

import math
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from benchmarks import bars, catching_up, corpus, peers, spreading, tables
from benchmarks.tables import dig, number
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
    if system == "sayso":  # The cost varies between runs, so the median is shown, or else a run that lost a message.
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
        "One write to all nodes, median ms (less is better)": {
            title: dig(result["systems"], title, "single", "p50_ms") for title in (OURS, *PEERS)
        },
        "Per cent of the burst delivered": {
            title: burst and 100 * burst["delivered"] / burst["wanted"] for title, burst in bursts.items()
        },
        "CPU a delivery, in verifications (less is better)": {
            title: burst and _cost(burst) for title, burst in bursts.items()
        },
    }
    return "Latency, delivery and CPU cost in sayso, Serf and py-libp2p", bars.panels(figures)


def failures(result: dict) -> Iterator[str]:
    """Any write that sayso lost."""
    for title in (OURS, OURS_SINGLY):
        if (burst := result["systems"][title].get("burst")) and not _is_whole(burst):
            yield "{0}: of {wanted:,} deliveries, {delivered:,} were made and {durable:,} kept".format(title, **burst)
    if dig(result["systems"], OURS, "single", "complete") not in (None, result["plan"]["singles"]):
        yield "a single write did not reach every node"
    if (resumed := result["catch_up"].get("resumed")) and resumed["kept"] < resumed["shown"]:
        yield f"a killed node kept {resumed['kept']:,} of the {resumed['shown']:,} diffs that it had shown"


def _singles(result: dict) -> str:
    rows = [
        [title, *(number(dig(result["systems"], title, "single", key)) for key in ("p50_ms", "p95_ms", "complete"))]
        for title in (OURS, *PEERS)
    ]
    return tables.table(["One write", "Median, ms", "p95, ms", f"Arrived, of {result['plan']['singles']}"], rows)


def _bursts(result: dict) -> str:
    rows = []
    for title, system in result["systems"].items():
        if burst := system.get("burst"):
            name = ("sayso, `add_many`" if title == OURS else title) + (", stopped early" if burst["cut_short"] else "")
            rows.append([name, *map(number, (burst["delivered"], burst["seconds"], _cost(burst)))])
        else:
            rows.append([title, tables.NOT_RUN, "", ""])
    wanted = result["plan"]["burst"] * (spreading.NODES - 1)
    return tables.table(["A burst", f"Delivered, of {wanted:,}", "Seconds", "CPU a delivery, in verifications"], rows)


def _is_whole(burst: dict) -> bool:
    return bool(burst["delivered"] == burst.get("durable") == burst["wanted"])


def _cost(burst: dict) -> float:
    return burst["cpu_s"] / burst["delivered"] / burst["verification_s"] if burst["delivered"] else math.inf


def _catching_up(run: dict) -> str:
    if "not_run" in run:
        return ""
    return (
        f"An empty node catches up on {run['diffs']:,} diffs at {number(run['diffs'] / run['seconds'])} a second, "
        f"where one core verifies {number(1 / run['verification_s'])}. "
        f"Killed halfway, it lacked {run['resumed']['lacked']:,} and fetched {run['resumed']['fetched']:,}."
    )
