"""What erasing costs a large store: steady writes and reads, with a forget every second and without."""

import mmap
import tempfile
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import partial
from itertools import count
from pathlib import Path
from zlib import crc32

import numpy as np
import trio

import sayso
from benchmarks import corpus, grown
from benchmarks.tables import number, table
from breaking.nodes import require
from sayso.node.runtime import eraser
from sayso.node.runtime.directory import Directory

EVERY_S = {"write": 0.05, "get": 0.02, "search": 0.1}
LABELS = {"write": "Write", "get": "Read", "search": "Search"}
PLACES = {"p50": 50, "p99": 99, "longest": 100}
SECRET = "zq7xylophone"


class _Embedder:
    """As wide as MiniLM. What the vectors mean makes no difference to the cost of copying them."""

    name = "random"

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        return np.array([np.random.default_rng(crc32(text.encode())).standard_normal(384, "f4") for text in texts])


def measure(work: Path, *, quick: bool) -> dict:
    texts = corpus.sentences(work)
    with tempfile.TemporaryDirectory(dir=work) as root:
        return trio.run(_measure, Path(root), texts[: 5000 if quick else corpus.NOTES], texts[corpus.NOTES :])


def render(result: dict) -> str:
    rows = [
        [label + suffix, *(number(result[run][name][place]) for place in PLACES)]
        for name, label in LABELS.items()
        for run, suffix in (("calm", ""), ("erasing", ", forgetting"))
    ]
    return (
        f"{table(['Call', 'Median, ms', 'p99, ms', 'Longest, ms'], rows)}\n\n"
        f"With {result['cells']:,} cells ({number(result['used_mb'])} MB), the first forgotten text was gone after "
        f"{number(result['gone_s'])} s. The rewrite took {number(max(result['rewrites_s']))} s, and paused writes for "
        f"{number(max(result['pauses_ms']))} ms."
    )


async def _measure(root: Path, texts: list[str], spare: list[str]) -> dict:
    async with sayso.Node.open(root, name="bench", embedder=_Embedder(), settings=grown.UNCHECKED) as node:
        secret = await node.add(f"The launch code is {SECRET}")
        ids = await grown.fill(node, texts)
        database, file = node._runtime.database, Directory(root).database
        used, numbers = database.used_bytes(), count()
        calls: dict[str, Callable[[], Awaitable[object]]] = {
            "write": lambda: node.add(f"{spare[(at := next(numbers)) % len(spare)]} {at}"),
            "get": lambda: node.get(ids[next(numbers) * 7919 % len(ids)]),
            "search": lambda: node.search(spare[next(numbers) % len(spare)]),
        }
        result = {"cells": len(ids), "used_mb": used / 1e6, "forgets": 0, "pauses_ms": [], "rewrites_s": []}
        compact, rewritten = database.compact, trio.Event()

        def timed_compact(*arguments: object) -> tuple[int, int]:
            begun = time.perf_counter()
            sizes = compact(*arguments)
            result["rewrites_s"].append(time.perf_counter() - begun)
            result["pauses_ms"].append(1000 * database.paused_s)
            result.setdefault("gone_s", time.perf_counter() - started)
            trio.from_thread.run_sync(rewritten.set)
            return sizes

        async def forget(doomed: Iterator[str]) -> None:
            await node.forget(next(doomed))
            result["forgets"] += 1

        async def until_rewritten() -> None:
            with trio.fail_after(10 * eraser.delay_for(used) + 60):
                await rewritten.wait()
            await trio.sleep(0.1 * eraser.delay_for(used))

        require(_holds_the_secret(file), "the secret was never in the file")
        database.compact, doomed, started = timed_compact, iter([secret.id, *ids[::37]]), time.perf_counter()
        erasing = await _load(calls, until_rewritten, lambda: forget(doomed))
        run_s = time.perf_counter() - started
        require(not _holds_the_secret(file), "the secret is still in the file")
        database.compact = compact
        await node.compact()  # Or the last forgets would be erased during the run that has none.
        calm = await _load(calls, partial(trio.sleep, run_s))
    return result | {"erasing": erasing, "calm": calm, "run_s": run_s}


async def _load(calls: dict, lasting: Callable[[], Awaitable[None]], each_second: Callable | None = None) -> dict:
    """Calls begin on time whether or not the last has ended, so a pause counts for every call that it delays."""
    times: dict[str, list[float]] = {name: [] for name in calls}

    async def one(name: str, due: float) -> None:
        await calls[name]()
        times[name].append(1000 * (trio.current_time() - due))

    async def regularly(every_s: float, start: Callable[[float], None]) -> None:
        for due in count(trio.current_time(), every_s):
            await trio.sleep_until(due)
            start(due)

    async with trio.open_nursery() as running, trio.open_nursery() as clocks:
        for name, every_s in EVERY_S.items():
            clocks.start_soon(regularly, every_s, lambda due, name=name: running.start_soon(one, name, due))
        if each_second:
            clocks.start_soon(regularly, 1.0, lambda due: running.start_soon(each_second))
        await lasting()
        clocks.cancel_scope.cancel()
    return {
        name: {place: float(np.percentile(each, at)) for place, at in PLACES.items()} for name, each in times.items()
    }


def _holds_the_secret(path: Path) -> bool:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return data.find(SECRET.encode()) >= 0
