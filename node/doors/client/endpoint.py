"""Where a node's API is, and the token that it takes. Every command imports this module, so it stays light."""

import json
import os
import socket
import time
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from sayso.node.doors.wire import Stopping, Unreachable
from sayso.node.runtime import addresses
from sayso.node.runtime.directory import Directory
from sayso.store.errors import Invalid, Unavailable, os_errors_as

STARTING_PATIENCE_S = 60.0
QUICK_STATUS_PATIENCE_S = 2.0


class Endpoint(NamedTuple):
    host: str
    port: int
    token: str
    secure: bool
    certificate: str | None  # The only one to trust.
    local: bool = False  # The node itself named the certificate, so the name in it does not matter.
    prefix: str = ""

    def __repr__(self) -> str:
        """Without the token."""
        return addresses.join(self.host, self.port)


def from_url(url: str, token: str | None = None, certificate: str | None = None) -> Endpoint:
    try:
        parts = urlsplit(url)
        host, port = parts.hostname, parts.port
    except ValueError:
        host = None
    if not host or parts.scheme not in ("http", "https") or parts.query or parts.username:
        raise Invalid(f"{url!r} is not a node's URL, such as https://memory.example:7471")
    if not (token := _checked(token or os.environ.get("SAYSO_TOKEN", ""))):
        raise Invalid(f"{url} needs a token: make one there with `sayso token create AGENT`, and set SAYSO_TOKEN")
    secure = parts.scheme == "https"
    trusted = certificate or os.environ.get("SAYSO_CERTIFICATE") or None
    return Endpoint(host, port or (443 if secure else 80), token, secure, trusted, prefix=parts.path.rstrip("/"))


def from_directory(directory: Directory, token: str | None = None, patience_s: float = STARTING_PATIENCE_S) -> Endpoint:
    """Waits for a node that is still starting."""
    address, _, certificate = _published(directory, patience_s).partition("\n")
    try:
        token = _checked(token or os.environ.get("SAYSO_TOKEN", "")) or _checked(directory.token.read_text("ascii"))
    except (OSError, ValueError) as error:
        raise Unavailable(f"cannot read {directory.token} ({error}): set SAYSO_TOKEN") from None
    return Endpoint(*addresses.split(address), token, bool(certificate), certificate or None, local=True)


def quick_status(directory: Directory) -> Any:
    """The local node's status, over a bare socket: importing `Remote` would make `sayso status` half as slow again.

    None for anything but a prompt success over plain HTTP. `Remote` then asks again, and explains any failure.
    """
    node = from_directory(directory)
    if node.secure:
        return None
    request = f"GET /v1/status HTTP/1.0\r\nHost: {node}\r\nAuthorization: Bearer {node.token}\r\n\r\n"
    address: Any = (node.host.encode(), node.port)  # A host given as text would import the IDNA codec.
    with suppress(OSError, ValueError), socket.create_connection(address, QUICK_STATUS_PATIENCE_S) as connection:
        connection.sendall(request.encode())
        with connection.makefile("rb") as answer:
            head, _, body = answer.read().partition(b"\r\n\r\n")
        if head.split()[1:2] == [b"200"]:
            return json.loads(body)
    return None


def _checked(token: str) -> str:
    token = token.strip()
    if not (token.isascii() and token.isprintable()):
        raise Invalid("the API token has characters that no token has: copy it again")
    return token


def _published(directory: Directory, patience_s: float) -> str:
    """The lock is asked first: a killed node's address may be another program's now, which must get no token."""
    deadline = time.monotonic() + patience_s
    with os_errors_as(Unavailable, f"cannot read {directory.path}"):
        while directory.is_in_use():
            try:
                return directory.api_address.read_text("utf-8").strip()
            except FileNotFoundError:
                if directory.stopping.exists():
                    raise Stopping(f"the node in {directory.path} is stopping") from None
                if time.monotonic() > deadline:
                    raise Unavailable(f"the node in {directory.path} is still starting, or has its API off") from None
                time.sleep(0.05)
    raise Unreachable(f"no node is running in {directory.path}: start one with `sayso serve`")
