"""mem0 on its default store, Qdrant's local mode, with no LLM. One label is the user, and two are metadata."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path

from mem0 import Memory

from benchmarks.stores import workload
from benchmarks.stores.workload import Corpus, K, Labels, Note

AGENT = "bench"  # Every search must name a user, an agent or a run. All memories have this one.


class Embedder:
    def __init__(self, corpus: Corpus) -> None:
        self._corpus = corpus

    def embed(self, text: str, memory_action: str | None = None) -> list[float]:
        return self._corpus.embed([text])[0].tolist()


class Mem0:
    def __init__(self, memory: Memory) -> None:
        self._memory = memory

    async def add(self, note: Note) -> None:
        metadata = dict(note.labels)
        self._memory.add(note.text, user_id=metadata.pop("user"), agent_id=AGENT, metadata=metadata, infer=False)

    async def add_many(self, notes: Sequence[Note]) -> None:
        """`add` takes a list of messages, but gives them the same metadata, and commits them one by one."""
        for note in notes:
            await self.add(note)

    async def settle(self) -> None:
        """A write is searchable when it returns."""

    async def search(self, text: str, where: Labels) -> list[tuple[str, object]]:
        filters = {"user_id": where["user"]} if "user" in where else where | {"agent_id": AGENT}
        found = self._memory.search(text, top_k=K, filters=filters, threshold=0.0)
        return [(hit["memory"], hit["metadata"]) for hit in found["results"]]


@asynccontextmanager
async def opened(folder: Path, corpus: Corpus) -> AsyncIterator[Mem0]:
    store = {"path": str(folder), "embedding_model_dims": corpus.vectors.shape[1], "on_disk": True}
    # mem0 cannot be built without clients for an LLM and an embedder. Both are dropped before any call.
    unused = {"provider": "openai", "config": {"api_key": "unused"}}
    config = {"vector_store": {"provider": "qdrant", "config": store}, "llm": unused, "embedder": unused}
    with Memory.from_config(config | {"history_db_path": str(folder / "history.db")}) as memory:
        memory.llm, memory.embedding_model = None, Embedder(corpus)
        yield Mem0(memory)


if __name__ == "__main__":
    asyncio.run(workload.run(opened, f"mem0 {version('mem0ai')} on qdrant-client {version('qdrant-client')}"))
