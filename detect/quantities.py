"""Numbers, amounts, dates and times of day, each reduced to one spelling: "an hour" and "60 minutes" are equal."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

_SPELLINGS: tuple[tuple[str, str, float], ...] = (
    ("ms millisecond", "time", 0.001),
    ("s sec second", "time", 1),
    ("min minute", "time", 60),
    ("h hr hour", "time", 3600),
    ("d day", "time", 86400),
    ("week", "time", 7 * 86400),
    ("month", "time", 30 * 86400),
    ("yr year", "time", 365 * 86400),
    ("byte", "size", 1),
    ("kb kib kilobyte", "size", 2**10),
    ("mb mib megabyte", "size", 2**20),
    ("gb gib gigabyte", "size", 2**30),
    ("tb tib terabyte", "size", 2**40),
    ("kbit kilobit", "bits", 2**10),
    ("mbit megabit", "bits", 2**20),
    ("gbit gigabit", "bits", 2**30),
    ("tbit terabit", "bits", 2**40),
    ("mm millimetre millimeter", "length", 0.001),
    ("cm centimetre centimeter", "length", 0.01),
    ("metre meter", "length", 1),
    ("km kilometre kilometer", "length", 1000),
    ("mg milligram", "mass", 0.001),
    ("g gram", "mass", 1),
    ("kg kilogram", "mass", 1000),
    ("% percent", "share", 1),
)
_UNITS = {name: (dimension, factor) for names, dimension, factor in _SPELLINGS for name in names.split()}
_CALENDAR = (_UNITS["month"], _UNITS["year"])
_CALENDAR_SLACK = 0.02  # A year is 12 months, 52 weeks or 365 days.
_MOST_AMOUNTS = 32  # Of one text.
_RATES = {"hourly": "hour", "daily": "day", "weekly": "week", "monthly": "month", "yearly": "year", "annually": "year"}

_SMALL = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_NUMERALS = {name: value for value, name in enumerate(f"{_SMALL}seventeen eighteen nineteen".split())}
_NUMERALS |= {name: 10 * value for value, name in enumerate(_TENS.split(), start=2)}
_SCALES = {"dozen": 12, "hundred": 100, "thousand": 1e3, "k": 1e3, "million": 1e6, "billion": 1e9}
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")

_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?"
    r"|nov(?:ember)?|dec(?:ember)?)"
)
_UNIT = "|".join(sorted(_UNITS, key=len, reverse=True))
_NUMBER = r"-?\d{1,3}(?:,\d{3}){1,5}(?:\.\d{1,9})?|-?\d{1,15}(?:\.\d{1,9})?"
_SPELLED = rf"(?:{'|'.join(_TENS.split())})[- ](?:{'|'.join(_SMALL.split()[1:10])})|{'|'.join(_NUMERALS)}"
_PATTERN = re.compile(
    rf"""(?<![\w./:@=#-])(?:
      (?P<iso>\d{{4}}-\d\d-\d\d)
    | (?:(?P<day>\d\d?)(?:st|nd|rd|th)?\ (?:of\ )?(?P<month>{_MONTH})
        |(?P<month2>{_MONTH})\ (?P<day2>\d\d?)(?:st|nd|rd|th)?)(?:,?\ (?P<year>\d{{4}}))?
    | (?P<hour>\d\d?)(?::(?P<minute>\d\d)(?:\ ?(?P<half>[ap])\.?m)?|\ ?(?P<half2>[ap])\.?m)
    | (?P<rate>{"|".join(_RATES)})
    | (?P<article>half\ an?|an?|every|each)\ (?P<whole>minute|hour|day|week|month|year)
    | (?P<number>{_NUMBER}|{_SPELLED})(?:\ ?(?P<scale>{"|".join(_SCALES)}))?(?:[- ]?(?P<unit>{_UNIT})s?)?
    )(?!\w|[./:@-]\d)""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)


