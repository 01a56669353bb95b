"""A cluster of `sayso serve` processes on loopback, to play with. Nothing supervises it: a file says what it is.

A node forgets its cut when it restarts, and a paused one cannot be told of a new cut. But one end of a link is enough
to keep it down. So nodes are brought back one at a time, each is told its cut before the next, and a partition holds.
"""

import os
import shutil
import signal
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from sayso.node.doors.client.remote import Remote
from sayso.node.runtime.directory import Directory
from sayso.node.runtime.process import detached
from sayso.node.runtime.process.detached import Detached
from sayso.node.tools.playground import preflight
from sayso.node.tools.playground.record import Record, RecordFile, node_names
from sayso.store.errors import Invalid, NotFound, Refused, Unavailable

MAX_NODES = 32
HEALING_S = 5.0  # How long `heal` waits to show the nodes agreeing. Writes that go on may keep them apart.
PATIENCE_S = 60.0
GRACE_S = 5.0  # How long a node has to stop cleanly before it is killed.

_LOOPBACK = "127.0.0.1:0"
_OF_ANOTHER_NODE = ("SAYSO_DIR", "SAYSO_JOIN", "SAYSO_TOKEN", "SAYSO_NODE_", "SAYSO_API_")


class Member(Struct, frozen=True, kw_only=True):
    """What only the node can say is None unless it is running."""

    name: str
    state: Literal["starting", "running", "paused", "stopped"]
    pid: int | None
    dir: str
    log: str
    api: str | None = None
    cells: int | None = None
    state_hash: str | None = None
    links: list[str] | None = None
    warnings: list[str] = []


class Overview(Struct, frozen=True):
    dir: str
    nodes: list[Member]
    partition: list[list[str]]  # The sides, or none.


