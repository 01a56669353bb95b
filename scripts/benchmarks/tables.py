"""Markdown tables, and the figures in them."""

import math
from collections.abc import Iterable, Sequence

NOT_RUN = "not run"


def number(value: float | None) -> str:
    """Whole from 100 up, and three significant digits below."""
    if value is None:
        return NOT_RUN
    if math.isinf(value):
        return "never"
    if isinstance(value, int) or not value or abs(value) >= 100:
        return f"{value:,.0f}"
    return f"{value:.{2 - math.floor(math.log10(abs(value)))}f}"


def table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    first, *rest = (f"| {' | '.join(row)} |" for row in (heading, *rows))
    return "\n".join([first, "|---" * len(heading) + "|", *rest])


def dig(result: object, *path: str) -> float | None:
    """A figure in a result, or None if that part was not run."""
    for key in path:
        result = result.get(key) if isinstance(result, dict) else None
    return result


def versions(systems: dict[str, dict]) -> str:
    """What ran, and why the rest did not."""
    ran = dict.fromkeys(each["version"] for each in systems.values() if "version" in each)
    absent: dict[str, list[str]] = {}
    for name, each in systems.items():
        if "not_run" in each:
            absent.setdefault(each["not_run"], []).append(name)
    reasons = [f"Not run: {'; '.join(names)} ({why})." for why, names in absent.items()]
    return " ".join([f"Versions: {', '.join(ran) or 'none'}.", *reasons])
