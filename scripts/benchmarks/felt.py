"""What a user feels: add, search and ask over HTTP with the real models, idle and while a backlog drains."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from benchmarks import corpus, labelled, served
from benchmarks.tables import number, table
from breaking.nodes import require
from sayso import Client, Draft
from sayso.node.memory import embedding
from sayso.store.database import Database

CALLS = ("add", "search", "ask")
ADDS_A_ROUND = 4  # Writes matter most here, so they get the most samples.
PAUSE_S = 0.02  # Before each call, so that none follows hard on the benchmark's own.
LOW_WATER = 50


@dataclass(frozen=True)
class _Size:
    notes: int
    rounds: int
    burst: int


_FULL, _QUICK = _Size(3000, 60, 500), _Size(300, 5, 150)


def measure(work: Path, *, quick: bool) -> dict[str, Any]:
    size, known = _QUICK if quick else _FULL, labelled.load("clinic")
    sentences, questions = iter(corpus.sentences(work)), list(known.answers)
    with served.cluster(work) as cluster:
        # Checking the whole store with the real classifier would take longer than the measurement.
        node = served.add(cluster, "contradiction.classifier=neutral")
        with Client(node.directory.path) as client:
            client.add_many([Draft(text, "loader") for text in (*known.notes, *islice(sentences, size.notes))])
            cells = client.wait(timeout=served.PATIENCE_S).cells
            node.stop()
            with closing(Database(node.directory.database)) as database:
                database.write(embedding.note_the_judge)
            served.start(cluster, node, "contradiction.classifier=nli")
            _rounds(client, sentences, questions[-2:], 2, _Idle(client))  # The models' first calls are slow.
            idle = _rounds(client, sentences, questions, size.rounds, _Idle(client))
            busy = _Draining(client, sentences, size.burst)
            draining = _rounds(client, sentences, questions, size.rounds, busy)
            status = client.status()
            require(not status.warnings, f"the node warns: {status.warnings}")
            return {
                "cells": cells,
                "models": [status.embedder, status.detector],
                "idle": idle,
                "draining": draining,
                "backlog": busy.account(),
            }


def render(result: dict[str, Any]) -> str:
    rows = [
        [f"`{call}`", *(number(result[run][call][at]) for run in ("idle", "draining") for at in ("p50_ms", "p95_ms"))]
        for call in CALLS
    ]
    heading = ["In ms", "Idle, median", "Idle, p95", "Draining, median", "Draining, p95"]
    backlog = result["backlog"]
    return (
        f"{table(heading, rows)}\n\nThe store held {result['cells']:,} cells. "
        f"While draining, the node checked {backlog['checked']:,} in {number(backlog['seconds'])} s."
    )


class _Idle:
    def __init__(self, client: Client) -> None:
        self._client = client

    def before(self) -> None:
        self._client.wait(timeout=served.PATIENCE_S)

    def after(self) -> None:
        pass


class _Draining:
    """Imports a burst whenever the backlog runs low, and stops the run if a call ever ends with it empty."""

    def __init__(self, client: Client, sentences: Iterator[str], burst: int) -> None:
        self._client, self._sentences, self._burst = client, sentences, burst
        self._first = client.wait(timeout=served.PATIENCE_S)
        self._started = time.monotonic()
        self._least = math.inf

    def before(self) -> None:
        if self._client.status().backlog < LOW_WATER:
            self._client.add_many([Draft(text, "importer") for text in islice(self._sentences, self._burst)])

    def after(self) -> None:
        self._least = min(self._least, self._client.status().backlog)
        require(self._least, "the backlog ran dry during a call, so the figures are not those of a draining node")

    def account(self) -> dict[str, float]:
        last = self._client.status()
        checked = last.cells - self._first.cells - last.backlog
        require(checked > 0, "the backlog stood still, so the figures are not those of a draining node")
        return {"least": self._least, "checked": checked, "seconds": time.monotonic() - self._started}


def _rounds(
    client: Client, sentences: Iterator[str], questions: list[str], rounds: int, state: _Idle | _Draining
) -> dict[str, dict[str, float]]:
    times: dict[str, list[float]] = {call: [] for call in CALLS}

    def timed(name: str, call: Callable[[str], Any], text: str) -> Any:
        state.before()
        time.sleep(PAUSE_S)
        started = time.perf_counter()
        result = call(text)
        times[name].append(1000 * (time.perf_counter() - started))
        state.after()
        return result

    for question in islice(cycle(questions), rounds):
        for text in islice(sentences, ADDS_A_ROUND):
            timed("add", client.add, text)
        hits = timed("search", client.search, question)
        require(any(hit.similarity for hit in hits), f"the search for {question!r} used no vectors")
        timed("ask", client.ask, question)
    return {
        call: {"calls": len(each), "p50_ms": _percentile(each, 50), "p95_ms": _percentile(each, 95)}
        for call, each in times.items()
    }


def _percentile(values: list[float], percent: int) -> float:
    return sorted(values)[math.ceil(len(values) * percent / 100) - 1]
