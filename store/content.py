"""The body of a diff: a cell's words, or the reason given for a ruling. `forget` erases it."""

import json
import math

from msgspec import Struct

from sayso.store import limits
from sayso.store.errors import Invalid, TooLarge


class Content(Struct, frozen=True, omit_defaults=True, gc=False):
    text: str
    key: str | None = None
    tags: tuple[str, ...] = ()
    source: str | None = None
    value: str | None = None  # JSON text, which keeps numbers that msgpack cannot.
    metadata: str | None = None  # The JSON text of an object.

    def check(self) -> None:
        if not self.text:
            raise Invalid("the text is empty")
        limits.check_size("the text", self.text, limits.MAX_TEXT_BYTES)
        if self.key:
            limits.check_size("the key", self.key, limits.MAX_KEY_BYTES)
        if self.source:
            limits.check_size("the source", self.source, limits.MAX_SOURCE_BYTES)
        if len(self.tags) > limits.MAX_TAGS:
            raise TooLarge(f"there are {len(self.tags)} tags, over the limit of {limits.MAX_TAGS}")
        for tag in self.tags:
            limits.check_size("a tag", tag, limits.MAX_TAG_BYTES)
        limits.check_size("value plus metadata", (self.value or "") + (self.metadata or ""), limits.MAX_JSON_BYTES)
        if self.value is not None:
            _parse("the value", self.value)
        if self.metadata is not None and not isinstance(_parse("the metadata", self.metadata), dict):
            raise Invalid("the metadata must be a JSON object")


def _whole_number(digits: str) -> int:
    if len(digits.removeprefix("-")) > limits.MAX_DIGITS:
        raise TooLarge(f"a number in the value or metadata is over the limit of {limits.MAX_DIGITS} digits")
    return int(digits)


def _finite(number: str) -> float:
    if not math.isfinite(value := float(number)):
        raise ValueError(f"{number[:20]} is out of range")
    return value


_decode = json.JSONDecoder(parse_int=_whole_number, parse_float=_finite, parse_constant=_finite).decode


def _parse(what: str, text: str) -> object:
    """Python reads NaN and lone surrogates, which no client could be sent."""
    limits.check_json_nesting(what, text)
    try:
        value = _decode(text)
        if "\\u" in text:
            limits.to_json(what, value).encode()
    except ValueError as error:
        raise Invalid(f"{what} is not JSON: {error}") from None
    return value
