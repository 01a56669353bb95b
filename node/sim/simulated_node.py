"""One simulated node, as a user's test sees it."""

from typing import Any

from sayso.node.core.operations import AsyncProxy, BlockingProxy, Operation
from sayso.node.sim.cluster import Cluster
from sayso.node.sim.host import Host


class SimulatedNode(BlockingProxy):
    """Has the operations of `sayso.Node`, without `await`. Virtual time passes until each is answered.

    `awaitable` has them with it, under any event loop, for an agent that was written against `Node`.
    """

    def __init__(self, cluster: Cluster, host: Host) -> None:
        self.name = host.name
        self.awaitable: AsyncProxy = _Awaitable(self)
        self._cluster = cluster
        self._host = host

    def _call(self, operation: Operation, /, *arguments: Any, **options: Any) -> Any:
        return self._cluster.call(self._host, lambda node: operation.run(node, *arguments, **options))


class _Awaitable(AsyncProxy):
    def __init__(self, node: SimulatedNode) -> None:
        self._node = node

    async def _call(self, operation: Operation, /, *arguments: Any, **options: Any) -> Any:
        return self._node._call(operation, *arguments, **options)
