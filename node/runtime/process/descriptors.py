"""How many files and sockets a process that is only a node may have open."""

import sys
from contextlib import suppress

WANTED = 8192


def raise_the_limit() -> None:
    """The usual soft limit, 1,024 or less, is kept low for programs that call select(), which trio does not."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = WANTED if hard == resource.RLIM_INFINITY else min(WANTED, hard)
        if 0 <= soft < wanted:
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
