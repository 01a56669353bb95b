"""Chroma's PersistentClient, with its default index. The three labels are fields of the metadata."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path

import chromadb

from benchmarks.stores import workload
from benchmarks.stores.workload import Corpus, K, Labels, Note


class Chroma:
    def __init__(self, collection: chromadb.Collection, corpus: Corpus) -> None:
        self._collection, self._corpus = collection, corpus

    async def add(self, note: Note) -> None:
        await self.add_many([note])

    async def add_many(self, notes: Sequence[Note]) -> None:
        texts = [note.text for note in notes]
        self._collection.add(
            ids=[str(note.number) for note in notes],
            embeddings=self._corpus.embed(texts),
            documents=texts,
            metadatas=[note.labels for note in notes],
        )

    async def settle(self) -> None:
        """A write is searchable when it returns."""

    async def search(self, text: str, where: Labels) -> list[tuple[str, object]]:
        found = self._collection.query(query_embeddings=self._corpus.embed([text]), n_results=K, where=where or None)
        return list(zip(found["documents"][0], found["metadatas"][0], strict=True))


@asynccontextmanager
async def opened(folder: Path, corpus: Corpus) -> AsyncIterator[Chroma]:
    with chromadb.PersistentClient(folder, chromadb.Settings(anonymized_telemetry=False)) as client:
        # The vectors have length 1, so the default distance, L2, ranks them as the cosine does.
        yield Chroma(client.create_collection("bench", embedding_function=None), corpus)


if __name__ == "__main__":
    asyncio.run(workload.run(opened, f"Chroma {version('chromadb')}"))
