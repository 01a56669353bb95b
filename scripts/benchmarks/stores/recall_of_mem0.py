"""mem0 is given the notes in order, and then searched for each question. It runs in mem0's environment."""

import asyncio
from pathlib import Path

from benchmarks.pipe import Pipe
from benchmarks.stores import of_mem0
from benchmarks.stores.workload import Corpus, Note


async def main() -> None:
    pipe = Pipe()
    plan, folder = pipe.hear(), Path.cwd()
    async with of_mem0.opened(folder / "store", Corpus(folder)) as store:
        for number, text in enumerate(plan["notes"]):
            await store.add(Note(number, text, {"user": "one"}))
        pipe.say([[text for text, _ in await store.search(question, {})] for question in plan["questions"]])


if __name__ == "__main__":
    asyncio.run(main())
