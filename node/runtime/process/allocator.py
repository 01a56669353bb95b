"""How a process that is only a node gets its memory."""

import ctypes
import os
import platform

_M_ARENA_MAX = -8


def share_one_arena() -> None:
    """glibc gives each thread an arena, and each keeps the most that it ever held. Ours mostly take turns anyway."""
    if platform.libc_ver()[0] == "glibc" and "MALLOC_ARENA_MAX" not in os.environ:
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
