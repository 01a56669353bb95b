"""Cluster policy: the settings that shape derived state, and so must be the same on every node."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Literal, get_args

import msgspec
from msgspec import Meta, Struct

from sayso.store.errors import Invalid
from sayso.store.kinds import PolicyValue, Thousandths, Verb

_Count = Annotated[int, Meta(ge=1, le=1_000_000)]
_Judge = Annotated[str, Meta(pattern=r"\A(\*|[^@*]+)@(\*|[^@*]+)\Z")]

# A value as people read and write it: 0.02, 2, "off", "review", ["owner@*"].
Shown = int | float | str | list[str]


class Policy(Struct, frozen=True):
    """Amounts of trust are in thousandths. None switches a limit off."""

    confirmation_reward: Thousandths = 20
    contradiction_penalty: Thousandths = 50
    tie_limit: Annotated[int, Meta(ge=0, le=1_000_000)] | None = 2
    influence_limit: Thousandths | None = 100
    layer1_confirmers: _Count = 2
    layer2_confirmers: _Count = 4
    min_trust: Thousandths = 400
    demotion_threshold: _Count = 2
    mode: Literal["auto", "review"] = "auto"
    updates: Literal["replace", "dispute"] = "replace"
    witnesses: _Count = 2
    carried_by: tuple[Verb, ...] | None = ("builds-on", "needs", "because")
    judges: tuple[_Judge, ...] = ("owner@*",)

    def is_judge(self, agent: str, node: str) -> bool:
        return not {f"{agent}@{node}", f"{agent}@*", f"*@{node}", "*@*"}.isdisjoint(self.judges)


def _thousandths(text: str) -> int:
    if not re.fullmatch(r"\+?\d?(\.\d{1,3}0*)?", text):
        raise ValueError(text)
    return int(Decimal(text) * 1000)


def _names(text: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in text.split(","))


@dataclass(frozen=True)
class _Form:
    wanted: str
    parse: Callable[[str], PolicyValue]
    scale: int = 1


_FRACTION = _Form("a number from 0 to 1, in steps of 0.001", _thousandths, 1000)
_COUNT = _Form("a whole number, 1 or more", int)
_FORMS = {
    "trust.confirmation_reward": _FRACTION,
    "trust.contradiction_penalty": _Form(
        "a number from -1 to 0, in steps of 0.001", lambda text: _thousandths(text.removeprefix("-")), -1000
    ),
    "trust.tie_limit": _Form("a whole number, or off", int),
    "trust.influence_limit": _Form(f"{_FRACTION.wanted}, or off", _thousandths, 1000),
    "promotion.layer1_confirmers": _COUNT,
    "promotion.layer2_confirmers": _COUNT,
    "promotion.min_trust": _FRACTION,
    "promotion.demotion_threshold": _COUNT,
    "contradiction.mode": _Form("auto or review", str),
    "contradiction.updates": _Form("replace or dispute", str),
    "contradiction.witnesses": _COUNT,
    "contradiction.carried_by": _Form(f"some of {', '.join(get_args(Verb))}, separated by commas; or off", _names),
    "judges": _Form("authors separated by commas, such as owner@*,ana@laptop", _names),
}
KEYS = tuple(_FORMS)


def parse(key: str, shown: Shown) -> PolicyValue:
    """What a Policy diff carries for a value that a person gave."""
    if key not in _FORMS:
        raise Invalid(f"there is no policy named {key!r}; the policies are {', '.join(KEYS)}")
    text = ",".join(shown) if isinstance(shown, list) else str(shown).strip()
    try:
        value = None if text == "off" else _FORMS[key].parse(text)
        msgspec.convert({_field(key): value}, Policy)
    except (ValueError, ArithmeticError):
        raise Invalid(f"{key} cannot be {text!r}: give {_FORMS[key].wanted}") from None
    return value


def from_values(values: Mapping[str, PolicyValue]) -> Policy:
    """A key or a value that this release does not understand leaves the default in force."""
    fields = {}
    for key, value in values.items():
        if key in _FORMS:
            with suppress(msgspec.ValidationError):
                msgspec.convert({_field(key): value}, Policy)
                fields[_field(key)] = value
    return msgspec.convert(fields, Policy)


def value_of(policy: Policy, key: str) -> PolicyValue:
    value: PolicyValue = getattr(policy, _field(key))
    return value


def show(policy: Policy) -> dict[str, Shown]:
    shown: dict[str, Shown] = {}
    for key, form in _FORMS.items():
        match value_of(policy, key):
            case None:
                shown[key] = "off"
            case int(amount) if form.scale != 1:
                shown[key] = amount / form.scale
            case tuple(names):
                shown[key] = list(names)
            case int(value) | str(value):
                shown[key] = value
    return shown


def _field(key: str) -> str:
    return key.rpartition(".")[2]
