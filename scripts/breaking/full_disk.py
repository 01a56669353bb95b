"""A node whose disk fills up."""

import argparse
import errno
import os
import subprocess
import time
from pathlib import Path
from random import Random

import httpx2

from breaking.cluster import Cluster
from breaking.nodes import CannotRun, Node, Violation, require
from sayso.store.errors import Unavailable

DISK_BYTES = 16 * 2**20
PAGE_BYTES = 4096
# What else happens while the disk is full: a peer writes, nothing, a write half fits, a crash, a clean restart.
STEPS = ("busy", "idle", "nearly", "crash", "restart")


def fill(ballast: Path) -> None:
    with ballast.open("ab", buffering=0) as file:
        try:
            for _ in range(DISK_BYTES // PAGE_BYTES + 1):
                file.write(bytes(PAGE_BYTES))
        except OSError as error:
            if error.errno == errno.ENOSPC:
                return
            raise
    raise CannotRun(f"{ballast.parent} does not fill up")


def readiness(node: Node) -> int:
    return httpx2.get(f"http://{node.call('status')['api']}/readyz", timeout=60, trust_env=False).status_code


def check_while_full(cluster: Cluster, node: Node) -> None:
    """LMDB has freed pages to use up, so the first few writes may still fit."""
    for number in range(DISK_BYTES // 100_000):
        try:
            node.add(f"large note {len(node.receipts)}, try {number}", value="v" * 100_000)
        except Unavailable as error:
            cluster.figures["writes refused"] += 1
            said = str(error)
            break
    else:
        raise Violation("the disk is full, and no write is refused")
    require("nothing was stored" in said and "No space left" in said, f"the error does not name the cause: {said}")
    require(readiness(node) == 503, "the disk is full, and /readyz does not answer 503")
    require(any("No space left" in each for each in node.call("status")["warnings"]), "`status` does not warn")
    require(all(map(node.holds, node.receipts)), "a cell cannot be read while the disk is full")
    require(node.call("search", query="before"), "a search finds nothing while the disk is full")


def full_disk(cluster: Cluster, rng: Random, options: argparse.Namespace) -> None:
    disk = cluster.root / "disk"
    disk.mkdir()
    mounted = subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={DISK_BYTES}", "tmpfs", disk], capture_output=True)
    if mounted.returncode:
        raise CannotRun(f"cannot mount a tmpfs: {mounted.stderr.decode().strip()}")
    ballast = disk / "ballast"
    try:
        node, peer = cluster.add_node(on=disk), cluster.add_node()
        cluster.link_up()
        for number in range(rng.randint(10, 50)):
            node.add(f"note {number}, from before the disk filled")
        for step in options.steps:
            fill(ballast)
            if step == "nearly":
                os.truncate(ballast, ballast.stat().st_size - 3 * PAGE_BYTES)
            check_while_full(cluster, node)
            if step != "idle":
                for number in range(5):
                    peer.add(f"note {number} that {node.name} has no room for, at {step}", value="v" * 100_000)
            if step == "crash":
                cluster.crash([node])
            elif step == "restart":
                node.stop()
            if node.process is None:
                fill(ballast)
                cluster.start(node)
                cluster.until(node.is_ready, "the node to start on a full disk")
                check_while_full(cluster, node)
            ballast.unlink()
            started = time.monotonic()
            cluster.until(lambda: readiness(node) == 200, "/readyz to answer 200 now that there is room", 0.05)
            cluster.until(lambda: all(map(node.holds, peer.receipts)), "the node to fetch what it missed", 0.05)
            cluster.figures[f"milliseconds to recover from {step}"] = round(1000 * (time.monotonic() - started))
            node.add(f"written after {step}", value="v" * 100_000)
            require(not node.call("status")["warnings"], "`status` still warns")
        cluster.verify()
    finally:
        cluster.close()
        subprocess.run(["umount", disk], check=False)
