"""HOST:PORT strings, and the sockets that listen on them."""

import errno
import ipaddress
import os
import re
import socket

from sayso.store.errors import Invalid, Unavailable

EVERY_INTERFACE = "0.0.0.0"
LOOPBACK = "127.0.0.1"

_LOOPBACK_OF_WILDCARD = {EVERY_INTERFACE: LOOPBACK, "::": "::1"}
_ADDRESS = re.compile(r"(?:\[([0-9A-Fa-f:.]{2,45})\]|([A-Za-z0-9._-]{1,253})):([0-9]{1,5})")


def split(address: str) -> tuple[str, int]:
    match = _ADDRESS.fullmatch(address)
    if match is None or int(match[3]) > 65535:
        raise Invalid(f"{address!r} is not an address: use HOST:PORT, such as 127.0.0.1:7470 or [::1]:7470")
    return match[1] or match[2], int(match[3])


def bracketed(host: str) -> str:
    return f"[{host.partition('%')[0]}]" if ":" in host else host


def join(host: str, port: int) -> str:
    return f"{bracketed(host)}:{port}"


def is_wildcard(host: str) -> bool:
    return host in _LOOPBACK_OF_WILDCARD


def from_this_machine(host: str) -> str:
    """Where a program here reaches a socket that is bound to `host`."""
    return _LOOPBACK_OF_WILDCARD.get(host, host)


def is_ip(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


def is_loopback(host: str) -> bool:
    return ipaddress.ip_address(host).is_loopback if is_ip(host) else host == "localhost"


def of_this_machine() -> list[str]:
    """The IPv4 addresses at which others may reach this machine, with loopback last."""
    import psutil

    found = (each.address for card in psutil.net_if_addrs().values() for each in card if each.family == socket.AF_INET)
    return [*(ip for ip in found if not is_loopback(ip) and not ipaddress.ip_address(ip).is_link_local), LOOPBACK]


def listen(what: str, address: str, default: str, last_port: int | None) -> socket.socket:
    """Where the port is left open, the last one is tried first, so that peers find a restarted node where it was."""
    host, port = split(address or default)
    ports = [port] if address and port else [*filter(None, (last_port, port)), 0]
    while True:
        port = ports.pop(0)
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            return socket.create_server((host, port), family=family, backlog=1024)
        except OSError as error:
            if not ports or error.errno != errno.EADDRINUSE:
                cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
                raise Unavailable(f"cannot listen for {what} on {join(host, port)}: {cause}") from None
