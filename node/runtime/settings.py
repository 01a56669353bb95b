"""Local settings. Each layer overrides the last: defaults, sayso.toml, SAYSO_* variables, then the caller's own."""

import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal

import msgspec
import tomlkit
from msgspec import Struct

from sayso.detect.settings import AnswerSettings, ContradictionSettings, EmbeddingSettings, ScanSettings
from sayso.gossip.settings import GossipSettings
from sayso.node.runtime import addresses
from sayso.store.errors import Invalid, Unavailable
from sayso.store.files import write_privately
from sayso.trust import policy


class NodeSettings(Struct, frozen=True):
    # Where peers connect. Empty is port 7470, or a free one: on loopback while alone, and then on every interface.
    listen: str = ""
    # What peers should dial, where that is not an address of this machine: a DNS name, or a forwarded port.
    advertise: str = ""
    # Off, this node never votes against a peer's report. For a node whose classifier is weaker than its peers'.
    dissent: bool = True

    def __post_init__(self) -> None:
        for address in filter(None, (self.listen, self.advertise)):
            addresses.split(address)


class ApiSettings(Struct, frozen=True):
    enabled: bool = True
    # Empty is 127.0.0.1:7471, or a free port if that is taken.
    listen: str = ""
    # Names, separated by commas, by which clients may reach the API, beside localhost and IP addresses.
    hosts: str = ""
    # auto is TLS wherever the API listens beyond loopback. Off there suits only a proxy in front that has it.
    tls: Literal["auto", "on", "off"] = "auto"
    # PEM files. Without them the node makes a certificate of its own, api.crt, which clients must be given.
    certificate: str = ""
    key: str = ""

    @property
    def names(self) -> set[str]:
        return {name.strip().lower() for name in self.hosts.split(",")} - {""}

    def __post_init__(self) -> None:
        if self.listen:
            addresses.split(self.listen)
        if bool(self.certificate) != bool(self.key):
            raise ValueError("api.certificate and api.key go together")


class LogSettings(Struct, frozen=True):
    format: Literal["text", "json"] = "text"
    # debug adds a line for each request and each refused connection.
    level: Literal["debug", "info", "warning", "error"] = "info"


class Settings(Struct, frozen=True):
    node: NodeSettings = NodeSettings()
    api: ApiSettings = ApiSettings()
    gossip: GossipSettings = GossipSettings()
    embedding: EmbeddingSettings = EmbeddingSettings()
    contradiction: ContradictionSettings = ContradictionSettings()
    answers: AnswerSettings = AnswerSettings()
    scan: ScanSettings = ScanSettings()
    log: LogSettings = LogSettings()


_SECTIONS: dict[str, Any] = {field.name: field.type for field in msgspec.structs.fields(Settings)}
_TYPES = {
    f"{name}.{field.name}": field.type
    for name, section in _SECTIONS.items()
    for field in msgspec.structs.fields(section)
}
KEYS = tuple(_TYPES)


def load(file: Path, given: Mapping[str, object]) -> Settings:
    return _build([*_from_file(file), *_from_environment(), *(("", *item) for item in given.items())])


def load_file(file: Path) -> Settings:
    return _build(list(_from_file(file)))


def record_in_force(file: Path, settings: Settings) -> None:
    """For `sayso doctor`, which cannot ask a node that is starting, or has its API off."""
    with suppress(Unavailable):  # A node can start on a full disk.
        write_privately(file, msgspec.json.encode(settings))


def read_in_force(file: Path) -> Settings | None:
    try:
        return msgspec.json.decode(file.read_bytes(), type=Settings)
    except (OSError, ValueError):
        return None


def _build(values: list[tuple[str, str, object]]) -> Settings:
    sections: dict[str, dict[str, object]] = {name: {} for name in _SECTIONS}
    for where, key, value in values:
        checked = _check(where, key, value)
        section, _, name = key.partition(".")
        sections[section][name] = checked
    try:
        settings = msgspec.convert(sections, Settings)
    except msgspec.ValidationError as error:
        raise Invalid(f"the settings do not fit together: {error}") from None
    if settings.contradiction.enabled and not settings.embedding.enabled:
        raise Invalid(
            "finding contradictions needs the embedder: set contradiction.enabled=false too, or embedding.enabled=true"
        )
    return settings


def check_flags(given: Mapping[str, str]) -> tuple[dict[str, str], dict[str, str]]:
    """Checks each `--set`. Returns the local settings, and those that are cluster policy."""
    local = {key: value for key, value in given.items() if key not in policy.KEYS}
    policies = {key: value for key, value in given.items() if key in policy.KEYS}
    for key, value in local.items():
        _check("", key, value)
    for key, value in policies.items():
        policy.parse(key, value)
    return local, policies


def check_file(file: Path) -> None:
    for where, key, value in _from_file(file):
        _check(where, key, value)


def save(file: Path, given: Mapping[str, object]) -> bool:
    """Write settings into the file, keeping its comments. Returns whether that changed it."""
    before = _read(file)
    document = tomlkit.parse(before)
    for key, value in given.items():
        section, _, name = key.partition(".")
        document.setdefault(section, tomlkit.table())[name] = _check("", key, value)
    after = tomlkit.dumps(document)
    if after != before:
        write_privately(file, after.encode())
    return after != before


def _check(where: str, key: str, value: object) -> object:
    if key in policy.KEYS:
        raise Invalid(f"{where}{key} is cluster policy, not a local setting: use `sayso policy {key} VALUE`")
    if key not in _TYPES:
        near = get_close_matches(key, [*KEYS, *policy.KEYS], n=1)
        raise Invalid(f"{where}there is no setting named {key!r}" + (f"; did you mean {near[0]}?" if near else ""))
    try:
        return msgspec.convert(os.fspath(value) if isinstance(value, Path) else value, _TYPES[key], strict=False)
    except msgspec.ValidationError as error:
        wanted = re.sub(r", got `\w+`", "", str(error)).replace("`bool`", "true or false").replace("`", "")
        raise Invalid(f"{where}{key} cannot be {value!r}: {wanted.lower()}") from None


def _read(file: Path) -> str:
    try:
        return file.read_text("utf-8-sig")
    except FileNotFoundError:
        return ""
    except (OSError, UnicodeDecodeError) as error:
        raise Invalid(f"cannot read {file} as UTF-8 text: {error}") from None


def _from_file(file: Path) -> Iterator[tuple[str, str, object]]:
    try:
        document = tomllib.loads(_read(file))
    except tomllib.TOMLDecodeError as error:
        raise Invalid(f"{file} is not valid TOML: {error}") from None
    for section, table in document.items():
        if isinstance(table, dict):
            yield from ((f"{file}: ", f"{section}.{name}", value) for name, value in table.items())
        else:
            yield f"{file}: ", section, table


def _from_environment() -> Iterator[tuple[str, str, object]]:
    for variable, value in os.environ.items():
        match = re.fullmatch(r"SAYSO_([A-Z]+)_(\w+)", variable)
        if match and match[1].lower() in (*_SECTIONS, "trust", "promotion"):
            yield f"{variable}: ", f"{match[1]}.{match[2]}".lower(), value
