"""What `sayso doctor` has to say about one thing."""

from typing import Literal

from msgspec import Struct

Subject = Literal["directory", "files", "disk", "database", "settings", "node", "models", "address", "peers", "clock"]


class Finding(Struct, frozen=True):
    subject: Subject
    state: Literal["ok", "warning", "problem"]
    detail: str
    remedy: str | None = None
