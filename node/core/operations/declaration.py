"""How an operation is declared. Its route, its rights, its signature and its docstring are all that a door knows."""

import inspect
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Concatenate, Literal, ParamSpec, Protocol, TypeVar, cast, get_type_hints, overload

import msgspec

P = ParamSpec("P")
T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)

# What a call costs the node. `none` is answered however busy it is. A `list` has no limit on its length, `models`
# holds candidates while it waits for them, and `slow` may take longer than any timeout.
Load = Literal["none", "light", "list", "models", "slow"]


@dataclass(frozen=True)
class Operation:
    run: Callable[..., Coroutine[Any, Any, Any]]
    method: str
    path: str
    load: Load
    writes: bool = False  # To the shared memory, which a read-only token may not.
    owner_only: bool = False
    repeatable: bool = True  # A client that got no answer may call again. One that takes a `request_id` is given one.
    in_one_namespace: bool = False  # If the call names none, that is the first of a limited token's.
    item_by_item: bool = False  # A bad draft fails only its own item.

    @property
    def name(self) -> str:
        return self.run.__name__

    @property
    def has_a_body(self) -> bool:
        return self.method not in ("GET", "DELETE")

    @cached_property
    def signature(self) -> inspect.Signature:
        """Without `self`."""
        signature = inspect.signature(self.run)
        return signature.replace(parameters=list(signature.parameters.values())[1:])

    @cached_property
    def arguments(self) -> type[msgspec.Struct]:
        """The parameters, as a type to check requests against."""
        hints = get_type_hints(self.run, include_extras=True)
        fields = [
            (name, hints[name]) if parameter.default is parameter.empty else (name, hints[name], parameter.default)
            for name, parameter in self.signature.parameters.items()
        ]
        name = self.name.title().replace("_", "") + "Arguments"
        return msgspec.defstruct(name, fields, kw_only=True, forbid_unknown_fields=True)

    @cached_property
    def result(self) -> Any:
        return get_type_hints(self.run, include_extras=True)["return"]


OPERATIONS: dict[str, Operation] = {}


class Blocks:
    """Marks a class whose operations are called without `await`."""


class Method(Protocol[P, T_co]):
    """An operation as the type checker sees it: its own signature, with or without `await`."""

    @overload
    def __get__(self, instance: Blocks, owner: type, /) -> Callable[P, T_co]: ...
    @overload
    def __get__(self, instance: object, owner: type, /) -> Callable[P, Coroutine[Any, Any, T_co]]: ...


def operation(
    route: str, *, load: Load = "light", **traits: bool
) -> Callable[[Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]], Method[P, T]]:
    """`traits` are fields of `Operation`."""

    def declare(run: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]) -> Method[P, T]:
        method, path = route.split()
        OPERATIONS[run.__name__] = Operation(run, method, path, load, **traits)
        return cast("Method[P, T]", run)

    return declare
