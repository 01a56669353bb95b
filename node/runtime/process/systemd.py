"""Telling systemd that the node is ready, or stopping, as sd_notify does."""

import os
import socket
from contextlib import suppress


def notify(state: str) -> None:
    if (address := os.environ.get("NOTIFY_SOCKET", "")).startswith(("/", "@")) and hasattr(socket, "AF_UNIX"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.settimeout(1)
            channel.sendto(state.encode(), "\0" + address[1:] if address[0] == "@" else address)
