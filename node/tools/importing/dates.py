"""Dates as people spell them. dateutil fills in a missing day and guesses at 03/04/2026, where this refuses."""

import re
from datetime import UTC, datetime, timedelta, timezone
from typing import Literal

from sayso.node.tools.importing.source import unless_given
from sayso.store.errors import Invalid

Order = Literal["dmy", "mdy"]

_MONTHS = "january february march april may june july august september october november december"
_MONTH = {name[:size]: number for number, name in enumerate(_MONTHS.split(), 1) for size in (3, 4, 9)}
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ")
_TIME = re.compile(
    r"(?:,? (?:at )?|t)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?"
    r" ?(?:(?P<half>[ap])\.?m\.?)? ?(?P<utc>z|utc|gmt)? ?(?:(?P<sign>[+-])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?$"
)


def read(given: object, order: Order | None = None) -> datetime:
    """The result has no timezone if the spelling has none."""
    spelled = " ".join(str(given).split())
    try:
        if re.fullmatch(r"\d{9,10}(\.\d+)?|\d{12,13}", spelled):
            return datetime.fromtimestamp(float(spelled) / (1000 if float(spelled) > 1e11 else 1), UTC)
        if re.fullmatch(r"\d{8}(T.*)?", spelled):
            return datetime.fromisoformat(spelled)
        return _read(spelled, order)
    except (ValueError, OverflowError):
        raise Invalid(f"{spelled[:60]!r} is not a date: write it as 2030-01-31 or 2030-01-31T09:00:00Z") from None


def is_a_day(spelled: str) -> bool:
    """Whether a date has no time of day. A Unix time has one."""
    return not re.search(r":|\d{9}|\dT\d", spelled)


def end_of(day: datetime) -> datetime:
    return min(day, datetime.max - timedelta(days=1)).replace(tzinfo=UTC) + timedelta(days=1)  # noqa: DTZ901


def _read(spelled: str, order: Order | None) -> datetime:
    rest = _WEEKDAY.sub("", spelled.lower())
    clock = _TIME.search(rest)
    year, month, day = _day(rest[: clock.start()] if clock else rest, spelled, order)
    hour, minute, second = (int((clock and clock[part]) or 0) for part in ("hour", "minute", "second"))
    zone, microsecond = None, 0
    if clock:
        microsecond = int((clock["fraction"] or "")[:6].ljust(6, "0"))
        if clock["half"]:
            if not 1 <= hour <= 12:
                raise ValueError(hour)
            hour = hour % 12 + 12 * (clock["half"] == "p")
        if clock["sign"] or clock["utc"]:
            offset = timedelta(hours=int(clock["hours"] or 0), minutes=int(clock["minutes"] or 0))
            zone = timezone(-offset if clock["sign"] == "-" else offset)
    return datetime(year, month, day, hour, minute, second, microsecond, zone)


def _day(date: str, spelled: str, order: Order | None) -> tuple[int, int, int]:
    parts = re.split(r"[ ,./-]+", re.sub(r"(?<=\d)(?:st|nd|rd|th)\b(?: of)?", "", date).strip(" ."))
    first, second, third = parts
    if len(first) == 4 and first.isdigit():
        return int(first), _MONTH.get(second) or int(second), int(third)
    if len(third) not in (2, 4):
        raise ValueError(third)
    year = int(third) if len(third) == 4 else int(third) + (2000 if int(third) < 69 else 1900)
    if first in _MONTH:
        return year, _MONTH[first], int(second)
    if second in _MONTH:
        return year, _MONTH[second], int(first)
    one, other = int(first), int(second)
    if order is None:
        if len(third) == 4 and ("." in date or one > 12 or one == other):  # Nobody puts the month first with dots.
            order = "dmy"
        elif other > 12 and (len(third) == 4 or one <= 12):
            order = "mdy"
        else:
            error = Invalid(f"{spelled!r} could be more than one date: write it as 2030-01-31")
            raise unless_given("--dates dmy or --dates mdy", error)
    return (year, other, one) if order == "dmy" else (year, one, other)
