"""A sayso node with its models off. A message is delivered once it is committed to disk."""

import os
from collections.abc import Sequence
from importlib.metadata import version

import trio

import sayso
from benchmarks.members.member import Member, now
from benchmarks.pipe import Pipe
from sayso.node.memory.views import MAX_BATCH
from sayso.store.tables import Table, Txn

SETTINGS = {
    "contradiction.enabled": False,
    "embedding.enabled": False,
    "api.enabled": False,
    "node.listen": "127.0.0.1:0",
}


class Sayso(Member):
    def __init__(self, node: sayso.Node, singly: bool) -> None:
        super().__init__()
        self._node, self._singly = node, singly

    async def watch(self) -> None:
        """The public API has no callback for a commit, so this waits for a condition that never holds.

        The nth cell is taken for the nth message, which spares reading them. Their texts are checked after the kill.
        """

        def note(txn: Txn) -> bool:
            self._arrived |= dict.fromkeys(range(len(self._arrived), txn.count(Table.CELLS)), now())
            return False

        await self._node._runtime.core.waiters.until(note)

    async def invite(self, name: str) -> str:
        return await self._node.invite(name)

    async def peers(self) -> int:
        return sum(bool(peer.connected and peer.in_sync) for peer in (await self._node.status()).peers)

    async def progress(self) -> dict:
        """What `sayso status` shows."""
        status = await self._node.status()
        return {"cells": status.cells, "diffs": status.diffs, "behind": status.behind}

    async def fetched(self) -> int:
        """Diffs that peers have sent since this process started, duplicates included."""
        (family,) = self._node._runtime.metrics.diffs_received.collect()
        return int(sum(sample.value for sample in family.samples if sample.name.endswith("_total")))

    async def _publish(self, messages: Sequence[str]) -> list[str]:
        ids = [""] * len(messages)

        async def add(at: int) -> None:
            ids[at] = (await self._node.add(messages[at])).id

        if len(messages) == 1:
            await add(0)
        elif self._singly:
            async with trio.open_nursery() as nursery:
                for at in range(len(messages)):
                    nursery.start_soon(add, at)
        else:
            for at in range(0, len(messages), MAX_BATCH):
                written = await self._node.add_many([sayso.Draft(text) for text in messages[at : at + MAX_BATCH]])
                ids[at : at + MAX_BATCH] = [cell.id for cell in written]
        return ids


async def main() -> None:
    pipe = Pipe()
    plan, release = pipe.hear(), f"sayso {version('sayso')}"
    token = plan["join"][0] if plan["join"] else None
    async with (
        sayso.Node.open("data", name=plan["name"], join=token, settings=SETTINGS) as node,
        trio.open_nursery() as nursery,
    ):
        member = Sayso(node, plan.get("singly", False))
        nursery.start_soon(member.watch)
        await member.serve(pipe, pid=os.getpid(), version=release, started=now())
        nursery.cancel_scope.cancel()


if __name__ == "__main__":
    trio.run(main)
