"""How soon each page of the console shows a large store. Usage: measure_console.py [CELLS [DISPUTES]]

The notes are made up, and their vectors are random, so that the store fills in a minute. It needs Chromium.
"""

import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from random import Random
from statistics import median

import numpy as np
import trio

import sayso
from sayso.node.memory.replica import Change
from sayso.store import kinds

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.support.browser import chromium

SETTINGS = {"node.listen": "127.0.0.1:0", "api.listen": "127.0.0.1:0", "contradiction.enabled": False}
PARTS = ("gateway", "worker", "cache", "queue", "database", "scheduler", "proxy", "index")
VERBS = ("listens on port", "times out after", "keeps at most", "retries up to", "is sharded by")


class RandomEmbedder:
    name = "random"

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        return np.random.default_rng(len(texts[0])).standard_normal((len(texts), 384), np.float32)


async def fill(directory: str, cells: int, disputes: int) -> str:
    """Returns the id of a disputed cell."""
    rng, ids = Random(1), []
    async with sayso.Node.open(directory, settings=SETTINGS, embedder=RandomEmbedder()) as node:
        for start in range(0, cells, 1000):
            drafts = [
                sayso.Draft(
                    f"The {rng.choice(PARTS)} of service-{number // 20} {rng.choice(VERBS)} {number}.",
                    f"agent{number % 20}",
                )
                for number in range(start, min(start + 1000, cells))
            ]
            ids += [bytes.fromhex(written.id) for written in await node.add_many(drafts)]
        disputed = rng.sample(ids, 2 * disputes)

        def report(change: Change) -> None:
            for one, other in zip(disputed[::2], disputed[1::2], strict=True):
                change.sign("sayso", kinds.Contradiction(one, other, rng.randint(700, 999), "made-up", 7071))
            for cell_id in rng.sample(ids, cells // 20):
                change.sign(f"agent{rng.randrange(20)}", kinds.Confirmation(cell_id))

        await node._session.commit(report)
        await node.wait(timeout=3600)
    return disputed[0].hex()


def report(what: str, work: Callable[[], object], before: Callable[[], object] = lambda: None) -> None:
    times = []
    for _ in range(3):
        before()
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    print(f"{what}: {median(times):.2f} s, and at most {max(times):.2f}", flush=True)


def measure(directory: str, cell_id: str) -> None:
    with sayso.Client.embed(directory, settings=SETTINGS, embedder=RandomEmbedder()) as memory, chromium() as browser:
        page = browser.new_page()
        page.set_default_timeout(120_000)
        page.goto(memory.sign_in().url)
        page.wait_for_selector(".side")
        base = page.url.partition("#")[0]

        def visit(address: str, shown: str) -> None:
            page.goto(f"{base}#/{address}")
            page.wait_for_selector(shown, state="attached")

        def rule() -> None:
            before = page.inner_text(".queue h2")
            page.keyboard.press("d")
            page.get_by_text(before).wait_for(state="detached")

        report("a ruling, until the next item", rule, lambda: page.wait_for_timeout(1000))
        pages = {
            "review": ".side",
            "memory": ".rows",
            "memory?query=cache+of+service-77": ".rows",
            "memory?type=risk": ".empty",
            "memory?as_of=2020-01-01T00%3A00": ".empty",  # Before every cell, so each one is passed over.
            f"cell/{cell_id}": ".timeline",
            "trust": "path.line",
            "checkup": ".list",
        }
        for address, shown in pages.items():
            report(address[:40], lambda a=address, s=shown: visit(a, s), lambda: visit("cluster", ".picture svg"))


if __name__ == "__main__":
    sizes = [int(each) for each in sys.argv[1:]]
    with tempfile.TemporaryDirectory() as temporary:
        measure(temporary, trio.run(fill, temporary, *sizes, *(100_000, 1000)[len(sizes) :]))
