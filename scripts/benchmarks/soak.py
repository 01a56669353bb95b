"""Three nodes and two hundred clients for a quarter of an hour: errors, and what each process holds on to."""

import os
import re
import time
from collections import Counter
from itertools import cycle
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks import corpus, machine, served
from benchmarks.soak_clients import Agent, Shared
from benchmarks.tables import number, table, verdict
from breaking.cluster import Cluster
from breaking.nodes import NO_MODELS, Node, Violation

CLIENTS = 200
PAUSE_S = 8.0
SAMPLES = 60
CUT_EVERY, CUT_FOR = 15, 4  # In samples.
REST_S = 30.0  # Idle connections and threads end by themselves well within this.
NOISE = 0.05  # Of a process's memory: the allocator's own drift.
ACTS = ("writes", "searches", "asks", "lists", "confirmations", "retractions", "forgets", "rulings", "streams")

Sample = dict[str, float]


def measure(work: Path, *, quick: bool) -> dict[str, Any]:
    seconds, detecting = 30 if quick else 900, len(os.sched_getaffinity(0)) >= 2
    shared = Shared(cycle(corpus.sentences(work)), PAUSE_S, detecting)
    with served.cluster(work) as cluster:
        nodes = [served.add(cluster, *(() if detecting and not place else NO_MODELS)) for place in range(3)]
        cluster.link_up()
        before = [_without_callers(cluster, node) for node in nodes]
        agents = [Agent(each, nodes[each % len(nodes)], shared) for each in range(CLIENTS)]
        own_cpu_s = time.process_time()
        try:
            for agent in agents:
                agent.start()
            series, cuts = _watch(cluster, seconds)
        finally:
            shared.stop.set()
        cpu_s = time.process_time() - own_cpu_s
        cpu_s += sum(last["cpu_s"] - first["cpu_s"] for first, last in zip(before, series[-1], strict=True))
        for agent in agents:
            agent.join()
        cluster.link_up()
        after = [_at_rest(node, first) for node, first in zip(nodes, before, strict=True)]
        errors = [error for agent in agents for error in agent.errors]
        diverged = None
        try:
            cluster.verify()
        except Violation as violation:
            diverged = str(violation)
    return {
        "seconds": seconds,
        "cores": cpu_s / seconds,
        "cuts": cuts,
        "done": dict(sum((agent.done for agent in agents), Counter[str]())),
        "errors": len(errors),
        "first_errors": errors[:5],
        "diverged": diverged,
        "nodes": {
            node.name + (", with models" if detecting and not place else ""): {
                "before": before[place],
                "series": [samples[place] for samples in series],
                "after": after[place],
            }
            for place, node in enumerate(nodes)
        },
    }


def render(result: dict[str, Any]) -> str:
    done, diverged = result["done"], result["diverged"]
    rows = [
        ["Failed calls", f"{result['errors']:,} of {sum(done.values()) + result['errors']:,}", "none"],
        ["Kinds of call never made", ", ".join(act for act in ACTS if act not in done) or "none", "none"],
        ["One state on every node, with every write", diverged or "yes", "yes"],
    ]
    met = [not result["errors"], all(act in done for act in ACTS), not diverged]
    for name, node in result["nodes"].items():
        _, early, _, late = _quarters(node["series"])
        grown, data = (late[figure] - early[figure] for figure in ("memory_mb", "data_mb"))
        allowed = data + NOISE * early["memory_mb"]
        first, last = (node[when]["descriptors"] for when in ("before", "after"))
        rows.append([f"{name}: memory growth, MB", f"{grown:.1f}", f"at most {allowed:.1f}"])
        rows.append([f"{name}: descriptors at rest, after", str(last), f"at most {first}, as before"])
        met += [grown <= allowed, last <= first]
    judged = table(["", "Result", "Target", ""], ([*row, verdict(each)] for row, each in zip(rows, met, strict=True)))
    mix = ", ".join(f"{count:,} {act}" for act, count in Counter(done).most_common())
    return "\n\n".join(
        [
            judged,
            _over_time(result["nodes"]),
            f"{CLIENTS} clients for {result['seconds']:,} s, using {result['cores']:.2f} cores with the nodes: {mix}. "
            f"One node was cut off {result['cuts']} times.",
            *(f"Failed: `{error}`" for error in result["first_errors"]),
        ]
    )


def _over_time(nodes: dict[str, Any]) -> str:
    figures = {
        "data_mb": "Database, MB",
        "memory_mb": "RssAnon, MB",
        "descriptors": "Descriptors",
        "threads": "Threads",
    }
    rows = [
        [
            name if figure == "data_mb" else "",
            title,
            *(number(sample[figure]) for sample in (node["before"], *_quarters(node["series"]), node["after"])),
        ]
        for name, node in nodes.items()
        for figure, title in figures.items()
    ]
    return table(["Node", "", "Before", "1st quarter", "2nd", "3rd", "4th", "At rest"], rows)


def _quarters(series: list[Sample]) -> list[Sample]:
    size = len(series) // 4
    parts = (series[at * size : (at + 1) * size] for at in range(4))
    return [{figure: median(sample[figure] for sample in part) for figure in part[0]} for part in parts]


def _watch(cluster: Cluster, seconds: float) -> tuple[list[list[Sample]], int]:
    """Samples every node, and cuts the last one off once in each quarter."""
    *others, victim = cluster.nodes
    started, series, cuts = time.monotonic(), [], 0
    for step in range(1, SAMPLES + 1):
        cluster.run_for(started + seconds * step / SAMPLES - time.monotonic())
        series.append([_sample(node) for node in cluster.nodes])
        if step % CUT_EVERY == CUT_FOR:
            status = victim.call("cut_off", peers=[node.name for node in others])
            cuts += not any(peer["connected"] for peer in status["peers"])
        elif step % CUT_EVERY == 2 * CUT_FOR:
            victim.call("cut_off", peers=[])
    return series, cuts


def _without_callers(cluster: Cluster, node: Node) -> Sample:
    """The benchmark's own connection would count in the baseline, and so hide one that leaked."""
    assert node.remote is not None
    node.call("whoami")
    held = _sample(node)["descriptors"]
    node.remote.close()
    cluster.until(lambda: _sample(node)["descriptors"] < held, f"{node.name} to close a connection")
    return _sample(node)


def _at_rest(node: Node, first: Sample) -> Sample:
    deadline = time.monotonic() + REST_S
    while time.monotonic() < deadline:
        sample = _sample(node)
        if all(sample[figure] <= first[figure] for figure in ("descriptors", "threads")):
            break
        time.sleep(0.25)
    return sample


def _sample(node: Node) -> Sample:
    assert node.process is not None
    process = Path(f"/proc/{node.process.pid}")
    status = dict(re.findall(r"(\w+):\s+(\d+)", (process / "status").read_text()))
    return {
        "data_mb": node.directory.database.stat().st_size / 1e6,
        "memory_mb": int(status["RssAnon"]) * 1024 / 1e6,
        "descriptors": len(list((process / "fd").iterdir())),
        "threads": int(status["Threads"]),
        "cpu_s": machine.cpu_s(node.process.pid),
    }
