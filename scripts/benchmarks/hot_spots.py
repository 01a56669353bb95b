"""Whether an author with a long ledger, a cell with many disputes or backers, or a crowd on one claim, slows writes."""

import time
from collections.abc import Awaitable
from functools import partial
from pathlib import Path

import trio

import sayso
from benchmarks import grown
from benchmarks.tables import number, table
from breaking.nodes import require
from sayso.node.sim.scripted import Scripted
from sayso.store import codec, kinds

ROUNDS = 50
CROWDS = {
    "confirmers": "N agents confirm one cell, CPU-seconds",
    "confirmers_received": "A peer takes those one by one",
    "disputed": "N agents confirm a cell with N disputes",
    "disputed_received": "A peer takes those one by one",
    "two": "N/10 agents write a claim, and N/10 deny it",
    "two_diffs": "Diffs stored for that",
    "two_calls": "Calls of the classifier",
    "two_shown": "Disputes listed",
}


async def measure(root: Path, notes: list[str], *, quick: bool) -> dict:
    entries, disputes = (5000, 100) if quick else (50_000, 1000)
    texts = iter(notes)
    async with sayso.Node.open(root / "hot", settings=grown.UNCHECKED | {"embedding.enabled": False}) as node:

        async def write(agent: str, count: int) -> list[str]:
            return [cell.id for cell in await node.add_many([sayso.Draft(next(texts), agent) for _ in range(count)])]

        async def compared(call, rounds: int = ROUNDS) -> dict[str, float]:
            return await grown.in_turn(rounds, {side: partial(call, side) for side in ("cold", "hot")})

        old = {side: await write(side, 5) for side in ("cold", "hot")}
        oldest = {side: await grown.dispute(node, zip(await write("rival", 5), old[side], strict=True)) for side in old}
        for cells in [await write("hot", 100) for _ in range(entries // grown.AGENTS // 100)]:
            async with trio.open_nursery() as nursery:
                for cell in cells:
                    for agent in range(grown.AGENTS):
                        nursery.start_soon(partial(node.confirm, cell, agent=f"agent{agent}"))
        require((await node.ledger("hot", limit=1)).total >= entries, "the ledger is short")
        fresh = {side: await write(side, ROUNDS) for side in old}
        ledger = {
            "add": await compared(lambda side, at: node.add(next(texts), agent=side)),
            "confirm": await compared(lambda side, at: node.confirm(fresh[side][at], agent="agent0")),
            "ruling": await compared(lambda side, at: node.resolve(oldest[side][at], "conflict"), 5),
        }

        (target,), calm = await write("target", 1), await write("target", ROUNDS)
        await grown.dispute(node, [(cell, target) for cell in await write("rival", disputes)])
        require(len((await node.get(target)).disputes) == disputes, "the disputes are not all open")
        later = {side: await write("rival", ROUNDS) for side in old}

        def cell(side: str, at: int) -> str:
            return target if side == "hot" else calm[at]

        disputed = {
            "add": await compared(lambda side, at: node.add(next(texts), agent="target" if side == "hot" else side)),
            "dispute": await compared(lambda side, at: grown.dispute(node, [(later[side][at], cell(side, at))])),
        }
    sizes = (30, 300) if quick else (100, 1000, 10_000)
    crowds = {str(size): await _crowds(root, size) for size in sizes}
    return {"entries": entries, "disputes": disputes, "ledger": ledger, "disputed": disputed, "crowds": crowds}


async def _crowds(root: Path, size: int) -> dict[str, float]:
    """CPU-seconds for each whole job, with no model."""
    alone = grown.UNCHECKED | {"embedding.enabled": False}

    async def confirm(node: sayso.Node, cell: str) -> None:
        for agent in range(size):
            await node.confirm(cell, agent=f"agent{agent}")

    async def confirmers(node: sayso.Node) -> float:
        return await _cpu_s(confirm(node, (await node.add("The port is 80")).id))

    async def of_a_disputed_cell(node: sayso.Node) -> float:
        cell = await node.add("The port is 80")
        rivals = await node.add_many([sayso.Draft(f"The port is {81 + at}", f"rival{at}") for at in range(size)])
        await grown.dispute(node, [(each.id, cell.id) for each in rivals])
        return await _cpu_s(confirm(node, cell.id))

    spent = {}
    for name, job in (("confirmers", confirmers), ("disputed", of_a_disputed_cell)):
        async with sayso.Node.open(root / f"{name}{size}", settings=alone) as node:
            folder, spent[name] = await grown.twin(node, root / f"{name}{size}-peer"), await job(node)
            diffs, state = await _diffs(node), (await node.status()).state_hash
        async with sayso.Node.open(folder, settings=alone) as peer:
            first = next(
                at for at, diff in enumerate(diffs) if codec.parse(diff).header.kind == kinds.Confirmation.kind
            )
            await _take(peer, diffs[:first], 1000)
            spent[f"{name}_received"] = await _cpu_s(_take(peer, diffs[first:], 1))
            require((await peer.status()).state_hash == state, "the two nodes differ")
    return spent | await _two_crowds(root, size // 10)


async def _two_crowds(root: Path, size: int) -> dict[str, float]:
    """The two sides write in turn, and each waits for its check."""
    models = _Counting()

    async def write(node: sayso.Node) -> None:
        for at in range(size):
            await node.add("The port is 80", agent=f"pro{at}", wait=True)
            await node.add("The port is 90", agent=f"con{at}", wait=True)

    async with sayso.Node.open(root / f"two{size}", settings=grown.CHECKED, embedder=models, classifier=models) as node:
        models.calls = 0
        spent = await _cpu_s(write(node))
        shown, diffs = len(await node.conflicts()), (await node.status()).diffs
    return {"two": spent, "two_diffs": diffs, "two_calls": models.calls, "two_shown": shown}


class _Counting(Scripted):
    """The simulator's models, made to pass a real node's self-test."""

    def __init__(self) -> None:
        super().__init__(0, 1.0, 0.0)
        self.calls = 0

    def classify(self, prior: str, new: str) -> sayso.Judgement:
        self.calls += 1
        return sayso.Judgement(sayso.Stance.NEUTRAL, 0.99) if "written in" in new else super().classify(prior, new)


async def _cpu_s(call: Awaitable[object]) -> float:
    return await grown.timed_ms(call, time.process_time) / 1000


async def _diffs(node: sayso.Node) -> list[bytes]:
    pages = [await node.read_diffs()]
    while pages[-1].after:
        pages.append(await node.read_diffs(after=pages[-1].after))
    return [diff for page in pages for diff in page.diffs]


async def _take(node: sayso.Node, diffs: list[bytes], at_once: int) -> None:
    for start in range(0, len(diffs), at_once):
        await node.add_diffs(diffs[start : start + at_once])


def render(result: dict) -> str:
    ledger, disputed = result["ledger"], result["disputed"]
    rows = {
        f"Write by an author with {result['entries']:,} ledger entries": ledger["add"],
        "Confirming that author's cell": ledger["confirm"],
        "Ruling on their oldest dispute": ledger["ruling"],
        f"Write by the author of a cell with {result['disputes']:,} disputes": disputed["add"],
        "Disputing that cell": disputed["dispute"],
    }
    spots = table(
        ["Median, ms", "Elsewhere", "Hot spot"],
        ([label, number(ms["cold"]), number(ms["hot"])] for label, ms in rows.items()),
    )
    crowds = result["crowds"]
    figures = ([label, *(number(each[name]) for each in crowds.values())] for name, label in CROWDS.items())
    return f"{spots}\n\n{table(['N', *(f'{int(size):,}' for size in crowds)], figures)}"
