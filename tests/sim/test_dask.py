"""`--seeds` on a real Dask scheduler and workers, each a process that listens only on loopback."""

import json
import multiprocessing
import os
import signal
import socket
import sys
from contextlib import ExitStack, closing

import dask.config
import psutil
import pytest
from click.testing import CliRunner
from distributed import Client

from sayso.node.commands import main
from sayso.node.sim import dask_seeds, scenario
from sayso.store.errors import Invalid, Refused, Unavailable
from tests.support.processes import eventually

LAUNCH = """
import os, runpy, sys
os.chdir(folder)
os.dup2(os.open(f"{os.getpid()}.log", os.O_WRONLY | os.O_CREAT), 2)
if not with_sayso:
    class Hidden:
        def find_spec(name, *_):
            if name == "sayso":
                raise ModuleNotFoundError("No module named 'sayso'", name=name)
    sys.meta_path.insert(0, Hidden)
    for name in [name for name in sys.modules if name.startswith("sayso")]:
        del sys.modules[name]
sys.argv = command
runpy.run_module(command[0], run_name="__main__")
"""
ON_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
NEVER_HEALS = 'nodes = 3\nsettle_s = 2\n[workload]\nwrites = 5\n[[fault]]\nkind = "partition"\nheals = false\n'
SMALL = scenario.load("steady", {"nodes": 2, "workload.writes": 3, "detection.kind": "off"})
SOON = {"distributed.comm.timeouts.connect": "1s"}


