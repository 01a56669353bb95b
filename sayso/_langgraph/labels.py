"""LangGraph's namespaces as sayso's, and back.

The two are one to one, so every namespace on either side can be named from the other. A label may hold "/" and control
characters, and a part of a path may not; a part may hold ".", and a label may not. Such a character is written as a
code on the side that bans it. Text that already looks like one of these codes gains a "25" on that side, and any other
"%" is left alone.
"""

import re

_NOT_IN_A_PART = r"/\x01-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff"
_CODES = r"2[EF]|0[1-9A-F]|[189][0-9A-F]|7F|u202[89A-E]|u206[6-9]|uD[89A-F][0-9A-F]{2}"
_SPECIAL = re.compile(rf"[.{_NOT_IN_A_PART}]|%((?:25)*)({_CODES})")


def to_path(labels: tuple[str, ...]) -> str:
    return "/".join(_SPECIAL.sub(lambda found: _shift(found, 1), label) for label in labels)


def to_labels(path: str) -> tuple[str, ...]:
    return tuple(_SPECIAL.sub(lambda found: _shift(found, -1), part) for part in path.split("/"))


def _shift(found: re.Match[str], step: int) -> str:
    """One step along "/", "%2F", "%252F" and so on. A "." goes the other way."""
    if found[2]:
        point, depth = int(found[2].removeprefix("u"), 16), 1 + len(found[1]) // 2
    else:
        point, depth = ord(found[0]), 0
    depth += -step if point == ord(".") else step
    if depth == 0:
        return chr(point)
    return "%" + "25" * (depth - 1) + (f"{point:02X}" if point <= 0xFF else f"u{point:04X}")