@dataclass(frozen=True, slots=True)
class Quantity:
    dimension: str
    value: float
    unit: float = 1
    decimals: str = ""  # As written, since version 3.10 is not version 3.1.

    def equals(self, other: "Quantity") -> bool:
        if self.dimension != other.dimension:
            return False
        if self.dimension == "count" and self.decimals.strip("0") and self.decimals != other.decimals:
            return False
        if self.unit == other.unit:
            return self.value == other.value
        if self.dimension in ("size", "bits") and math.isclose(self._in_thousands(), other._in_thousands()):
            return True
        calendar = any((each.dimension, each.unit) in _CALENDAR for each in (self, other))
        return math.isclose(self.value, other.value, rel_tol=_CALENDAR_SLACK if calendar else 1e-9)

    def _in_thousands(self) -> float:
        """The size if a kilobyte is 1000 bytes, and not 1024."""
        return self.value / self.unit * math.pow(1000, math.log2(self.unit) / 10)

    def spelled_in(self, unit: float) -> str:
        """Such as "90 minutes", given the size of a minute."""
        name = [name for name, size in _UNITS.items() if size == (self.dimension, unit)][-1]
        return f"{self.value / unit:.10g} {name}s"


def find_quantities(text: str) -> Iterator[tuple[int, int, Quantity]]:
    """Yield the start, the end and the value of each quantity. Digits inside an identifier are not one."""
    for match in _PATTERN.finditer(text):
        parts = {key: part.lower() for key, part in match.groupdict("").items()}
        if match["unit"] in ("Kb", "Mb", "Gb", "Tb"):
            parts["unit"] += "it"
        yield match.start(), match.end(), _read(parts)


def in_one_spelling(prior: str, new: str) -> tuple[str, str]:
    """The texts with equal amounts spelled alike, and rival ones in one unit. No model can convert units."""
    new = _spelled_as_in(new, prior)
    return _spelled_as_in(prior, new), new


def _spelled_as_in(text: str, other: str) -> str:
    theirs = [(other[start:end], amount) for start, end, amount in islice(find_quantities(other), _MOST_AMOUNTS)]
    for start, end, own in reversed(list(islice(find_quantities(text), _MOST_AMOUNTS))):
        spelling = text[start:end]
        equal = [its for its, amount in theirs if own.equals(amount) and _recurs(its) == _recurs(spelling)]
        units = [amount.unit for _, amount in theirs if amount.dimension == own.dimension]
        if equal:
            spelling = spelling if spelling in equal else equal[0]
        elif units and min(units) < own.unit and own.unit not in units:
            spelling = "every " * _recurs(spelling) + own.spelled_in(min(units))
        text = text[:start] + spelling + text[end:]
    return text


def _recurs(spelling: str) -> bool:
    return spelling.lower() in _RATES or spelling.lower().startswith(("every ", "each "))


def _read(parts: dict[str, str]) -> Quantity:
    if parts["iso"]:
        return Quantity("date", int(parts["iso"].replace("-", "")))
    if month := parts["month"] or parts["month2"]:
        day = int(parts["day"] or parts["day2"])
        return Quantity("date", int(parts["year"] or 0) * 10_000 + (_MONTHS.index(month[:3]) + 1) * 100 + day)
    if parts["hour"]:
        hour = int(parts["hour"])
        if half := parts["half"] or parts["half2"]:
            hour = hour % 12 + (12 if half == "p" else 0)
        return Quantity("clock", hour * 60 + int(parts["minute"] or 0))
    if whole := parts["whole"] or _RATES.get(parts["rate"]):
        dimension, unit = _UNITS[whole]
        return Quantity(dimension, unit / 2 if parts["article"].startswith("half") else unit, unit)
    number = parts["number"]
    value = sum(_NUMERALS[name] for name in re.split("[- ]", number)) if number[0].isalpha() else None
    amount = float(number.replace(",", "")) if value is None else value
    dimension, unit = _UNITS.get(parts["unit"], ("count", 1))
    decimals = "" if parts["scale"] else number.partition(".")[2]
    return Quantity(dimension, amount * _SCALES.get(parts["scale"], 1) * unit, unit, decimals)
