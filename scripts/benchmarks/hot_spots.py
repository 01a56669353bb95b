"""Whether an author with a long ledger, or a cell with many disputes, slows writes."""

from functools import partial
from pathlib import Path

import trio

import sayso
from benchmarks import grown
from benchmarks.tables import number, table
from breaking.nodes import require

ROUNDS = 50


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
            "first": await compared(lambda side, at: node.confirm(cell(side, at), agent="first"), 1),
            "confirm": await compared(lambda side, at: node.confirm(cell(side, at), agent=f"agent{at}"), 5),
        }
    return {"entries": entries, "disputes": disputes, "ledger": ledger, "disputed": disputed}


def render(result: dict) -> str:
    ledger, disputed = result["ledger"], result["disputed"]
    rows = {
        f"Write by an author with {result['entries']:,} ledger entries": ledger["add"],
        "Confirming that author's cell": ledger["confirm"],
        "Ruling on their oldest dispute": ledger["ruling"],
        f"Write by the author of a cell with {result['disputes']:,} disputes": disputed["add"],
        "Disputing that cell": disputed["dispute"],
        "Its first confirmation (one sample)": disputed["first"],
        "A later confirmation": disputed["confirm"],
    }
    return table(
        ["Median, ms", "Elsewhere", "Hot spot"],
        ([label, number(ms["cold"]), number(ms["hot"])] for label, ms in rows.items()),
    )
