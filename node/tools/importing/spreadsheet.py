"""Keeping a spreadsheet from running or retyping a cell, in a way that import can undo exactly."""

import re

# Where lists are separated by semicolons, a spreadsheet ignores our quotes, and starts a cell after each of these.
_START = r"(^|[;\t\r\n])"
_FORMULA = re.compile(_START + r"""(?=[\s"\0]{0,64}[=+\-@'\uff1d\uff0b\uff0d\uff20]|[\s"\0]{65})""")
_ESCAPED = re.compile(_START + "'")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_RETYPED = re.compile(rf"true|false|#[\w/]+[!?]?|(?=.*\d)(?:[\d\s.,:/%$€£()+\-e]|{_MONTH}|[ap]m)+", re.IGNORECASE)


def escape(text: str) -> str:
    """An apostrophe alone is the empty string, since an empty cell is a field with no value."""
    escaped = _FORMULA.sub(r"\1'", text)
    if not escaped.startswith("'") and (not text or text != text.strip() or _RETYPED.fullmatch(text[:100])):
        return f"'{escaped}"
    return escaped


def unescape(text: str) -> str:
    """Spaces around a cell are its own only after an apostrophe. Others were typed while editing."""
    return _ESCAPED.sub(r"\1", text if text.startswith("'") else text.strip())
