"""From a note's fields to a checked draft. A table holds only strings, so any field may come as a string."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import msgspec
from msgspec.structs import replace

from sayso.node.memory import drafts
from sayso.node.memory.views import EPOCH, Draft, Row
from sayso.node.tools.importing import dates, json_files, records
from sayso.node.tools.importing.source import Source, blaming
from sayso.store.errors import Invalid

MAX_IGNORED_FIELDS = 20

_WITHDRAWN = ("expired", "superseded", "retracted", "archived", "wrong", "distrusted", "forgotten")
_TRUTH = dict.fromkeys(("true", "yes", "y", "t", "1", "on", "wahr", "vrai", "verdadero"), True) | dict.fromkeys(
    ("false", "no", "n", "f", "0", "off", "falsch", "faux", "falso"), False
)
_BLANK = ("", "null", "\\n")
# "n/a" can mean no expiry or no tags. Every note has a type, a salience and consent, so for those it is an error.
_ABSENT = dict.fromkeys(("type", "salience", "consent"), _BLANK) | dict.fromkeys(
    ("tags", "metadata", "expires_at", "said_at", "created_at", "written_at"),
    (*_BLANK, "none", "nan", "n/a", "na", "-"),
)
_LAST_DAY_NAMES = ("expirationdate", "expirydate", "expireson")  # A note is live through the day that these give.


@dataclass(frozen=True)
class Choices:
    """The options of `sayso import` that change which notes a file gives."""

    agent: str | None = None
    namespace: str | None = None
    format: str | None = None
    date_order: dates.Order | None = None


class Drafter:
    def __init__(self, source: Source, choices: Choices) -> None:
        self.ignored_fields: set[str] = set()
        self._source = source
        self._order = choices.date_order
        given = {"agent": choices.agent, "namespace": choices.namespace}
        self._defaults = {name: value for name, value in given.items() if value is not None}

    def draft(self, record: records.Fields, row: Row) -> tuple[Draft, Row]:
        """Of a note that the file has as withdrawn, only its author and its namespace are read."""
        layout = records.layout(tuple(record))
        if len(self.ignored_fields) < MAX_IGNORED_FIELDS:
            self.ignored_fields.update(name[:40] for name in layout.ignored[:MAX_IGNORED_FIELDS])
        exported = layout.status and re.fullmatch(r"[0-9a-f]{64}", str(record.get("id")))
        row = replace(row, name=record["id"]) if exported else row
        if layout.status and _is_withdrawn(record[layout.status]):
            row = replace(row, standing="withdrawn")
        elif layout.outdated and _TRUTH.get(str(record[layout.outdated]).strip().lower()):
            row = replace(row, standing="outdated")
        fields = {
            field: record[name]
            for field, name in layout.names.items()
            if not _is_absent(field, record[name], exported=bool(layout.status))
        }
        if row.standing == "withdrawn":
            fields = {name: fields[name] for name in fields.keys() & {"author", "namespace"}} | {"text": "withdrawn"}
        if "text" not in fields:
            raise Invalid("the text is empty" if "text" in layout.names else 'there is no "text" field')
        for field, value in fields.items():
            with blaming(spelled := layout.names.get(field, field)):
                fields[field] = self._read(field, value, spelled)
        if exported:
            fields["copy_of"] = record["id"]
        if "author" in fields:
            fields["agent"] = fields.pop("author")
        created, written = fields.pop("created_at", None), fields.pop("written_at", None)
        if created and isinstance(fields.setdefault("metadata", {}), dict):
            fields["metadata"] = {"created_at": created.isoformat().replace("+00:00", "Z")} | fields["metadata"]
        now = datetime.now(UTC)
        if fields.get("said_at", now) > now:
            if not exported:  # An export may come from a clock that is ahead.
                raise Invalid(f"{layout.names['said_at']}: it is in the future, and must be when the note was true")
            del fields["said_at"]
        if (said := created or written) and EPOCH <= said <= now:  # A date outside this range is only metadata.
            fields.setdefault("said_at", said)
        try:
            draft = msgspec.convert(self._defaults | fields, Draft)
        except (msgspec.ValidationError, UnicodeError) as error:
            raise Invalid(drafts.explain(error).replace("agent: ", "author: ")) from None
        drafts.prepare(draft)
        return draft, row

    def _read(self, field: str, value: Any, spelled: str) -> Any:
        """A value that no case converts is returned unchanged, for `msgspec.convert` to check."""
        match field, value:
            case "expires_at", str() if records.bare(spelled) in _LAST_DAY_NAMES and dates.is_a_day(value):
                return dates.end_of(dates.read(value, self._order))
            case "expires_at" | "said_at" | "created_at" | "written_at", _:
                return self._moment(value)
            case "author", str():
                return re.sub(r"@[\w.-]+$", "", value.strip(" "))
            case "type", str():
                return value.strip().lower()
            case "salience", str():
                return _salience(value)
            case "consent", str() | int():
                if (truth := _TRUTH.get(str(value).strip().lower())) is None:
                    raise Invalid(f"{str(value)[:40]!r} is neither true nor false")
                return truth
            case "tags", str() if not value.lstrip().startswith("["):
                return [tag.strip() for tag in re.split(r"[,;|\n]", value) if tag.strip()]
            case "tags" | "metadata", str():
                return json_files.parse(value)
        return value

    def _moment(self, value: object) -> datetime:
        moment = dates.read(value, self._order)
        if moment.tzinfo is None:
            self._source.warn("times with no timezone are taken as UTC")
        return moment.replace(tzinfo=moment.tzinfo or UTC)


def _is_absent(field: str, value: object, *, exported: bool) -> bool:
    if not isinstance(value, str):
        return value is None
    if field in _ABSENT:
        return value.strip().lower() in _ABSENT[field]
    return not value and field != "value" and not (exported and field in ("key", "source"))


def _is_withdrawn(status: object) -> bool:
    word = str(status or "live").strip().lower()
    if word != "live" and word not in _WITHDRAWN:
        raise Invalid(f"status: {word[:40]!r} is not a cell's status, such as live or retracted")
    return word != "live"


def _salience(spelled: str) -> float:
    """A salience is at most 1, so a comma in it can only be a decimal one."""
    number = spelled.strip()
    try:
        return float(number.removesuffix("%").replace(",", ".")) / (100 if number.endswith("%") else 1)
    except ValueError:
        raise Invalid(f"{spelled[:40]!r} is not a number from 0 to 1") from None
