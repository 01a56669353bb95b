"""Which values a filter admits, and which namespaces a condition matches, by InMemoryStore's rules."""

import operator
from collections.abc import Callable, Mapping
from typing import Any

from langgraph.store.base import MatchCondition

Test = Callable[[Any], bool]

_EQUALITIES = {"$eq": operator.eq, "$ne": operator.ne}
_ORDERS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}


def of_fields(wanted: Mapping[str, Any]) -> Test:
    """Built before anything is read, so that a bad filter fails whatever the memory holds."""
    tests = {name: _of(each) for name, each in wanted.items()}
    return lambda value: isinstance(value, dict) and all(test(value.get(name)) for name, test in tests.items())


def matches(condition: MatchCondition, labels: tuple[str, ...]) -> bool:
    if condition.match_type not in ("prefix", "suffix"):
        raise ValueError(f"Unsupported match type: {condition.match_type}")
    length = len(condition.path)
    if len(labels) < length:
        return False
    end = labels[:length] if condition.match_type == "prefix" else labels[len(labels) - length :]
    return all(wanted in ("*", label) for wanted, label in zip(condition.path, end, strict=True))


def _of(wanted: Any) -> Test:
    if isinstance(wanted, dict):
        if not any(str(name).startswith("$") for name in wanted):
            return of_fields(wanted)
        operations = [_operation(name, operand) for name, operand in wanted.items()]
        return lambda value: all(test(value) for test in operations)
    if isinstance(wanted, list | tuple):
        tests = [_of(each) for each in wanted]
        return lambda value: (
            isinstance(value, list)
            and len(value) == len(tests)
            and all(test(each) for test, each in zip(tests, value, strict=True))
        )
    return lambda value: value == wanted


def _operation(name: str, operand: Any) -> Test:
    if name in _EQUALITIES:
        return lambda value: _EQUALITIES[name](value, operand)
    if name not in _ORDERS:
        raise ValueError(f"Unsupported operator: {name}; use {', '.join(_EQUALITIES | _ORDERS)}")
    if (bound := _number(operand)) is None:
        raise ValueError(f"{name} compares numbers, and {operand!r} is not one")
    # InMemoryStore raises on a field that is no number. Here any agent's note would then break everyone's search.
    return lambda value: (number := _number(value)) is not None and _ORDERS[name](number, bound)


def _number(value: Any) -> float | None:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return None
