"""Where a node's API is, and how to be let in. No proxy is ever used."""

from __future__ import annotations

import json
import os
import socket
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from sayso.node.runtime import addresses
from sayso.node.runtime.directory import Directory
from sayso.store.errors import Invalid, Unavailable

if TYPE_CHECKING:
    import http.client

STARTING_PATIENCE_S = 60.0
CONNECT_PATIENCE_S = 10.0
GLANCE_PATIENCE_S = 2.0
RETRY_AFTER_S = 1


class Unreachable(Unavailable):
    """The node gave no answer, so another try may."""


class Stopping(Unreachable):
    """The node did nothing with the request, and may be back soon."""

    reason = "stopping"


class Busy(Unavailable):
    """The node is at one of its limits, and did nothing with the request."""

    reason = "busy"

    @classmethod
    def at(cls, limit: str) -> Busy:
        return cls(f"the node is at its limit of {limit}: try again shortly")


@dataclass(frozen=True)
class Endpoint:
    host: str
    port: int
    token: str
    secure: bool = False
    certificate: str | None = None  # The only one to trust.
    local: bool = False  # The node itself named the certificate, so the name in it does not matter.
    prefix: str = ""

    def __post_init__(self) -> None:
        if not (self.token.isascii() and self.token.isprintable()):
            raise Invalid("the API token has characters that no token has: copy it again")

    def __str__(self) -> str:
        return addresses.join(self.host, self.port)

    def __repr__(self) -> str:
        return f"Endpoint({self})"

    def glance(self, path: str) -> Any:
        """GET some JSON from this machine's node, sparing the third of a command's time that the HTTP libraries take.

        None for anything but a prompt and plain success, which leaves it to the full client to ask and to explain.
        """
        if self.secure or not self.local:
            return None
        request = f"GET {path} HTTP/1.0\r\nHost: {self}\r\nAuthorization: Bearer {self.token}\r\n\r\n"
        # A host given as text would import the IDNA codec.
        address: Any = (self.host.encode(), self.port)
        with suppress(OSError, ValueError), socket.create_connection(address, GLANCE_PATIENCE_S) as connection:
            connection.sendall(request.encode())
            with connection.makefile("rb") as answer:
                head, _, body = answer.read().partition(b"\r\n\r\n")
            if head.split()[1:2] == [b"200"]:
                return json.loads(body)
        return None

    def connection(self) -> http.client.HTTPConnection:
        import http.client

        if not self.secure:
            return http.client.HTTPConnection(self.host, self.port, timeout=CONNECT_PATIENCE_S)
        import ssl

        try:
            context = ssl.create_default_context(cafile=self.certificate)
        except OSError as error:
            raise Invalid(f"cannot read the certificate {self.certificate}: {error.strerror or error}") from None
        context.check_hostname = not self.local
        if self.certificate:
            context.verify_flags = ssl.VERIFY_X509_PARTIAL_CHAIN
        return http.client.HTTPSConnection(self.host, self.port, timeout=CONNECT_PATIENCE_S, context=context)


def at(url: str, token: str | None, certificate: str | None) -> Endpoint:
    try:
        parts = urlsplit(url)
        host, port = parts.hostname, parts.port
    except ValueError:
        host = None
    if not host or parts.scheme not in ("http", "https") or parts.query or parts.username:
        raise Invalid(f"{url!r} is not a node's URL, such as https://memory.example:7471")
    token = (token or os.environ.get("SAYSO_TOKEN", "")).strip()
    if not token:
        raise Invalid(f"{url} needs a token: make one there with `sayso token create AGENT`, and set SAYSO_TOKEN")
    secure = parts.scheme == "https"
    trusted = certificate or os.environ.get("SAYSO_CERTIFICATE") or None
    return Endpoint(host, port or (443 if secure else 80), token, secure, trusted, prefix=parts.path.rstrip("/"))


def of(directory: Directory, token: str | None, patience_s: float) -> Endpoint:
    address, _, certificate = _published(directory, patience_s).partition("\n")
    try:
        token = (token or os.environ.get("SAYSO_TOKEN", "")).strip() or directory.token.read_text("ascii").strip()
    except (OSError, ValueError) as error:
        raise Unavailable(f"cannot read {directory.token} ({error}): set SAYSO_TOKEN") from None
    return Endpoint(*addresses.split(address), token, bool(certificate), certificate or None, local=True)


def _published(directory: Directory, patience_s: float) -> str:
    """The lock is asked first: a killed node's address may be another program's now, which must get no token."""
    deadline = time.monotonic() + patience_s
    try:
        while directory.is_in_use():
            try:
                return directory.api_address.read_text("utf-8").strip()
            except FileNotFoundError:
                if directory.stopping.exists():
                    raise Stopping(f"the node in {directory.path} is stopping") from None
                if time.monotonic() > deadline:
                    raise Unavailable(f"the node in {directory.path} is still starting, or has its API off") from None
                time.sleep(0.05)
    except OSError as error:
        raise Unavailable(f"cannot read {directory.path}: {error.strerror}") from None
    raise Unreachable(f"no node is running in {directory.path}: start one with `sayso serve`")
