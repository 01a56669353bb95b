"""`sayso cluster`."""

import json
import os
import signal
import subprocess
import sys
from types import SimpleNamespace

import psutil
import pytest

from sayso import Refused
from sayso.node.commands.main import main
from sayso.node.runtime import detached, service
from sayso.node.runtime.directory import Directory
from sayso.node.tools.local_cluster import LocalCluster
from tests.support.processes import NO_MODELS, Process, sayso, settle

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")


class Commands:
    def __init__(self, path):
        self.path = path

    def run(self, *arguments, **options):
        return sayso("cluster", *arguments, "--dir", self.path, **options)

    def states(self, *arguments, **options):
        done = self.run(*arguments, "--json", **options)
        assert done.returncode == 0, done.stderr
        return [node["state"] for node in json.loads(done.stdout)["nodes"]]

    def links(self):
        return [node.links for node in LocalCluster(self.path).overview().nodes]


@pytest.fixture
def cluster(tmp_path):
    commands = Commands(tmp_path / "a cluster")
    yield commands
    if commands.path.exists():
        commands.run("down")


@pytest.fixture
def bystander():
    with subprocess.Popen([sys.executable, "-c", "import sys; print(input())"], stdin=-1, stdout=-1) as process:
        yield process
        process.kill()


def texts(node):
    return {cell["text"] for cell in node.call("cells")}


def test_a_cluster_is_split_crashed_paused_and_healed_and_goes_down_without_a_trace(cluster):
    of_another_node = {**os.environ, "SAYSO_DIR": "elsewhere", "SAYSO_TOKEN": "wrong", "SAYSO_JOIN": "wrong"}
    started = cluster.run("up", 3, *NO_MODELS, "--set", "trust.tie_limit=7", env=of_another_node)
    assert f"sayso --dir '{cluster.path}/n1' add" in started.stdout, started.stderr
    assert cluster.links() == [["n2", "n3"], ["n1", "n3"], ["n1", "n2"]]
    n1, n2, n3 = nodes = [Process(cluster.path / f"n{number}") for number in (1, 2, 3)]
    assert n3.call("policy")["trust.tie_limit"] == 7

    assert "Partitioned: n3 | n1,n2" in cluster.run("partition", "n3").stdout
    n1.call("add", text="west")
    n3.call("add", text="east")
    assert cluster.states("kill", "n1", "n3") == ["stopped", "running", "stopped"]
    assert "`sayso cluster restart n1` starts it" in cluster.run("pause", "n1").stderr
    assert cluster.states("restart", "n1", "n3") == ["running"] * 3
    settle(n1, n2)
    assert [peer["problem"] for peer in n3.call("status")["peers"]] == ["cut off", "cut off"]
    assert [texts(node) for node in nodes] == [{"west"}, {"west"}, {"east"}]

    assert cluster.states("pause", "n3") == ["running", "running", "paused"]
    assert cluster.states("heal") == ["running", "running", "paused"]
    assert cluster.states("resume", "n3") == ["running"] * 3
    settle(*nodes)
    assert texts(n2) == texts(n3) == {"east", "west"}

    cluster.run("pause", "n2")
    processes = [psutil.Process(node.pid) for node in LocalCluster(cluster.path).overview().nodes]
    assert [detached.state(process) for process in processes] == ["running", "paused", "running"]
    assert "Stopped 3 nodes" in cluster.run("down").stdout
    assert [detached.state(process) for process in processes] == ["stopped"] * 3
    assert not cluster.path.exists()


