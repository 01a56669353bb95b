"""One store in one process, beside Chroma and mem0: writes until they are searchable, and vector search."""

from contextlib import closing
from functools import partial
from pathlib import Path

from benchmarks import bars, corpus, peers, tables
from benchmarks.stores.workload import BATCH
from benchmarks.tables import Target, dig, lead, number
from benchmarks.workers import Worker, attempt, scratch

SYSTEMS = {"sayso": "sayso", "Chroma": "chroma", "mem0": "mem0"}
SEARCHES = {"all": "no filter", "user": "namespace, 10%", "team": "tag, 10%", "topic": "metadata, 1%"}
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
    return "\n\n".join([_writes(result), _searches(result), _recall(result), _notes(result)])


def plot(result: dict) -> tuple[str, str]:
    figures = {"Single writes a second (more is better)": _each(result, "singles_per_s")}
    smallest = result["plan"]["sizes"][0]
    figures[f"Batched writes a second, to {smallest:,} cells"] = _each(result, smallest, "writes_per_s")
    for size in result["plan"]["sizes"]:
        figures[f"Search of {size:,} cells, p50 in ms (less is better)"] = _each(result, size, "all", "p50_ms")
        figures[f"Search of {size:,} cells by metadata, p50 in ms"] = _each(result, size, "topic", "p50_ms")
    return "Writes and searches in sayso, Chroma and mem0", bars.panels(figures)


def _each(result: dict, *path: object) -> dict[str, float | None]:
    return {title: dig(result["systems"][title], *map(str, path)) for title in SYSTEMS}


def _writes(result: dict) -> str:
    def row(title: str, target: Target | None, *path: object, size: int = 0, is_cost: bool = False) -> list[str]:
        ours, chroma, mem0 = _each(result, *path).values()
        ratio = lead(ours, [chroma, mem0] if size <= MEM0_MOST else [chroma], lower_is_better=is_cost)
        judged = target.cells(ratio) if target else [number(ratio) + tables.TIMES if ratio else "", "none", ""]
        return [title, *_figures(ours, chroma, mem0, size), *judged]

    sizes = result["plan"]["sizes"]
    rows = [row("Single writes a second", Target("at least", 2), "singles_per_s")]
    rows += [
        row(f"Batched writes a second, to {size:,} cells", Target("at least", 3), size, "writes_per_s", size=size)
        for size in sizes
    ]
    rows.append(row("One write and a search for it, p50 in ms", None, "write_then_find_ms", is_cost=True))
    rows += [row(f"MB on disk, at {size:,} cells", None, size, "disk_mb", size=size, is_cost=True) for size in sizes]
    return tables.table(["Writes", *SYSTEMS, "Lead over the better peer", "Target", ""], rows)


def _searches(result: dict) -> str:
    rows = []
    for size in result["plan"]["sizes"]:
        for label, title in SEARCHES.items():
            ours, chroma, mem0 = _each(result, size, label, "p50_ms").values()
            tails = _each(result, size, label, "p95_ms").values()
            shown = [
                f"{p50} ({number(p95)})" if p95 else p50
                for p50, p95 in zip(_figures(ours, chroma, mem0, size), tails, strict=True)
            ]
            target = Target("at least", 1 if label == "all" else 3)
            rows.append([f"{size:,} cells, {title}", *shown, *target.cells(lead(ours, [chroma], lower_is_better=True))])
    return tables.table(["Search, p50 (p95) in ms", *SYSTEMS, "Lead over Chroma", "Target", ""], rows)


def _recall(result: dict) -> str:
    rows = []
    for size in result["plan"]["sizes"]:
        for label, title in SEARCHES.items():
            ours, chroma, mem0 = _each(result, size, label, "recall").values()
            judged = Target("at least", 0.95, "").cells(ours)[1:]
            rows.append([f"{size:,} cells, {title}", *_figures(ours, chroma, mem0, size), *judged])
    return tables.table(["Recall@10", *SYSTEMS, "Target", ""], rows)


def _figures(ours: float | None, chroma: float | None, mem0: float | None, size: int) -> list[str]:
    return [number(ours), number(chroma), number(mem0) if size <= MEM0_MOST else f"stopped at {MEM0_MOST:,}"]


def _notes(result: dict) -> str:
    plan = result["plan"]
    notes = [f"{plan['singles']:,} single writes, batches of {BATCH:,}, and {plan['queries']} queries a row."]
    for title, system in result["systems"].items():
        counts = [dig(system, str(size), label, "queries") for size in plan["sizes"] for label in SEARCHES]
        if (fewest := min(filter(None, counts), default=plan["queries"])) < plan["queries"]:
            notes.append(f"{title} had time for as few as {fewest}, at {plan['search_budget_s']} s a row.")
        if system.get("unfound"):
            notes.append(f"**{title} did not find {system['unfound']} of its latest writes by their own vectors.**")
    return " ".join([*notes, tables.versions(result["systems"])])
