"""What `sayso serve` asks of the system. A node inside someone's program leaves all this to that program."""

import ctypes
import os
import platform
import socket
import sys
from contextlib import suppress

WANTED_DESCRIPTORS = 8192
_M_ARENA_MAX = -8


def share_one_malloc_arena() -> None:
    """glibc gives each thread an arena, and each keeps the most that it ever held. Ours mostly take turns anyway."""
    if platform.libc_ver()[0] == "glibc" and "MALLOC_ARENA_MAX" not in os.environ:
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def raise_descriptor_limit() -> None:
    """The usual soft limit, 1,024 or less, is kept low for programs that call select(), which trio does not."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = WANTED_DESCRIPTORS if hard == resource.RLIM_INFINITY else min(WANTED_DESCRIPTORS, hard)
        if 0 <= soft < wanted:
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def notify_systemd(state: str) -> None:
    """As sd_notify does."""
    if (address := os.environ.get("NOTIFY_SOCKET", "")).startswith(("/", "@")) and hasattr(socket, "AF_UNIX"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.settimeout(1)
            channel.sendto(state.encode(), "\0" + address[1:] if address[0] == "@" else address)
