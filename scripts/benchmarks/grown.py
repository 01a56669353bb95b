"""Large stores for the growth and million sections, and what a `sayso serve` on one takes."""

import re
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from pathlib import Path

import sayso
from benchmarks import machine, served
from benchmarks.tables import number
from breaking.nodes import NO_MODELS, Node, require
from sayso.node.memory import embedding
from sayso.node.memory.replica import NODE_AGENT, Change
from sayso.node.runtime.directory import Directory
from sayso.store import backlog, kinds
from sayso.store.tables import Table
from sayso.trust.mentions import Pair

# Each is spelt out, since `sayso serve` saves its own in the directory.
UNCHECKED = {
    "api.enabled": False,
    "node.listen": "127.0.0.1:0",
    "scan.every_hours": 0,
    "embedding.enabled": True,
    "contradiction.enabled": False,
}
CHECKED = UNCHECKED | {"contradiction.enabled": True}
AGENTS = 10
BATCH = 1000


async def fill(node: sayso.Node, texts: Sequence[str]) -> list[str]:
    """Returns the ids. The cells are embedded, and pass for checked: the classifier would take hours."""
    ids = []
    for start in range(0, len(texts), BATCH):
        drafts = [sayso.Draft(text, f"agent{at % AGENTS}") for at, text in enumerate(texts[start : start + BATCH])]
        ids += [cell.id for cell in await node.add_many(drafts)]
    await pass_for_checked(node)
    return ids


async def pass_for_checked(node: sayso.Node) -> None:
    def work(change: Change) -> None:
        for ticket in list(backlog.tickets(change.txn, Table.UNCHECKED)):
            backlog.leave(change.txn, ticket.place)
        embedding.note_the_judge(change.txn)

    await node.wait(timeout=3600)
    await node._session.commit(work)


async def dispute(node: sayso.Node, pairs: Iterable[tuple[str, str]]) -> list[str]:
    """Report each pair, as the detector would. Returns the disputes' ids."""
    sides = [(bytes.fromhex(new), bytes.fromhex(prior)) for new, prior in pairs]
    reports = [(NODE_AGENT, kinds.Contradiction(new, prior, 900, "bench", 7071), None) for new, prior in sides]
    await node._session.commit(lambda change: change.sign_all(reports))
    return [Pair.of(*each).dispute_id.hex() for each in sides]


async def timed_ms(call: Awaitable[object], clock: Callable[[], float] = time.perf_counter) -> float:
    started = clock()
    await call
    return 1000 * (clock() - started)


async def in_turn(
    rounds: int,
    calls: dict[str, Callable[[int], Awaitable[object]]],
    between: Callable[[], Awaitable[object]] | None = None,
    clock: Callable[[], float] = time.perf_counter,
) -> dict[str, float]:
    """The calls take turns, so that a slow spell of the machine falls on all of them alike."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for turn in range(rounds):
        for name, call in list(calls.items())[:: 1 if turn % 2 else -1]:
            times[name].append(await timed_ms(call(turn), clock))
            if between:
                await between()
    return {name: statistics.median(each) for name, each in times.items()}


async def twin(node: sayso.Node, folder: Path) -> Path:
    """The directory of a second member, which `share` then gives the first one's store."""
    token = await node.invite(folder.name)
    async with sayso.Node.open(folder, join=token, settings=UNCHECKED | {"embedding.enabled": False}):
        return folder


def share(source: Path, target: Path) -> None:
    shutil.copyfile(Directory(source).database, Directory(target).database)


def as_served(work: Path, folders: Sequence[Path], idle_s: float) -> dict[str, float]:
    """The first of the nodes, as a process with its models off. It still loads its vectors."""
    with served.cluster(work) as cluster:
        for folder in reversed(folders):
            node = Node(folder.name, Directory(folder), cluster.root / f"{folder.name}.log", [])
            cluster.nodes.append(node)
            started = time.monotonic()
            served.start(cluster, node, *NO_MODELS, "api.enabled=true")
        start_s = time.monotonic() - started
        cluster.link_up()
        require(node.call("search", query="the default value of the argument"), "a search found nothing")
        node.call("wait", timeout=600)
        assert node.process is not None
        before = machine.cpu_s(node.process.pid)
        cluster.run_for(idle_s)
        idle = (machine.cpu_s(node.process.pid) - before) / idle_s
        anonymous = re.findall(r"RssAnon:\s*(\d+)", Path(f"/proc/{node.process.pid}/status").read_text())[0]
        return {
            "start_s": start_s,
            "memory_mb": int(anonymous) * 1024 / 1e6,
            "idle_percent": 100 * idle,
            "status_s": statistics.median(_status_s(folders[0]) for _ in range(9)),
            "disk_mb": node.directory.database.stat().st_blocks * 512 / 1e6,
        }


def describe(footprint: dict[str, float]) -> str:
    """What `as_served` measured."""
    start, memory, disk, idle, status = (
        number(footprint[name]) for name in ("start_s", "memory_mb", "disk_mb", "idle_percent", "status_s")
    )
    return (
        f"`sayso serve` starts in {start} s, takes {memory} MB of memory and {disk} MB of disk, and idles at "
        f"{idle}% of a core. `sayso status` takes {status} s."
    )


def _status_s(folder: Path) -> float:
    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", "sayso", "status", "--dir", folder], check=True, capture_output=True)
    return time.perf_counter() - started
