"""What the figures were measured on, and what one signature costs there."""

import os
import platform
import re
import statistics
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from run import ROOT


def describe(work: Path) -> str:
    processor = platform.machine()
    with suppress(OSError, IndexError):
        processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    memory_gb = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return (
        f"{processor}, {cores} cores, {memory_gb:.0f} GB, {_sync_ms(work):.2f} ms for an fsync; "
        f"{platform.system()}, Python {platform.python_version()}{_commit()}."
    )


def verification_s() -> float:
    """One core's time for an Ed25519 verification. The median of many short rounds, so that a stall does not count."""
    key, message = Ed25519PrivateKey.generate(), bytes(200)
    public, signature = key.public_key(), key.sign(message)

    def hundred() -> float:
        started = time.thread_time()
        for _ in range(100):
            public.verify(signature, message)
        return time.thread_time() - started

    return statistics.median(hundred() for _ in range(31)) / 100


def cpu_s(*pids: int) -> float:
    """User and system time, of all their threads."""
    fields = [Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in pids]
    return sum(int(each[11]) + int(each[12]) for each in fields) / os.sysconf("SC_CLK_TCK")


def _sync_ms(work: Path) -> float:
    """It shows a folder in memory for what it is."""
    probe, times = work / f"fsync-{os.getpid()}", []
    with probe.open("wb", buffering=0) as file:
        probe.unlink()
        for _ in range(31):
            file.write(bytes(4096))
            started = time.perf_counter()
            os.fsync(file.fileno())
            times.append(time.perf_counter() - started)
    return 1000 * statistics.median(times)


def _commit() -> str:
    with suppress(OSError, subprocess.CalledProcessError):
        command = ["git", "rev-parse", "--short", "HEAD"]
        return ", commit " + subprocess.check_output(command, cwd=ROOT, text=True, stderr=subprocess.DEVNULL).strip()
    return ""
