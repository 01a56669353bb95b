"""A worker process whose directory is deleted once it has ended."""

import json
import shutil
import signal

from sayso import Client
from tests.support.cluster import LOOPBACK as IN_PROCESS
from tests.support.cluster import NO_MODELS as NO_MODELS_IN_PROCESS
from tests.support.processes import LOOPBACK, NO_MODELS, Process


def test_a_worker_says_what_it_could_not_hand_over_and_hands_it_over_when_it_can(processes, tmp_path):
    settings = IN_PROCESS | NO_MODELS_IN_PROCESS
    with Client.embed(tmp_path / "home", settings=settings) as home:
        token, settings["node.listen"] = home.invite("worker"), home.status().listen
    processes.started.append(worker := Process(tmp_path / "worker"))
    worker.start("--join", token, "--set", "gossip.copies_timeout_s=0.05", *LOOPBACK, *NO_MODELS)

    short = worker.run("add", "Job 1 passed.", "--copies", 2)
    (cell,) = worker.call("cells")
    assert short.returncode == 1
    assert f"the cell {cell['id']} is stored locally, but is known to be on only 1 of the 2 nodes" in short.stderr

    notes = "".join(json.dumps({"text": f"Step {number} passed."}) + "\n" for number in range(1100))
    short = worker.run("import", "-", "--copies", 2, input=notes.encode())
    assert (short.returncode, "stored locally" in short.stderr, worker.call("status")["cells"]) == (1, True, 1101)

    stopped = worker.run("stop", "--json")
    assert (stopped.returncode, json.loads(stopped.stdout)) == (0, {"stopped": True, "unsent": 1101})
    assert "could not hand 1,101 diffs to a peer" in stopped.stderr
    assert worker.popen.wait() == 0
    assert "could not hand 1,101 diffs to a peer" in worker.log.read_text()

    worker.start()
    with Client.embed(tmp_path / "home", settings=settings) as home:
        worker.popen.send_signal(signal.SIGTERM)
        assert worker.popen.wait() == 0
        shutil.rmtree(worker.path)
        assert home.status().cells == 1101
    assert "could not hand" not in worker.log.read_text()