class Cluster(ExitStack):
    """Its processes run in a folder of their own, and its scheduler has no sayso."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder

    def start_the_scheduler(self):
        file = self.folder / "scheduler.json"
        self.scheduler = self.start(
            "distributed.cli.dask_scheduler", *ON_LOOPBACK, "--port", 0, "--scheduler-file", file, with_sayso=False
        )
        eventually(lambda: file.exists() and file.read_text().endswith("}"))
        self.address = json.loads(file.read_text())["address"]
        self.client = self.enter_context(Client(self.address, set_as_default=False))

    def add_worker(self, with_sayso=True):
        options = ("--no-nanny", "--nthreads", "1", "--local-directory", self.folder)
        return self.start("distributed.cli.dask_worker", self.address, *ON_LOOPBACK, *options, with_sayso=with_sayso)

    def await_workers(self, count):
        eventually(lambda: self.client.scheduler_info()["n_workers"] == count)

    def busy(self):
        """Whether any worker is in the middle of a seed."""
        said = self.client.run(lambda dask_worker: bool(dask_worker.active_threads))
        return any(said.values())

    def start(self, *command, with_sayso=True):
        """Forked, since importing Dask and sayso would be most of what each process costs."""
        forking = multiprocessing.get_context("forkserver")
        forking.set_forkserver_preload(["pytest", dask_seeds.__name__])
        given = {"folder": self.folder, "with_sayso": with_sayso, "command": list(map(str, command))}
        process = forking.Process(target=exec, args=(LAUNCH, given))
        process.start()
        self.callback(process.join)
        self.callback(process.kill)
        return process


def sweep(address, seeds=range(1, 3), chosen=SMALL):
    return list(dask_seeds.play_each("s", chosen, seeds, address))


def test_a_sweep_on_dask_is_the_local_one_whatever_becomes_of_the_workers(tmp_path, monkeypatch):
    """One story, since starting the processes is most of its cost."""
    (tmp_path / "cluster").mkdir()
    with Cluster(tmp_path / "cluster") as cluster:
        cluster.start_the_scheduler()
        with dask.config.set(SOON), pytest.raises(Unavailable, match="has had no workers"):
            sweep(cluster.address)
        bare = cluster.add_worker(with_sayso=False)
        with pytest.raises(Refused, match=r"worker tcp://127\.0\.0\.1:\d+ has no sayso"):
            sweep(cluster.address)
        bare.kill()
        cluster.await_workers(0)

        workers = {worker.pid: worker for worker in (cluster.add_worker(), cluster.add_worker())}
        cluster.await_workers(2)
        sockets = [each for pid in (*workers, cluster.scheduler.pid) for each in psutil.Process(pid).net_connections()]
        assert {each.laddr.ip for each in sockets} == {"127.0.0.1"}

        # The file's name is relative, so it means nothing where the workers run.
        monkeypatch.chdir(tmp_path)
        (tmp_path / "s.toml").write_text(NEVER_HEALS)
        command = ["sim", "s.toml", "--seeds", "3..8", "--set", "links.jitter_s=0.01", "--json"]
        here, there = (
            CliRunner().invoke(main.sayso, [*command, *how]) for how in (["--jobs=1"], ["--dask", cluster.address])
        )
        assert (there.exit_code, there.stdout) == (1, here.stdout)
        failures = json.loads(there.stdout)["failures"]
        assert [each["seed"] for each in failures] == list(range(3, 9))
        assert failures[0]["replay"] == "sayso sim s.toml --nodes 3 --set links.jitter_s=0.01 --seed 3"

        (tmp_path / "s.toml").write_text('[[fault]]\nkind = "crash"\nnames = ["n99"]')
        with pytest.raises(Invalid, match="n99"):
            sweep(cluster.address, chosen=scenario.load("s.toml", {"nodes": 2}))
        with monkeypatch.context() as patched:
            patched.setattr(dask_seeds, "build", lambda: "something newer")
            with pytest.raises(Refused, match=r"another version of sayso \(source "):
                sweep(cluster.address)

        # Left alone, each of these seeds would take over a minute.
        endless = ["sim", "busy", "--set", "workload.writes=6000", "--seeds", "1..999", "--dask", cluster.address]
        caller = cluster.start("sayso", *endless)
        eventually(cluster.busy)
        os.kill(caller.pid, signal.SIGINT)
        caller.join()
        assert ((cluster.folder / f"{caller.pid}.log").read_text().strip(), caller.exitcode) == ("Aborted!", 1)
        eventually(lambda: not cluster.busy(), patience_s=60)

        monkeypatch.setattr(dask_seeds, "AHEAD", 8)
        seeds = range(1, 21)
        with closing(dask_seeds.play_each("s", SMALL, seeds, cluster.address)) as verdicts:
            first = next(verdicts)
            holder = next(address for address, keys in cluster.client.has_what().items() if keys)
            workers[cluster.client.run(os.getpid, workers=[holder])[holder]].kill()
            assert [first, *verdicts] == [dask_seeds.verdict_of("s", SMALL, seed) for seed in seeds]

        with closing(dask_seeds.play_each("s", SMALL, seeds, cluster.address)) as verdicts, dask.config.set(SOON):
            next(verdicts)
            cluster.client.close()
            cluster.scheduler.kill()
            with pytest.raises(Unavailable, match="was lost, at seed"):
                list(verdicts)


def test_a_scheduler_that_cannot_be_reached_is_named():
    with socket.socket() as unheard, dask.config.set(SOON):
        unheard.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unheard.getsockname()[1]}"
        with pytest.raises(Unavailable, match=f"cannot reach a Dask scheduler at {address}"):
            sweep(address)
    with pytest.raises(Invalid, match="such as tcp://host:8786"):
        sweep("pigeon://loft")


def test_dask_needs_its_extra_and_many_seeds(monkeypatch):
    def run(*arguments):
        return CliRunner().invoke(main.sayso, ["sim", "steady", "--dask", "pigeon://loft", *arguments])

    assert "--dask goes with --seeds" in run().stderr
    assert "not with --jobs" in run("--seeds=1..2", "--jobs=2").stderr
    monkeypatch.setitem(sys.modules, "distributed", None)
    monkeypatch.delitem(sys.modules, dask_seeds.__name__)
    monkeypatch.delattr("sayso.node.sim.dask_seeds")
    assert "pip install '.[dask]'" in str(run("--seeds=1..2").exception)


def test_a_change_to_any_source_file_makes_another_build(tmp_path, monkeypatch):
    def build(text):
        (tmp_path / "deep").mkdir(exist_ok=True)
        (tmp_path / "deep" / "rules.py").write_bytes(text)
        return dask_seeds.build.__wrapped__()

    monkeypatch.setattr("sayso.trust.__path__", [str(tmp_path)])
    assert build(b"limit = 1\n") == build(b"limit = 1\r\n") != build(b"limit = 2\n")
