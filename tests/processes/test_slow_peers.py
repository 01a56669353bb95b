"""Peers that stop reading, or that cannot be dialled, as real processes."""

import re
import signal
import sys
from pathlib import Path

import pytest

from tests.support.processes import NO_MODELS, eventually, settle

# Leaves a caller hanging until both links are up, and then fails it. The chaos script has the kernel drop the packets.
ANSWERS_NOBODY = """
import sys, trio
from sayso.node.runtime.network import Network

async def ignore(network, socket):
    async with socket:
        while len(network._peers.gossip.mesh.peers) < 2:
            await trio.sleep(0.01)
    print("turned a caller away", file=sys.stderr, flush=True)

Network._accept = ignore
"""


def heap_mb(node):
    """Without the pages of the database, which the system takes back when it likes."""
    return int(re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{node.popen.pid}/status").read_text())[1]) / 1024


def links(node):
    return {peer["name"] for peer in node.call("status")["peers"] if peer["connected"]}


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_peer_that_stops_reading_during_a_burst_costs_bounded_memory_and_catches_up(processes):
    patient = ("--set", "gossip.link_timeout_s=3600", "--set", "gossip.max_queued=50")
    a = processes.found("a", *NO_MODELS, *patient)
    b = processes.join(a, "b", *NO_MODELS, *patient)

    def burst(numbers):
        for number in numbers:
            a.call("add", text=f"note {number}", value="v" * 250_000)

    burst(range(10))
    settle(a, b)
    b.popen.send_signal(signal.SIGSTOP)
    heap, sent = heap_mb(a), a.metric("diffs_sent_total")
    burst(range(10, 130))  # 30 MB
    assert links(a) == {"b"}
    assert heap_mb(a) - heap < 10
    assert a.metric("diffs_sent_total") - sent <= 2
    assert a.metric('diffs_dropped_total{reason="queue_full"}') >= 120 - 50 - 2
    b.popen.send_signal(signal.SIGCONT)
    eventually(lambda: b.call("status")["cells"] == 130)
    settle(a, b)
    assert "lost the link" not in a.log.read_text()


def test_a_node_that_cannot_be_dialled_replicates_fully_and_no_link_flaps(processes, tmp_path, monkeypatch):
    lively = (*NO_MODELS, "--set", "gossip.heartbeat_s=0.1")
    a = processes.found("a", *lively)
    (tmp_path / "sitecustomize.py").write_text(ANSWERS_NOBODY)
    with monkeypatch.context() as patched:
        patched.setenv("PYTHONPATH", str(tmp_path))
        hidden = processes.join(a, "hidden", *lively)
    eventually(lambda: links(a) == {"hidden"})
    nodes = a, hidden, processes.join(a, "b", *lively)
    eventually(lambda: links(hidden) == {"a", "b"})
    written = set()

    def write_everywhere():
        written.update(node.call("add", text=f"note {len(written)}")["id"] for node in nodes)
        settle(*nodes)

    # b was told of it, and dialled. That dial must fail while the link from the other side is up, and leave it be.
    eventually(lambda: write_everywhere() or "turned a caller away" in hidden.log.read_text())
    for _ in range(10):
        write_everywhere()
    for node in nodes:
        assert {cell["id"] for cell in node.call("cells", limit=10_000)} == written
        assert len(links(node)) == 2
        assert "lost the link" not in node.log.read_text()
    assert hidden.log.read_text().count("linked to") == 2
