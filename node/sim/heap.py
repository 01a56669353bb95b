"""Keeps the interpreter quick while it holds the millions of long-lived objects of a large run. No result changes."""

import ctypes
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sayso.node.sim.loop import Loop

LARGE = 1000  # Nodes.
EVERY_S = 0.5
_MADV_COLLAPSE = 25
_HUGE_PAGE_BYTES = 2 * 2**20


@contextmanager
def seldom_collected(nodes: int) -> Iterator[None]:
    """A run makes few cycles, so frequent collection only costs time."""
    if nodes >= LARGE:
        gc.collect()  # The run before is all cycles, and there may be no room for both.
    thresholds = gc.get_threshold()
    gc.set_threshold(1_000_000, *thresholds[1:])
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


def keep_in_huge_pages(loop: Loop) -> None:
    """Each event touches another node's objects, and among small pages nearly every one of those misses the TLB.

    Python's allocator cannot be told to ask for huge pages, so Linux is asked to convert what it has. A kernel before
    6.1 refuses, and the run is only slower.
    """
    if sys.platform == "linux":
        with suppress(OSError):
            for span, access, _, _, _, *name in map(bytes.split, Path("/proc/self/maps").read_bytes().splitlines()):
                start, end = (int(address, 16) for address in span.split(b"-"))
                if access == b"rw-p" and name in ([], [b"[heap]"]) and end - start >= 2 * _HUGE_PAGE_BYTES:
                    ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), _MADV_COLLAPSE)
            loop.after(EVERY_S, keep_in_huge_pages, loop)
