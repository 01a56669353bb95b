"""A running node. HTTP, the commands, MCP and the clients are doors onto its operations."""

import os
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from datetime import datetime
from typing import Self

from sayso.detect.protocols import Classifier, Embedder
from sayso.node.core.operations import Operations
from sayso.node.runtime import startup
from sayso.node.runtime.runtime import Runtime


class Node(Operations):
    """A member of a cluster, running under trio in this process. Make one with `Node.open`."""

    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime.core)
        self._runtime = runtime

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
        clock: Callable[[], datetime] | None = None,
    ) -> AsyncIterator[Self]:
        """Run the node in `directory` until the block ends. An empty one founds a cluster, or joins with a token.

        `settings` takes keys such as "node.listen". An `embedder` or `classifier` stands in for the one they name,
        and a `clock` for the machine's.
        """
        options = startup.StartOptions(directory, name, join, settings or {}, embedder, classifier, clock)
        async with cls._start(options) as node:
            yield node

    @property
    def name(self) -> str:
        return self._runtime.identity.name

    @property
    def unsent(self) -> int | None:
        """Once the block has ended: the diffs that the node could not hand to a peer. Until then, None."""
        return self._runtime.handover.left

    @classmethod
    @asynccontextmanager
    async def _start(cls, options: startup.StartOptions) -> AsyncIterator[Self]:
        async with startup.running(options) as (runtime, api_socket):
            node = cls(runtime)
            if api_socket:
                from sayso.node.doors.http import server

                async with server.serving(runtime, api_socket):
                    yield node
            else:
                yield node
