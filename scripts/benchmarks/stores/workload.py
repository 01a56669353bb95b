"""What every store is put through. It runs in the peers' environments, so it imports nothing but numpy."""

import json
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from benchmarks.pipe import Pipe

K = 10
BATCH = 1000
WARM_UP = 5
FEWEST_QUERIES = 20
TIE = 1e-5
# A search names one label, or none. Each has this many values, which are spread evenly over the cells.
LABELS = {"user": 10, "team": 10, "topic": 100}

Labels = dict[str, str]


class Note(NamedTuple):
    number: int
    text: str
    labels: Labels


class Corpus:
    """The files that benchmarks.corpus leaves. Every store gets its vectors from `embed`, inside the timed call."""

    name = "precomputed"

    def __init__(self, work: Path) -> None:
        self.texts: list[str] = json.loads((work / "corpus.json").read_text())
        self.vectors = np.load(work / "corpus.npy")
        self.numbers = {text: number for number, text in enumerate(self.texts)}

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        return self.vectors[[self.numbers[text] for text in texts]]


class Store(Protocol):
    async def add(self, note: Note) -> None: ...

    async def add_many(self, notes: Sequence[Note]) -> None: ...

    async def settle(self) -> None:
        """Return once every write can be found, and no work on it is left."""

    async def search(self, text: str, where: Labels) -> list[tuple[str, object]]:
        """The text and the metadata of the K nearest."""


Opener = Callable[[Path, Corpus], AbstractAsyncContextManager[Store]]


async def run(opened: Opener, version: str) -> None:
    pipe = Pipe()
    plan = pipe.hear()
    corpus = Corpus(Path(plan["work"]))
    workload = _Workload(corpus, plan)
    async with opened(Path.cwd() / "single", corpus) as store:
        result = await workload.write_singly(store)
    async with opened(folder := Path.cwd() / "batched", corpus) as store:
        held, seconds = 0, 0.0
        for size in plan["sizes"]:
            seconds += await workload.write_batches(store, held, size)
            held = size
            result[str(size)] = {
                "writes_per_s": size / seconds,
                "disk_mb": sum(file.stat().st_blocks for file in folder.rglob("*")) * 512 / 1e6,
                **{label or "all": await workload.search(store, size, label) for label in (None, *LABELS)},
            }
    pipe.say(result | {"version": version, "unfound": workload.unfound})


class _Workload:
    def __init__(self, corpus: Corpus, plan: dict) -> None:
        self.unfound = 0  # Writes that a search for their own text did not return.
        self._corpus, self._plan = corpus, plan
        random, count = np.random.default_rng(0), max(plan["sizes"])
        self._values = {label: random.permutation(plan["notes"]) % values for label, values in LABELS.items()}
        self._notes = [
            Note(at, corpus.texts[at], {label: f"{label}{self._values[label][at]}" for label in LABELS})
            for at in range(count)
        ]

    async def write_singly(self, store: Store) -> dict:
        count = self._plan["singles"]
        for note in self._notes[:WARM_UP]:
            await store.add(note)
        await self._prove(store, note)

        started = time.perf_counter()
        for note in self._notes[WARM_UP : WARM_UP + count]:
            await store.add(note)
        await self._prove(store, note)
        rate = count / (time.perf_counter() - started)

        times = []
        for note in self._notes[WARM_UP + count :][: count // 10]:
            started = time.perf_counter()
            await store.add(note)
            await self._find(store, note)
            times.append(time.perf_counter() - started)
        return {"singles_per_s": rate, "write_then_find_ms": 1000 * float(np.median(times))}

    async def write_batches(self, store: Store, start: int, end: int) -> float:
        started = time.perf_counter()
        for at in range(start, end, BATCH):
            await store.add_many(self._notes[at : min(at + BATCH, end)])
        await self._prove(store, self._notes[end - 1])
        return time.perf_counter() - started

    async def search(self, store: Store, size: int, label: str | None) -> dict:
        """Each run, and each kind of search, has queries of its own, so that no cache of queries can help."""
        kinds = [None, *LABELS]
        turn = self._plan["run"] * len(kinds) + kinds.index(label)
        first = self._plan["notes"] + turn * (WARM_UP + self._plan["queries"])
        times, answers = [], []
        for query in range(first, first + WARM_UP + self._plan["queries"]):
            where = {label: f"{label}{query % LABELS[label]}"} if label else {}
            started = time.perf_counter()
            hits = await store.search(self._corpus.texts[query], where)
            if query >= first + WARM_UP:
                times.append(time.perf_counter() - started)
                answers.append((query, hits))
            if len(times) >= FEWEST_QUERIES and sum(times) > self._plan["search_budget_s"]:
                break
        # Scored afterwards, or the exact search would empty the processor's caches between queries.
        recall = np.mean([self._recall(size, label, query, hits) for query, hits in answers])
        p50, p95 = 1000 * np.percentile(times, (50, 95))
        return {"p50_ms": float(p50), "p95_ms": float(p95), "recall": float(recall), "queries": len(times)}

    def _recall(self, size: int, label: str | None, query: int, hits: list[tuple[str, object]]) -> float:
        similarity = self._corpus.vectors[:size] @ self._corpus.vectors[query]
        if label:
            similarity[self._values[label][:size] != query % LABELS[label]] = -np.inf
        best = np.sort(np.partition(similarity, -K)[-K:])
        best = best[np.isfinite(best)]
        found = {self._corpus.numbers[text] for text, _ in hits[:K]}
        return sum(similarity[number] >= best[0] - TIE for number in found) / len(best)

    async def _prove(self, store: Store, last: Note) -> None:
        await store.settle()
        await self._find(store, last)

    async def _find(self, store: Store, note: Note) -> None:
        self.unfound += note.text not in [text for text, _ in await store.search(note.text, {})]
