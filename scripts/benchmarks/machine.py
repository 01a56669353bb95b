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


class Yardstick:
    """One core's time for an Ed25519 verification.

    A shared machine changes speed from one second to the next, so it is sampled during the work that it measures.
    """

    def __init__(self) -> None:
        key, self._message = Ed25519PrivateKey.generate(), bytes(200)
        self._public, self._signature = key.public_key(), key.sign(self._message)
        self._samples: list[float] = []
        self.sample()

    def sample(self) -> None:
        """The median, so that neither cold caches nor an interruption counts."""
        self._samples.append(statistics.median(self._one() for _ in range(15)))

    @property
    def verification_s(self) -> float:
        return statistics.mean(self._samples)

    def _one(self) -> float:
        started = time.thread_time()
        self._public.verify(self._signature, self._message)
        return time.thread_time() - started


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
