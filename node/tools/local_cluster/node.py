"""One `sayso serve` process of the local cluster, and its files."""

import os
import shutil
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from sayso.node.doors.client.remote import Remote
from sayso.node.runtime import detached
from sayso.node.runtime.detached import Detached, wait_until
from sayso.node.runtime.directory import Directory
from sayso.store.errors import Unavailable

NodeState = Literal["starting", "running", "paused", "stopped"]

PATIENCE_S = 60.0

_LOOPBACK = "127.0.0.1:0"
_OF_ANOTHER_NODE = ("SAYSO_DIR", "SAYSO_JOIN", "SAYSO_TOKEN", "SAYSO_NODE_", "SAYSO_API_")


class NodeSummary(Struct, kw_only=True):
    """What only the node can say is None unless it is running."""

    name: str
    state: NodeState
    pid: int | None
    dir: str
    log: str
    api: str | None = None
    cells: int | None = None
    state_hash: str | None = None
    links: list[str] | None = None
    warnings: list[str] = []


class LocalNode:
    def __init__(self, folder: Path, name: str, started: Detached | None = None) -> None:
        self.name = name
        self.started = started
        self.directory = Directory(folder / name)
        self._log = folder / f"{name}.log"
        self._output = folder / f".{name}.ready"  # The node's standard output, which is empty until it serves.
        self.process = started.find(self._output) if started else None

    def state(self) -> NodeState:
        state = detached.state(self.process)
        return "starting" if state == "running" and not self._output.stat().st_size else state

    def start(self, given: Mapping[str, str], token: str, save: Callable[[], None]) -> None:
        """`save` records `self.started` before the node runs."""

        def record(started: Detached) -> None:
            self.started, self.process = started, started.find(self._output)
            save()

        command = [sys.executable, "-m", "sayso", "serve", "--json", "--dir", str(self.directory.path)]
        command += ["--name", self.name, "--listen", _LOOPBACK, "--api", _LOOPBACK]
        command += [f"--set={key}={value}" for key, value in given.items()]
        environment = {key: value for key, value in os.environ.items() if not key.startswith(_OF_ANOTHER_NODE)}
        environment |= {"SAYSO_JOIN": token} if token else {}  # Any user can read a command line.
        with self._output.open("wb") as output, self._log.open("ab") as log:
            detached.start(command, environment, output, log, record)

    def await_ready(self, tell: Callable[[str], None]) -> None:
        """With no deadline, since a first start downloads models."""
        if not wait_until(lambda: self.state() != "starting", 10):
            tell(f"{self.name} is still starting, and may be downloading models: see {self._log}")
            wait_until(lambda: self.state() != "starting", float("inf"))
        if self.state() == "stopped":
            last = (self._log.read_text(errors="replace").strip().splitlines() or ["it said nothing"])[-1]
            raise Unavailable(f"{self.name} did not start: {last.removeprefix('error: ')}")
        tell(f"{self.name} is ready")

    def signal(self, number: int, outcome: NodeState) -> None:
        detached.send(self.process, number)
        if self.process and not wait_until(lambda: detached.state(self.process) in (outcome, "stopped"), PATIENCE_S):
            raise Unavailable(f"{self.name} (pid {self.process.pid}) is not {outcome} after {PATIENCE_S:g} s")

    def call(self, operation: str, **arguments: Any) -> Any:
        return Remote(self.directory).call(operation, **arguments)

    def summary(self, all_names: list[str]) -> NodeSummary:
        state = self.state()
        pid = self.process.pid if self.process and state != "stopped" else None
        summary = NodeSummary(name=self.name, state=state, pid=pid, dir=str(self.directory.path), log=str(self._log))
        if state == "running":
            try:
                status = self.call("status")
            except Unavailable as error:
                summary.warnings = [str(error)]
                return summary
            for field in ("api", "cells", "state_hash", "warnings"):
                setattr(summary, field, status[field])
            linked = {peer["name"] for peer in status["peers"] if peer["connected"]}
            summary.links = [name for name in all_names if name in linked]
        return summary

    def delete(self) -> None:
        with suppress(FileNotFoundError):
            shutil.rmtree(self.directory.path)
        self._log.unlink(missing_ok=True)
        self._output.unlink(missing_ok=True)
