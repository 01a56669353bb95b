"""One node with a million cells. Each is two of the corpus's sentences, and has the sum of their vectors."""

import statistics
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import trio

import sayso
from benchmarks import corpus, grown
from benchmarks.tables import number, table

TENTHS = 10
QUERIES = 50
SEARCHES = {"vectors": "Vector", "keywords": "Keyword", "both": "Fused"}


class _Pairs:
    name = "pairs"

    def __init__(self, data: corpus.Corpus, size: int) -> None:
        self._data, self._known = data, corpus.Precomputed(data)
        self._first = np.arange(size) % len(data.notes)
        self._second = (self._first + 1 + 7919 * (np.arange(size) // len(data.notes))) % len(data.notes)

    def texts(self, start: int, end: int) -> list[str]:
        notes = self._data.notes
        return [f"{notes[self._first[at]]}\n{notes[self._second[at]]}" for at in range(start, end)]

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        return np.array([self._vector(text) for text in texts])

    def _vector(self, text: str) -> np.ndarray:
        try:
            return self._known.embed(text.split("\n")).sum(axis=0)
        except KeyError:  # A part of a long cell, cut where no sentence of the corpus ends.
            return np.zeros_like(self._data.vectors[0])

    def tenth_best(self, queries: np.ndarray) -> np.ndarray:
        """The exact similarity of each query's tenth neighbour."""
        best = []
        for at in range(0, len(self._first), 50_000):
            rows = (
                self._data.vectors[self._first[at : at + 50_000]] + self._data.vectors[self._second[at : at + 50_000]]
            )
            best.append(np.sort(queries @ (rows / np.linalg.norm(rows, axis=1, keepdims=True)).T)[:, -10:].copy())
        return np.sort(np.concatenate(best, axis=1))[:, -10]


def measure(work: Path, *, quick: bool) -> dict:
    with tempfile.TemporaryDirectory(dir=work) as root:
        folder = Path(root) / "million"
        result = trio.run(_in_process, folder, corpus.load(work), 20_000 if quick else 1_000_000)
        return result | grown.as_served(work, [folder], 5 if quick else 20)


def render(result: dict) -> str:
    rows = {
        "Batched writes a second, first tenth": result["writes_per_s"][0],
        "Last tenth": result["writes_per_s"][-1],
        "Write, median ms": result["write_ms"],
        **{f"{label} search, median ms": result["search_ms"][by] for by, label in SEARCHES.items()},
        "Vector recall@10": result["recall"],
    }
    figures = table(["", f"{result['cells']:,} cells"], ([label, number(value)] for label, value in rows.items()))
    return f"{figures}\n\n{grown.describe(result)}"


async def _in_process(folder: Path, data: corpus.Corpus, size: int) -> dict:
    pairs, queries, rates, search_ms = _Pairs(data, size), data.spare[:QUERIES], [], {}
    async with sayso.Node.open(folder, name=folder.name, embedder=pairs, settings=grown.UNCHECKED) as node:
        for start in range(0, size, size // TENTHS):
            texts, started = pairs.texts(start, start + size // TENTHS), time.perf_counter()
            await grown.fill(node, texts)
            rates.append(len(texts) / (time.perf_counter() - started))
        for by in SEARCHES:
            search_ms[by] = statistics.median([await grown.timed_ms(node.search(query, by=by)) for query in queries])
        floors = pairs.tenth_best(data.spare_vectors[:QUERIES])
        right = 0
        for query, vector, floor in zip(queries, data.spare_vectors, floors, strict=False):
            found = pairs.embed([hit.text for hit in await node.search(query, by="vectors")])
            right += int(np.sum(found @ vector / np.linalg.norm(found, axis=1) >= floor - 1e-5))
        writes = [await grown.timed_ms(node.add(text)) for text in data.spare[QUERIES : QUERIES + 200]]
        return {
            "cells": size,
            "writes_per_s": rates,
            "write_ms": statistics.median(writes),
            "search_ms": search_ms,
            "recall": right / (10 * QUERIES),
        }