def write_record(path, nodes):
    path.mkdir()
    (path / "cluster.json").write_text(json.dumps({"nodes": nodes}))


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        (["up", 2, *NO_MODELS], 1, "already a cluster"),
        (["up", 2, "--set", "node.listen=127.0.0.1:1"], 2, "free ports on loopback"),
        (["up", 2, "--set", "gossip.max_link=5"], 2, "did you mean gossip.max_links"),
        (["kill", "n9\x1b[2J"], 1, "no node named 'n9\\x1b[2J': it has n1, n2"),
        (["partition", "n1,n2"], 2, "every node on one side"),
        (["partition", "n1", "n1"], 2, "n1 is named twice"),
    ],
)
def test_a_mistake_is_named(tmp_path, arguments, status, said, monkeypatch, capsys):
    write_record(tmp_path / "cluster", {"n1": None, "n2": None})
    monkeypatch.setattr(sys, "argv", ["sayso", "--dir", str(tmp_path / "cluster"), "cluster", *map(str, arguments)])
    with pytest.raises(SystemExit) as exited:
        main()
    assert exited.value.code == status
    assert said in capsys.readouterr().err


def test_a_node_that_cannot_start_says_why_and_nothing_is_left(cluster):
    done = cluster.run("up", 2, "--set", "contradiction.enabled=false", "--set", f"embedding.model={cluster.path}")
    assert (done.returncode, "n1 did not start: " in done.stderr) == (1, True), done.stderr
    assert not cluster.path.exists()
    assert "there is no cluster" in cluster.run("status").stderr


def test_files_that_are_not_the_cluster_s_are_never_deleted(cluster, tmp_path):
    (tmp_path / "mine").mkdir()
    assert "not an empty directory" in sayso("cluster", "up", 1, *NO_MODELS, "--dir", tmp_path).stderr
    write_record(cluster.path, {"../mine": None})
    assert "is damaged" in cluster.run("down").stderr
    assert (tmp_path / "mine").exists()


def test_more_nodes_than_fit_in_memory_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=2**32))
    with pytest.raises(Refused, match="5 nodes need about 5 GB of memory, and this machine has 4"):
        LocalCluster(tmp_path).up(5, {})


def test_a_pid_that_is_now_another_program_s_gets_no_signal(cluster, bystander):
    write_record(cluster.path, {"n1": {"pid": bystander.pid, "born": "long ago"}})
    (cluster.path / ".n1.ready").touch()
    assert cluster.states("kill", "n1") == ["stopped"]
    assert cluster.run("down").returncode == 0
    assert bystander.communicate(b"alive\n")[0] == b"alive\n"


def test_stop_spares_a_program_that_has_the_recorded_pid_and_not_the_lock(tmp_path, bystander):
    directory = Directory(tmp_path)
    with directory.locked():
        directory.process.write_text(json.dumps({"pid": bystander.pid}))
        with pytest.raises(Refused, match="in a container"):
            service.stop(directory)
    assert bystander.communicate(b"alive\n")[0] == b"alive\n"


def test_a_program_that_takes_over_a_killed_node_s_directory_and_pid_is_not_stopped(tmp_path):
    directory = Directory(tmp_path)
    directory.process.write_text(json.dumps({"pid": os.getpid()}))
    with directory.locked():
        assert not directory.process.exists()


def test_a_paused_node_that_the_first_release_recorded_is_stopped(processes):
    a = processes.found("a", *NO_MODELS)
    (a.path / "process.json").write_text(json.dumps({"pid": a.popen.pid, "born": "a-boot-id/12345"}))
    a.popen.send_signal(signal.SIGSTOP)
    assert service.stop(Directory(a.path))
    assert a.popen.wait() == 0


def test_a_caller_who_may_not_see_open_files_knows_the_node_by_its_start_time(processes, monkeypatch):
    def deny(process):
        raise psutil.AccessDenied(process.pid)

    a = processes.found("a", *NO_MODELS)
    directory = Directory(a.path)
    record = json.loads(directory.process.read_text())
    monkeypatch.setattr(psutil.Process, "open_files", deny)
    directory.process.write_text(json.dumps(record | {"started_at": record["started_at"] - 1}))
    with pytest.raises(Refused, match="in a container"):
        service.stop(directory)
    assert a.popen.poll() is None
    directory.process.write_text(json.dumps(record))
    assert service.stop(directory)
    assert a.popen.wait() == 0
