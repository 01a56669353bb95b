"""A node's operations as methods of something else, with their signatures and docstrings."""

from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


class Blocks(Protocol):
    def _block_on(self, method: Callable[..., Coroutine[Any, Any, T]], *arguments: Any, **options: Any) -> T: ...


class Awaits(Protocol):
    async def _await(self, method: Callable[..., Coroutine[Any, Any, T]], *arguments: Any, **options: Any) -> T: ...


def blocking(method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]) -> Callable[Concatenate[Blocks, P], T]:
    @wraps(method)
    def call(self: Blocks, /, *arguments: P.args, **options: P.kwargs) -> T:
        return self._block_on(method, *arguments, **options)

    return call


def awaiting(
    method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate[Awaits, P], Coroutine[Any, Any, T]]:
    @wraps(method)
    async def call(self: Awaits, /, *arguments: P.args, **options: P.kwargs) -> T:
        return await self._await(method, *arguments, **options)

    return call
