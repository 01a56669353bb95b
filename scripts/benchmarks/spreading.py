"""Messages through a cluster of any of the systems: one at a time, and then in a burst."""

import math
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from random import Random

import numpy as np

from benchmarks import machine
from benchmarks.workers import Worker, WorkerFailed
from breaking.nodes import Receipt, missing_from
from sayso.node.runtime.directory import Directory
from sayso.store.database import Database

NODES = 8
POLL_S = 0.25
SETTLE_S = 3.0  # For a mesh to form, and for the traffic of joining to end.
PAUSE_S = (0.25, 0.5)  # Between single writes. Random, so that they keep no step with a system's gossip timer.
TAIL_S = 1.0  # Duplicates and acknowledgements go on after the last delivery, and are part of its cost.
FORMING_S = 120.0


def run(python: Path, system: str, folder: Path, options: dict, plan: dict, messages: Sequence[str]) -> dict:
    singles, burst = messages[: plan["singles"]], messages[plan["singles"] :]
    with ExitStack() as stack:
        members, greetings = [], []
        for name in (f"n{at}" for at in range(NODES)):
            # A sayso node is invited by the founder, and finds the rest. The others are told of every member.
            join = [member.ask("invite", name=name) for member in members[: 1 if system == "sayso" else None]]
            worker = Worker(python, f"members.of_{system}", folder / name, name=name, join=join, **options)
            members.append(stack.enter_context(closing(worker)))
            greetings.append(worker.hear())
        _await_links(members)
        result = {"version": greetings[0]["version"]}
        if singles:
            result["single"] = _one_at_a_time(members, singles, plan["quiet_s"])
        if not burst:
            return result
        pids = [greeting["pid"] for greeting in greetings]
        result["burst"], ids = _burst(members, pids, len(singles), burst, plan)
    if ids:
        receipts = [Receipt(*each) for each in zip(ids, burst, strict=True)]
        result["burst"]["durable"] = sum(_kept(folder / f"n{at}", receipts) for at in range(1, NODES))
    return result


def database_of(member: Path) -> closing[Database]:
    return closing(Database(Directory(member / "data").database))


def _kept(member: Path, receipts: Sequence[Receipt]) -> int:
    """Read from the file that the kill left, with no peer running that could fill a gap."""
    with database_of(member) as database:
        return len(receipts) - len(missing_from(database, receipts))


def _await_links(members: Sequence[Worker]) -> None:
    deadline = time.monotonic() + FORMING_S
    while any(member.ask("peers") < NODES - 1 for member in members):
        if time.monotonic() > deadline:
            raise WorkerFailed(f"the cluster had not formed after {FORMING_S:g} s")
        time.sleep(POLL_S)
    time.sleep(SETTLE_S)


def _one_at_a_time(members: Sequence[Worker], messages: Sequence[str], quiet_s: float) -> dict:
    """The members take turns to write. A message that misses one of them counts as taking for ever."""
    random, starts = Random(0), []
    for at, message in enumerate(messages):
        members[at % NODES].tell(do="publish", messages=[message])
        time.sleep(random.uniform(*PAUSE_S))
        starts.append(members[at % NODES].hear()["started"])
    deadline, span = time.monotonic() + quiet_s, {"first": 0, "end": len(messages)}
    while time.monotonic() < deadline and any(member.ask("count", **span) < len(messages) for member in members):
        time.sleep(POLL_S)
    arrivals = [member.ask("arrivals", **span) for member in members]
    times = [
        max(each[at] or math.inf for reader, each in enumerate(arrivals) if reader != at % NODES) - started
        for at, started in enumerate(starts)
    ]
    p50, p95 = 1000 * np.percentile(times, (50, 95), method="nearest")
    return {"p50_ms": float(p50), "p95_ms": float(p95), "complete": sum(map(math.isfinite, times))}


def _burst(
    members: Sequence[Worker], pids: Sequence[int], first: int, messages: Sequence[str], plan: dict
) -> tuple[dict, list[str] | None]:
    """It ends when all is delivered, or when nothing more has been for `quiet_s`, or after `longest_s`."""
    writer, *readers = members
    span, wanted = {"first": first, "end": first + len(messages)}, len(messages) * len(readers)
    yardstick = machine.Yardstick()
    cpu_at_start = cpu_at_end = machine.cpu_s(*pids)
    writer.tell(do="publish", messages=messages)
    published = writer.hear()
    delivered = -1
    while True:
        if (count := sum(reader.ask("count", **span) for reader in readers)) > delivered:
            delivered, progressed, in_tail = count, time.monotonic(), True
            yardstick.sample()
        quiet_for, cut_short = (
            time.monotonic() - progressed,
            time.monotonic() - published["started"] > plan["longest_s"],
        )
        if in_tail:
            cpu_at_end, in_tail = machine.cpu_s(*pids), quiet_for < TAIL_S
        if cut_short or quiet_for >= (TAIL_S if delivered == wanted else plan["quiet_s"]):
            break
        time.sleep(POLL_S)
    arrivals = [moment for reader in readers for moment in reader.ask("arrivals", **span) if moment]
    figures = {
        "wanted": wanted,
        "delivered": delivered,
        "cut_short": cut_short and delivered < wanted,
        "seconds": max(arrivals, default=math.inf) - published["started"],
        "cpu_s": cpu_at_end - cpu_at_start,
        "verification_s": yardstick.verification_s,
    }
    return figures, published["receipts"]
