"""One store in one process, beside Chroma and mem0: writes until they are searchable, and vector search."""

from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

from benchmarks import bars, corpus, peers, tables
from benchmarks.stores.workload import BATCH
from benchmarks.tables import dig, number
from benchmarks.workers import Worker, attempt, scratch

SYSTEMS = {"sayso": "sayso", "Chroma": "chroma", "mem0": "mem0"}
SEARCHES = {"all": "Search", "user": "By namespace", "team": "By tag", "topic": "By metadata"}
MEM0_MOST = 10_000  # It writes one memory at a time, so ten times as many would take longer than all the rest.
PATIENCE_S = 3600

FULL = {"sizes": [10_000, 100_000], "singles": 500, "queries": 200, "search_budget_s": 8}
QUICK = {"sizes": [2000], "singles": 100, "queries": 50, "search_budget_s": 1}


def measure(work: Path, *, quick: bool, only: str | None = None) -> dict:
    corpus.load(work)
    plan = QUICK if quick else FULL
    systems = {title: attempt(title, name, only, partial(_run, work, name, plan)) for title, name in SYSTEMS.items()}
    return {"plan": plan, "systems": systems}


def _run(work: Path, system: str, plan: dict) -> dict:
    sizes = [size for size in plan["sizes"] if system != "mem0" or size <= MEM0_MOST]
    plan = plan | {"sizes": sizes, "work": str(work), "notes": corpus.NOTES}
    python = peers.python(work, system)
    with scratch(work) as folder, closing(Worker(python, f"stores.of_{system}", folder, **plan)) as worker:
        return worker.hear(PATIENCE_S)


def render(result: dict) -> str:
    return f"{tables.table(['', *SYSTEMS], _rows(result))}\n\n{_notes(result)}"


def plot(result: dict) -> tuple[str, str]:
    figures = {"Single writes a second": _each(result, "singles_per_s")}
    smallest = result["plan"]["sizes"][0]
    figures["Batched writes a second"] = _each(result, smallest, "writes_per_s")
    for size in result["plan"]["sizes"]:
        figures[f"Search of {size:,}, ms"] = _each(result, size, "all", "p50_ms")
        figures[f"Filtered, {size:,}, ms"] = _each(result, size, "topic", "p50_ms")
    return "Writes and searches in sayso, Chroma and mem0", bars.panels(figures)


def _each(result: dict, *path: object) -> dict[str, float | None]:
    return {title: dig(result["systems"][title], *map(str, path)) for title in SYSTEMS}


def _rows(result: dict) -> Iterator[list[str]]:
    def row(title: str, *path: object, size: int = 0) -> list[str]:
        ours, chroma, mem0 = map(number, _each(result, *path).values())
        return [title, ours, chroma, mem0 if size <= MEM0_MOST else ""]

    yield row("Single writes a second", "singles_per_s")
    yield row("Write, then find, ms", "write_then_find_ms")
    for size in result["plan"]["sizes"]:
        yield [f"**{size:,} cells**", "", "", ""]
        yield row("Batched writes a second", size, "writes_per_s", size=size)
        yield row("Disk, MB", size, "disk_mb", size=size)
        for label, title in SEARCHES.items():
            yield row(f"{title}, ms", size, label, "p50_ms", size=size)
        recalls = [_each(result, size, label, "recall").values() for label in SEARCHES]
        lowest = [number(None if None in each else min(each)) for each in zip(*recalls, strict=True)]
        yield ["Lowest recall@10", *lowest[:2], lowest[2] if size <= MEM0_MOST else ""]


def _notes(result: dict) -> str:
    plan = result["plan"]
    notes = [f"{plan['singles']:,} single writes, batches of {BATCH:,}, and {plan['queries']} queries a row."]
    for title, system in result["systems"].items():
        counts = [dig(system, str(size), label, "queries") for size in plan["sizes"] for label in SEARCHES]
        if (fewest := min(filter(None, counts), default=plan["queries"])) < plan["queries"]:
            notes.append(f"{title} finished as few as {fewest} in {plan['search_budget_s']} s.")
        if system.get("unfound"):
            notes.append(f"**{title} did not find {system['unfound']} of its latest writes by their own vectors.**")
    return " ".join([*notes, tables.versions(result["systems"])])
