"""Runs `python -m sayso …`, given as its arguments, and on SIGUSR1 writes to standard error what its heap holds.

Resident memory cannot show a small leak, since caches fill and the allocator keeps what is freed. So this counts the
bytes in use, with garbage collected, before and after whatever has a ceiling is emptied. It needs glibc.
"""

import ctypes
import functools
import gc
import os
import pickle
import re
import runpy
import signal
import sys
import tempfile
from collections import deque

SAID = re.compile(r"^weighed: (\d+) (\d+) (\d+)$", re.MULTILINE)  # Bytes: small objects, all else, and the caches.


class _Mallinfo(ctypes.Structure):
    _fields_ = (("_", ctypes.c_size_t * 4), ("mapped", ctypes.c_size_t), ("__", ctypes.c_size_t * 2))
    _fields_ += (("in_use", ctypes.c_size_t), ("___", ctypes.c_size_t * 2))


def _weigh(*_: object) -> None:
    _empty_the_models_pools()
    full = sum(_in_use())
    _empty_the_caches()
    small, other = _in_use()
    os.write(2, f"weighed: {small} {other - _vectors()} {max(0, full - small - other)}\n".encode())


def _in_use() -> tuple[int, int]:
    """By Python's allocator of small objects, and by malloc."""
    gc.collect()
    with tempfile.TemporaryFile() as report:
        log = os.dup(2)
        os.dup2(report.fileno(), 2)
        sys._debugmallocstats()
        os.dup2(log, 2)
        os.close(log)
        report.seek(0)
        (small,) = re.findall(rb"bytes in allocated blocks\s+=\s+([\d,]+)", report.read())
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = _Mallinfo
    found = mallinfo()
    return int(small.replace(b",", b"")), found.in_use + found.mapped


def _vectors() -> int:
    """The cells' own, which are data."""
    from sayso.store.nearest import VectorIndex

    return sum(block.nbytes for each in gc.get_objects() if type(each) is VectorIndex for block in each._blocks)


def _empty_the_models_pools() -> None:
    """Their runtime keeps one as large as its largest batch, which can be shrunk to what is in use.

    A tokenizer keeps 1 MB for each of up to eight callers at once, and a copy starts without.
    """
    if onnxruntime := sys.modules.get("onnxruntime"):
        import numpy as np

        from sayso.detect.models.transformer import Tokens, Transformer

        options = onnxruntime.RunOptions()
        options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
        for each in gc.get_objects():
            if issubclass(type(each), Transformer):
                each._session.run(None, {name: np.ones((1, 2), np.int64) for name in each._inputs}, options)
            elif type(each) is Tokens:
                each._tokenizer = pickle.loads(pickle.dumps(each._tokenizer))  # deepcopy would share them.


def _empty_the_caches() -> None:
    """One without a ceiling counts as a leak if it grows, and so does one of a kind that is not named here."""
    from trio._core._run import Deadlines

    from sayso.store.postings import TermCache

    for each in gc.get_objects():
        kind = type(each)
        if kind is functools._lru_cache_wrapper and each.cache_info().maxsize:
            each.cache_clear()
        elif kind is TermCache or (kind is deque and each.maxlen):
            each.clear()
        elif kind is Deadlines:  # trio keeps up to a thousand that no longer apply.
            each._prune()


if __name__ == "__main__":
    signal.signal(signal.SIGUSR1, _weigh)
    del sys.argv[:3]
    runpy.run_module("sayso", run_name="__main__")
