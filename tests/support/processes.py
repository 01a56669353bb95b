"""Nodes as separate processes, driven through the `sayso` command."""

import json
import subprocess
import sys
import time
from urllib.request import ProxyHandler, Request, build_opener

from sayso.node.doors.client.remote import Remote
from sayso.node.runtime.directory import Directory

SAYSO = [sys.executable, "-m", "sayso"]
LOOPBACK = ["--listen", "127.0.0.1:0", "--api", "127.0.0.1:0"]
NO_MODELS = ["--set", "contradiction.enabled=false", "--set", "embedding.enabled=false"]
STANDINS = [
    *("--set", "embedding.model=tests.support.standins:WordEmbedder"),
    *("--set", "contradiction.classifier=tests.support.standins:NegationClassifier"),
]


def sayso(*arguments, **options):
    done = subprocess.run([*SAYSO, *map(str, arguments)], capture_output=True, timeout=240, **options)
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    assert "Traceback" not in done.stderr, done.stderr
    return done


def eventually(condition, patience_s=120):
    deadline = time.monotonic() + patience_s
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return result


class Process:
    def __init__(self, path):
        self.path = path
        self.log = path.with_suffix(".log")
        self.popen = None

    def start(self, *flags):
        (self.path / "api.address").unlink(missing_ok=True)
        with self.log.open("wb") as log:
            self.popen = subprocess.Popen([*SAYSO, "serve", "--dir", self.path, *flags], stdout=log, stderr=log)
        eventually(lambda: self.popen.poll() is not None or "is ready" in self.log.read_text(), patience_s=280)
        assert self.popen.poll() is None, self.log.read_text()
        return self

    def kill(self):
        if self.popen:
            self.popen.kill()
            self.popen.wait()

    def run(self, *arguments, **options):
        return sayso("--dir", self.path, *arguments, **options)

    def json(self, *arguments):
        done = self.run(*arguments, "--json")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def call(self, operation, **arguments):
        """Over HTTP, without the cost of starting a command."""
        return Remote(Directory(self.path)).call(operation, **arguments)

    def metric(self, sample):
        token = (self.path / "token").read_text().strip()
        request = Request(f"http://{self.call('status')['api']}/metrics", headers={"Authorization": f"Bearer {token}"})
        with build_opener(ProxyHandler({})).open(request) as response:
            samples = dict(line.rsplit(" ", 1) for line in response.read().decode().splitlines())
        return float(samples.get(f"sayso_{sample}", 0))


class Processes:
    def __init__(self, root):
        self.root = root
        self.started = []

    def found(self, name, *flags):
        return self._start(name, "--name", name, *flags)

    def join(self, founder, name, *flags):
        return self._start(name, "--join", founder.run("invite", name).stdout.strip(), *flags)

    def _start(self, name, *flags):
        self.started.append(Process(self.root / name))
        return self.started[-1].start(*LOOPBACK, *flags)

    def close(self):
        for process in self.started:
            process.kill()


def settle(*nodes):
    def agreed():
        return len({node.call("wait")["state_hash"] for node in nodes * 2}) == 1

    eventually(agreed)
