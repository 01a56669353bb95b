"""Real nodes in this process, with real LMDB and TLS on loopback."""

from contextlib import asynccontextmanager

import trio

from sayso import Node, Refused
from tests.support.standins import NegationClassifier, WordEmbedder

LOOPBACK = {"node.listen": "127.0.0.1:0", "api.listen": "127.0.0.1:0"}
NO_MODELS = {"embedding.enabled": False, "contradiction.enabled": False}
PATIENCE_S = 60


async def until(condition):
    """Wait for an async condition to give something true, and return that."""
    with trio.fail_after(PATIENCE_S):
        while not (result := await condition()):  # noqa: ASYNC110
            await trio.sleep(0.01)
    return result


class Cluster:
    def __init__(self, root, nursery):
        self.root = root
        self.nodes = {}
        self._nursery = nursery
        self._stops = {}

    async def start(self, name, settings=None, join=None, **given):
        """The first node founds the cluster, and the rest are invited by it. A known name is restarted."""
        if join is None and self.nodes and not (self.root / name).exists():
            join = await next(iter(self.nodes.values())).invite(name)
        options = {"embedder": WordEmbedder(), "classifier": NegationClassifier(), **given}
        settings = {**LOOPBACK, "api.enabled": False, **(settings or {})}
        stop, stopped = self._stops[name] = trio.Event(), trio.Event()

        async def run(task_status):
            async with Node.open(self.root / name, name=name, join=join, settings=settings, **options) as node:
                task_status.started(node)
                await stop.wait()
            stopped.set()

        self.nodes[name] = await self._nursery.start(run)
        return self.nodes[name]

    async def start_all(self, *names, **options):
        nodes = [await self.start(name, **options) for name in names]
        await self.settle()
        return nodes

    async def stop(self, name):
        stop, stopped = self._stops.pop(name)
        stop.set()
        await stopped.wait()
        del self.nodes[name]

    async def settle(self, *nodes):
        """Until the nodes, by default all, have empty backlogs and one state, twice running."""
        seen = []

        async def settled():
            try:
                seen.append({(await node.wait(timeout=5)).state_hash for node in nodes or self.nodes.values()})
            except Refused:
                return False
            return len(seen) > 1 and len(seen[-1] | seen[-2]) == 1

        await until(settled)


@asynccontextmanager
async def running_cluster(root):
    async with trio.open_nursery() as nursery:
        cluster = Cluster(root, nursery)
        yield cluster
        for name in list(cluster.nodes):
            await cluster.stop(name)


async def scores(node):
    return {each.author: each.score for each in await node.trust()}


async def linked(node):
    return {peer.name for peer in (await node.status()).peers if peer.connected}


def metric(node, name, **labels):
    return node._runtime.metrics.registry.get_sample_value(f"sayso_{name}", labels) or 0
