"""A worker of the checking section. It runs under this code and under the first release, so uses what both have."""

import os
import time
from pathlib import Path

import trio

import sayso
from benchmarks import corpus
from benchmarks.pipe import Pipe
from sayso.detect import loading
from sayso.detect.settings import ContradictionSettings, EmbeddingSettings
from sayso.store import backlog
from sayso.store.tables import Table

SETTINGS = {"api.enabled": False, "node.listen": "127.0.0.1:0", "scan.every_hours": 0}
AGENTS, BATCH, PATIENCE_S = 10, 1000, 3600
# These make the node load all that it loads on demand.
WARM_UP = ("The oven in the kitchen is on.", "The oven in the kitchen is off.", "Der Ofen in der Küche ist nicht an.")


def main() -> None:
    pipe = Pipe()
    plan = pipe.hear()
    os.environ["HF_HUB_CACHE"] = plan["models"]
    embedder, classifier = loading.load_embedder(EmbeddingSettings()), loading.load_classifier(ContradictionSettings())
    trio.run(_fill, corpus.load(Path(plan["work"])), plan["cells"], embedder.name, plan["release"])
    pipe.say({})
    while order := pipe.hear():
        pipe.say(trio.run(_time, Path(order["store"]), order["notes"], embedder, classifier))


async def _fill(data: corpus.Corpus, cells: int, embedder_name: str, release: bool) -> None:
    """The cells pass for checked, since that would take hours."""
    embedder, settings = corpus.Precomputed(data), SETTINGS | {"contradiction.enabled": False}
    embedder.name = embedder_name
    async with sayso.Node.open(Path("full"), name="bench", embedder=embedder, settings=settings) as node:
        for start in range(0, cells, BATCH):
            texts = data.notes[start : min(cells, start + BATCH)]
            await node.add_many([sayso.Draft(text, f"agent{at % AGENTS}") for at, text in enumerate(texts)])
        if release:
            await node.wait(timeout=PATIENCE_S)
            await node._runtime.commit(_empty_the_backlog)
        else:
            from benchmarks import grown  # It uses what the release lacks.

            await grown.pass_for_checked(node)


def _empty_the_backlog(change: object) -> None:
    for ticket in list(backlog.tickets(change.txn, Table.UNCHECKED)):
        backlog.leave(change.txn, ticket.place)


async def _time(folder: Path, notes: list[dict], embedder: object, classifier: object) -> dict:
    """From the first write until the last is checked. A new node remembers no verdict."""
    settings = SETTINGS | {"contradiction.enabled": True}
    async with sayso.Node.open(
        folder, name="bench", embedder=embedder, classifier=classifier, settings=settings
    ) as node:
        for text in WARM_UP:
            await node.add(text, namespace="warm-up", wait=True)
        await node.wait(timeout=PATIENCE_S)
        started, cpu_started, cells = time.perf_counter(), time.process_time(), []
        for at, note in enumerate(notes):
            where = {"namespace": note["namespace"]} if "namespace" in note else {}
            cells.append(await node.add(note["text"], agent=note.get("author", f"agent{at % AGENTS}"), **where))
        await node.wait(timeout=PATIENCE_S)
        seconds, cpu_s = time.perf_counter() - started, time.process_time() - cpu_started
        if unchecked := {(await node.get(cell.id)).check for cell in cells} - {"done", "unreadable"}:
            raise SystemExit(f"a write's check is {min(unchecked)}")
    return {"per_s": len(notes) / seconds, "per_cpu_s": len(notes) / cpu_s}


if __name__ == "__main__":
    main()
