"""The characters that could break a line, reorder it or drive a terminal, and ways to show them harmlessly."""

import re

_BEYOND_C0 = r"\x7f-\x9f\u2028-\u202e\u2066-\u2069"
_UNSAFE = re.compile(rf"[\x00-\x1f{_BEYOND_C0}\ud800-\udfff]")
RAW_IN_JSON = re.compile(f"[{_BEYOND_C0}]")  # Those that `json.dumps` leaves as they are.


def in_a_line(text: str) -> str:
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def in_json(text: str) -> str:
    """The result reads back as the same value."""
    return RAW_IN_JSON.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
