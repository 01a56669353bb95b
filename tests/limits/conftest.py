import sys

import pytest

from tests.limits.capped import NODE_PEAK_MIB, CappedNode
from tests.support.processes import LOOPBACK, NO_MODELS

if sys.platform != "linux":
    collect_ignore_glob = ["test_*.py"]  # The caps and /proc are Linux's.


@pytest.fixture(scope="module")
def _running(tmp_path_factory):
    node = CappedNode(tmp_path_factory.mktemp("limits") / "a")
    try:
        yield node.start("--name", "a", *LOOPBACK, *NO_MODELS)
    finally:
        node.kill()


@pytest.fixture
def node(_running, request):
    """After each test it still takes a write, has stayed under the cap, and has met no bug."""
    yield _running
    assert _running.call("add", text=f"Alive after {request.node.name}")["created"]
    assert _running.peak_mib() < NODE_PEAK_MIB
    assert "Traceback" not in _running.log.read_text()
