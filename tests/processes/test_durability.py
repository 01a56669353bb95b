import resource
import signal
import sys
import threading
from contextlib import suppress
from itertools import count

import pytest

from sayso import Unavailable
from tests.support.processes import LOOPBACK, NO_MODELS, eventually, settle


def test_kill_9_under_load_loses_no_acknowledged_write(processes):
    a = processes.found("a", *NO_MODELS)
    b = processes.join(a, "b", *NO_MODELS)
    acknowledged, numbers = set(), count()

    def write_until_it_dies():
        with suppress(Unavailable):
            while True:
                acknowledged.add(a.call("add", text=f"note {next(numbers)}")["id"])

    for round_ in range(1, 4):
        writers = [threading.Thread(target=write_until_it_dies) for _ in range(4)]
        for writer in writers:
            writer.start()
        eventually(lambda round_=round_: len(acknowledged) > 60 * round_)
        a.kill()
        for writer in writers:
            writer.join()
        a.start()
    settle(a, b)
    assert acknowledged <= {cell["id"] for cell in b.json("list")}


def test_a_second_process_is_refused_and_sigterm_stops_the_first_cleanly(processes):
    a = processes.found("a", *NO_MODELS)
    second = a.run("serve", *LOOPBACK)
    assert second.returncode == 1
    assert "another node is already running" in second.stderr
    assert a.json("status")["node"] == "a"
    a.popen.send_signal(signal.SIGTERM)
    assert a.popen.wait() == 0
    assert "Traceback" not in a.log.read_text()
    assert "no node is running" in a.run("status").stderr


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_a_write_that_the_disk_refuses_is_an_error_and_the_node_recovers(processes):
    a = processes.found("a", *NO_MODELS)
    resource.prlimit(a.popen.pid, resource.RLIMIT_FSIZE, ((a.path / "data.mdb").stat().st_size, resource.RLIM_INFINITY))
    with pytest.raises(Unavailable, match="nothing was stored"):
        a.call("add", text="large", value="v" * 250_000)
    assert "cannot write" in a.call("status")["warnings"][0]
    resource.prlimit(a.popen.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
    a.call("add", text="large", value="v" * 250_000)
    assert (a.call("status")["cells"], a.call("status")["warnings"]) == (1, [])
