"""A running node. HTTP, the commands, MCP and the clients are doors onto its operations."""

import os
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Self

from sayso.detect.protocols import Classifier, Embedder
from sayso.node import startup
from sayso.node.operations import Everything


class Node(Everything):
    """A member of a cluster, running under trio in this process. Make one with `Node.open`."""

    @classmethod
    @asynccontextmanager
    async def open(
        cls,
        directory: str | os.PathLike[str] | None = None,
        *,
        name: str | None = None,
        join: str | None = None,
        settings: Mapping[str, object] | None = None,
        embedder: Embedder | None = None,
        classifier: Classifier | None = None,
    ) -> AsyncIterator[Self]:
        """Run the node in `directory` until the block ends. An empty one founds a cluster, or joins with a token.

        `settings` takes keys such as "node.listen". An `embedder` or `classifier` stands in for the one they name.
        """
        async with cls._start(startup.Plan(directory, name, join, settings or {}, embedder, classifier)) as node:
            yield node

    @property
    def name(self) -> str:
        return self._runtime.identity.name

    @classmethod
    @asynccontextmanager
    async def _start(cls, plan: startup.Plan) -> AsyncIterator[Self]:
        async with startup.running(plan) as (runtime, api_socket):
            node = cls(runtime)
            if api_socket:
                from sayso.node.api import server

                async with server.serving(node, runtime, api_socket):
                    yield node
            else:
                yield node
