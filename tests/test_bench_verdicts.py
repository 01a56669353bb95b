"""The sections that judge sayso alone say "missed" when, and only when, their figures do."""

from importlib import import_module
from pathlib import Path

import pytest


@pytest.fixture
def missed(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "scripts")

    def rows(section, result):
        return [row for row in import_module(f"benchmarks.{section}").render(result).splitlines() if "missed" in row]

    return rows


@pytest.mark.parametrize(("p95_ms", "misses"), [(20.0, 0), (20.1, 1)])
def test_felt(missed, p95_ms, misses):
    idle, draining = (
        {call: {"calls": 9, "p50_ms": 1.0, "p95_ms": each} for call in ("add", "search", "ask")}
        for each in (10.0, p95_ms)
    )
    result = {"cells": 1, "idle": idle, "draining": draining, "backlog": {"least": 1, "checked": 1, "seconds": 1.0}}
    assert len(missed("felt", result)) == misses


@pytest.mark.parametrize(("both", "misses"), [(0.5, 0), (0.49, 3)])
def test_retrieval(missed, both, misses):
    ways = {"keywords": 0.5, "vectors": 0.9, "both": both}
    scores = {way: dict.fromkeys(("recall_1", "recall_10", "mrr"), score) for way, score in ways.items()}
    result = {"distractors": 1, "embedder": "e", "sets": {"set": {"queries": 1, **scores}}}
    assert len(missed("retrieval", result)) == misses


@pytest.mark.parametrize(
    ("fault", "row"),
    [
        ({}, None),
        ({"errors": 1}, "Failed calls"),
        ({"done": {"writes": 1}}, "never made"),
        ({"diverged": "the state hashes differ"}, "One state"),
        ({"memory_mb": 2}, "resident growth"),
        ({"small_mb": 30.7}, "small objects"),  # 100 bytes more for each of 3,000 calls.
        ({"other_mb": 24}, "rest of the heap"),
        ({"caches_mb": 500}, "caches"),
        ({"descriptors": 21}, "descriptors"),
        ({"threads": 4}, "threads"),
        ({"cuts": 0}, "cut off"),
    ],
)
def test_soak(missed, fault, row):
    series = [
        {"data_mb": step, "memory_mb": 50 + step * fault.get("memory_mb", 1), "descriptors": 20, "threads": 3}
        for step in range(8)
    ]
    warm = series[0] | {"small_mb": 30, "other_mb": 20, "caches_mb": 0, "diffs": 0}
    after = warm | {"small_mb": 30.4, "other_mb": 21, "caches_mb": 6, "diffs": 4000} | fault
    node = {"before": series[0], "warm": warm, "series": series, "after": after}
    done = dict.fromkeys(import_module("benchmarks.soak").ACTS, 1)
    result = {"seconds": 1, "cores": 1, "cuts": 4, "done": done, "errors": 0, "first_errors": [], "diverged": None}
    found = missed("soak", result | {"nodes": {"n1": node}} | fault)
    assert [row in each for each in found] == ([True] if row else [])
