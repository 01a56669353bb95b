"""All that a tool needs of a transport, and the rules that both transports keep."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from sayso.node.memory.views import OWNER
from sayso.store import limits
from sayso.store.errors import Forbidden, Unavailable


@dataclass(frozen=True)
class Caller:
    """One agent's way to the node's operations."""

    send: Callable[[str, dict[str, Any]], Awaitable[Any]]
    namespace: str | None = None  # For a call that names none. It is a default, and only a token is a fence.

    async def __call__(self, operation: str, **arguments: Any) -> Any:
        """An argument that is None is left to the node's default."""
        return await self.send(operation, {name: value for name, value in arguments.items() if value is not None})

    def within(self, namespace: str | None) -> str | None:
        return namespace or self.namespace


def check(agent: str, namespace: str | None) -> None:
    limits.check_agent_name(agent)
    if agent == OWNER:
        raise Forbidden(
            f"a model may not act as {OWNER}, who is a judge: give it a name of its own, "
            "and add that to the policy `judges` if it is to rule on disputes"
        )
    if namespace is not None:
        limits.check_namespace(namespace)


@contextmanager
def importing_the_sdk() -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        if not (error.name or "").startswith("mcp"):
            raise
        raise Unavailable(
            "MCP needs version 2 of the `mcp` package: run `pip install '.[mcp]'` in sayso's clone"
        ) from None
