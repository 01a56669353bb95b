"""One line of `sayso doctor`."""

from typing import Literal

from msgspec import Struct

Subject = Literal["directory", "files", "disk", "database", "settings", "node", "models", "address", "peers", "clock"]


class Diagnosis(Struct, frozen=True):
    subject: Subject
    state: Literal["ok", "warning", "problem"]
    detail: str
    remedy: str | None = None