class Playground:
    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        if os.name != "posix":
            raise Unavailable("`sayso cluster` needs POSIX signals: run it on Linux, macOS or WSL")
        self.path = Directory(path or _default()).path
        self._file = RecordFile(self.path)

    def up(self, count: int, given: Mapping[str, str], tell: Callable[[str], None]) -> None:
        """Returns once the nodes are linked and agree. If they cannot all start, nothing is left."""
        max_links = preflight.check(count, given)
        self._file.require_vacant()
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self._file.locked():
            self._file.require_vacant()
            founder, *others = names = node_names(count)
            record = Record(dict.fromkeys(names))
            try:
                self._start(record, founder, given)  # Alone, so that models are downloaded once.
                self._await_ready(record, founder, tell)
                for name in others:
                    self._start(record, name, given, self._call(founder, "invite", name=name))
                for name in others:
                    self._await_ready(record, name, tell)
                if not _within(PATIENCE_S, lambda: self._has_formed(max_links)):
                    raise Unavailable(f"the nodes started, and had not linked up after {PATIENCE_S:g} s")
            except BaseException:
                self._remove(record)
                raise

    def down(self) -> list[str]:
        """Stop every node and delete its data. Returns their names."""
        with self._changing() as record:
            self._remove(record)
            return list(record.nodes)

    def kill(self, names: Sequence[str]) -> None:
        with self._changing(names) as record:
            for name in names:
                self._signal(record, name, signal.SIGKILL, "stopped")

    def restart(self, names: Sequence[str], tell: Callable[[str], None]) -> None:
        """A node that still runs is killed first."""
        with self._changing(names) as record:
            for name in dict.fromkeys(names):
                self._signal(record, name, signal.SIGKILL, "stopped")
                self._start(record, name, {})
                self._await_ready(record, name, tell)
                self._tell_its_cut(record, name)

    def pause(self, names: Sequence[str]) -> None:
        with self._changing(names, alive=True) as record:
            for name in names:
                self._signal(record, name, signal.SIGSTOP, "paused")

    def resume(self, names: Sequence[str]) -> None:
        with self._changing(names, alive=True) as record:
            for name in names:
                self._signal(record, name, signal.SIGCONT, "running")
                self._tell_its_cut(record, name)

    def partition(self, sides: Sequence[Sequence[str]]) -> None:
        """The nodes that are not named make one more side. With no sides, heal."""
        named = [name for side in sides for name in side]
        with self._changing(named) as record:
            if twice := [name for name in named if named.count(name) > 1]:
                raise Invalid(f"{twice[0]} is named twice, and a node can be on one side only")
            rest = [name for name in record.nodes if name not in named]
            record.sides = [list(side) for side in (*sides, rest) if side] if sides else []
            if len(record.sides) == 1:
                raise Invalid("that puts every node on one side: leave some out, and they make the other")
            self._file.save(record)
            for name in record.nodes:
                self._tell_its_cut(record, name)
        if not sides:
            _within(HEALING_S, lambda: len({node.state_hash for node in self.overview().nodes} - {None}) <= 1)

    def overview(self) -> Overview:
        record = self._file.load()
        return Overview(str(self.path), [self._member(record, name) for name in record.nodes], record.sides)

    def _has_formed(self, max_links: int) -> bool:
        nodes = self.overview().nodes
        wanted = len(nodes) - 1 if len(nodes) - 1 <= max_links else 1
        return len({node.state_hash for node in nodes}) == 1 and all(len(node.links or ()) >= wanted for node in nodes)

    def _start(self, record: Record, name: str, given: Mapping[str, str], token: str | None = None) -> None:
        from sayso.trust import policy

        def remember(process: Detached) -> None:
            record.nodes[name] = process
            self._file.save(record)

        command = [sys.executable, "-m", "sayso", "serve", "--json", "--dir", str(self.path / name), "--name", name]
        command += ["--listen", _LOOPBACK, "--api", _LOOPBACK]
        command += [f"--set={key}={value}" for key, value in given.items() if not (token and key in policy.KEYS)]
        environment = {key: value for key, value in os.environ.items() if not key.startswith(_OF_ANOTHER_NODE)}
        environment |= {"SAYSO_JOIN": token} if token else {}  # Any user can read a command line.
        with self._ready(name).open("wb") as output, self._log(name).open("ab") as log:
            detached.start(command, environment, output, log, remember)

    def _await_ready(self, record: Record, name: str, tell: Callable[[str], None]) -> None:
        """With no deadline, since a first start downloads models."""
        if not _within(10, lambda: self._state(record, name) != "starting"):
            tell(f"{name} is still starting, and may be downloading models: see {self._log(name)}")
            _within(float("inf"), lambda: self._state(record, name) != "starting")
        if self._state(record, name) == "stopped":
            last = (self._log(name).read_text(errors="replace").strip().splitlines() or ["it said nothing"])[-1]
            raise Unavailable(f"{name} did not start: {last.removeprefix('error: ')}")
        tell(f"{name} is ready")

    def _signal(self, record: Record, name: str, number: int, outcome: detached.State) -> None:
        if process := record.nodes[name]:
            process.send(number)
            if not _within(PATIENCE_S, lambda: process.state() in (outcome, "stopped")):
                raise Unavailable(f"{name} (pid {process.pid}) is not {outcome} after {PATIENCE_S:g} s")

    def _tell_its_cut(self, record: Record, name: str) -> None:
        _within(PATIENCE_S, lambda: self._state(record, name) != "starting")
        if self._state(record, name) == "running":
            self._call(name, "cut_off", peers=[peer for side in record.sides if name not in side for peer in side])

    def _remove(self, record: Record) -> None:
        processes = [process for process in record.nodes.values() if process]
        for process in processes:
            process.send(signal.SIGTERM)
            process.send(signal.SIGCONT)
        _within(GRACE_S, lambda: all(process.state() == "stopped" for process in processes))
        for name in record.nodes:
            self._signal(record, name, signal.SIGKILL, "stopped")
        for name in record.nodes:
            if Directory(self.path / name).is_in_use():
                raise Refused(f"a node that was started by hand runs in {self.path / name}: stop it first", "in_use")
        for name in record.nodes:
            with suppress(FileNotFoundError):
                shutil.rmtree(self.path / name)
            self._log(name).unlink(missing_ok=True)
            self._ready(name).unlink(missing_ok=True)
        self._file.delete()
        with suppress(OSError):  # The user has put files of their own there.
            self.path.rmdir()

    def _member(self, record: Record, name: str) -> Member:
        state, process = self._state(record, name), record.nodes[name]
        pid = process.pid if process and state != "stopped" else None
        member = Member(name=name, state=state, pid=pid, dir=str(self.path / name), log=str(self._log(name)))
        if state != "running":
            return member
        try:
            status = self._call(name, "status")
        except Unavailable as error:
            return msgspec.structs.replace(member, warnings=[str(error)])
        said = {field: status[field] for field in ("api", "cells", "state_hash", "warnings")}
        links = {peer["name"] for peer in status["peers"] if peer["connected"]}
        return msgspec.structs.replace(member, **said, links=[peer for peer in record.nodes if peer in links])

    def _state(self, record: Record, name: str) -> Literal["starting", "running", "paused", "stopped"]:
        process, ready = record.nodes[name], self._ready(name)
        state = process.state() if process else "stopped"
        return "starting" if state == "running" and ready.exists() and not ready.stat().st_size else state

    def _call(self, node: str, operation: str, /, **arguments: Any) -> Any:
        return Remote(Directory(self.path / node)).call(operation, **arguments)

    def _log(self, name: str) -> Path:
        return self.path / f"{name}.log"

    def _ready(self, name: str) -> Path:
        """The node's standard output, which is empty until it serves."""
        return self.path / f".{name}.ready"

    @contextmanager
    def _changing(self, names: Sequence[str] = (), *, alive: bool = False) -> Iterator[Record]:
        self._file.load()
        with self._file.locked():
            record = self._file.load()
            for name in names:
                if name not in record.nodes:
                    raise NotFound(f"the cluster has no node named {name!r}: it has {', '.join(record.nodes)}")
                if alive and self._state(record, name) == "stopped":
                    raise Refused(f"{name} is stopped: `sayso cluster restart {name}` starts it", "stopped")
            yield record


def _within(patience_s: float, holds: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + patience_s
    while not holds():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.03)
    return True


def _default() -> Path:
    from platformdirs import user_data_path

    return user_data_path("sayso-cluster", appauthor=False)
