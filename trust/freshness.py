"""How long ago a cell was last vouched for, and whether that is too long for its type. Worked out when reading."""

from sayso.store import kinds
from sayso.store.diff import Header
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


def vouched_us(cell: Header[kinds.Cell], now: Standing) -> int:
    return max(cell.time_us, now.confirmed_us)


def age_days(cell: Header[kinds.Cell], now: Standing, now_us: int) -> float:
    return max(0, now_us - vouched_us(cell, now)) / DAY_US


def fresh_days(cell: Header[kinds.Cell]) -> int:
    return FRESH_DAYS.get(cell.payload.type, FRESH_DAYS["fact"])
