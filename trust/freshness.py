"""How long ago a cell was last vouched for, and whether that is too long for its type. Worked out when reading."""

from sayso.store.diff import CellHeader
from sayso.trust.standing import Standing

DAY_US = 86_400 * 10**6
FRESH_DAYS = {
    "task": 14,
    "context": 30,
    "problem": 30,
    "risk": 90,
    "fact": 180,
    "decision": 365,
    "constraint": 365,
    "pattern": 365,
    "preference": 365,
    "resolution": 365,
    "lesson": 730,
}


def age_days(cell: CellHeader, now: Standing, now_us: int, *, or_kept: bool = True) -> float:
    """An author can keep its own cell, so the answer gate does not count that."""
    return max(0, now_us - max(cell.time_us, now.confirmed_us, now.kept_us * or_kept)) / DAY_US


def fresh_days(cell: CellHeader) -> int:
    return FRESH_DAYS.get(cell.payload.type, FRESH_DAYS["fact"])
