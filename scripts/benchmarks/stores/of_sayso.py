"""sayso through its public API. The three labels are a namespace, a tag and a field of the metadata."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path

import trio

import sayso
from benchmarks.stores import workload
from benchmarks.stores.workload import Corpus, K, Labels, Note
from sayso.detect import parts

SETTINGS = {"contradiction.enabled": False, "api.enabled": False, "node.listen": "127.0.0.1:0"}


class Sayso:
    def __init__(self, node: sayso.Node) -> None:
        self._node = node

    async def add(self, note: Note) -> None:
        await self._node.add(note.text, **_fields(note.labels))

    async def add_many(self, notes: Sequence[Note]) -> None:
        await self._node.add_many([sayso.Draft(note.text, **_fields(note.labels)) for note in notes])

    async def settle(self) -> None:
        await self._node.wait(timeout=1800)

    async def search(self, text: str, where: Labels) -> list[tuple[str, object]]:
        hits = await self._node.search(text, by="vectors", limit=K, **_fields(where))
        return [(hit.text, hit.metadata) for hit in hits]


def _fields(labels: Labels) -> dict:
    return {
        "namespace": labels.get("user"),
        "tags": [labels["team"]] if "team" in labels else (),
        "metadata": {"topic": labels["topic"]} if "topic" in labels else None,
    }


@asynccontextmanager
async def opened(folder: Path, corpus: Corpus) -> AsyncIterator[Sayso]:
    # sayso also embeds each part of a long note. The corpus has no vectors for those, so they get the note's.
    corpus.numbers |= {part: at for at, text in enumerate(corpus.texts) for part in parts.to_embed(text)[1:]}
    async with sayso.Node.open(folder, name="bench", embedder=corpus, settings=SETTINGS) as node:
        yield Sayso(node)


if __name__ == "__main__":
    trio.run(workload.run, opened, f"sayso {version('sayso')}")
