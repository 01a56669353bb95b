"""A cluster of `sayso serve` processes on loopback. Nothing supervises it: cluster.json says what it is.

A node forgets whom it is cut off from when it restarts, and a paused one cannot be told. But one end of a link is
enough to keep it down. So nodes are brought back one at a time, each is told before the next, and a partition holds.
"""

import os
import signal
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress

import msgspec
from msgspec import Struct

from sayso.node.runtime import detached
from sayso.node.runtime.detached import Detached, wait_until
from sayso.node.runtime.directory import Directory, default_path
from sayso.node.tools.local_cluster.node import PATIENCE_S, LocalNode, NodeSummary
from sayso.store.errors import Invalid, NotFound, Refused, Unavailable
from sayso.store.files import write_privately

MAX_NODES = 32
HEALING_S = 5.0  # How long `heal` waits to show the nodes agreeing. Writes that go on may keep them apart.
GRACE_S = 5.0  # How long a node has to stop cleanly before it is killed.


class _ClusterFile(Struct):
    nodes: dict[str, Detached | None]
    sides: list[list[str]] = []


class Overview(Struct, frozen=True):
    dir: str
    nodes: list[NodeSummary]
    partition: list[list[str]]  # The sides, or none.


class LocalCluster:
    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        if os.name != "posix":
            raise Unavailable("`sayso cluster` needs POSIX signals: run it on Linux, macOS or WSL")
        self.path = Directory(path or default_path("sayso-cluster")).path
        self._file = self.path / "cluster.json"
        self._lock = self.path / "cluster.lock"  # One command at a time changes the cluster.
        self._nodes: dict[str, LocalNode] = {}
        self._sides: list[list[str]] = []

    def up(self, count: int, given: Mapping[str, str], tell: Callable[[str], None]) -> None:
        """Returns once the nodes are linked and agree. If they cannot all start, nothing is left."""
        from sayso.node.tools.local_cluster import preflight  # Only `up` pays for importing the settings.

        local_settings, max_links = preflight.check(count, given)
        self._require_vacant()
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self._locked():
            self._require_vacant()
            self._nodes = {name: LocalNode(self.path, name) for name in _node_names(count)}
            founder, *others = self._nodes.values()
            try:
                founder.start(given, "", self._save)  # Alone, so that models are downloaded once.
                founder.await_ready(tell)
                for node in others:
                    node.start(local_settings, founder.call("invite", name=node.name), self._save)
                for node in others:
                    node.await_ready(tell)
                if not wait_until(lambda: self._has_formed(max_links), PATIENCE_S):
                    raise Unavailable(f"the nodes started, and had not linked up after {PATIENCE_S:g} s")
            except BaseException:
                self._remove()
                raise

    def down(self) -> list[str]:
        """Stop every node and delete its data. Returns their names."""
        with self._changing():
            self._remove()
            return list(self._nodes)

    def kill(self, names: Sequence[str]) -> None:
        with self._changing(names) as nodes:
            for node in nodes:
                node.signal(signal.SIGKILL, "stopped")

    def restart(self, names: Sequence[str], tell: Callable[[str], None]) -> None:
        """A node that still runs is killed first."""
        with self._changing(names) as nodes:
            for node in nodes:
                node.signal(signal.SIGKILL, "stopped")
                node.start({}, "", self._save)
                node.await_ready(tell)
                self._apply_partition(node)

    def pause(self, names: Sequence[str]) -> None:
        with self._changing(names, alive=True) as nodes:
            for node in nodes:
                node.signal(signal.SIGSTOP, "paused")

    def resume(self, names: Sequence[str]) -> None:
        with self._changing(names, alive=True) as nodes:
            for node in nodes:
                node.signal(signal.SIGCONT, "running")
                self._apply_partition(node)

    def partition(self, sides: Sequence[Sequence[str]]) -> None:
        """The nodes that are not named make one more side. With no sides, heal."""
        named = [name for side in sides for name in side]
        with self._changing(named):
            if twice := [name for name in named if named.count(name) > 1]:
                raise Invalid(f"{twice[0]} is named twice, and a node can be on one side only")
            rest = [name for name in self._nodes if name not in named]
            self._sides = [list(side) for side in (*sides, rest) if side] if sides else []
            if len(self._sides) == 1:
                raise Invalid("that puts every node on one side: leave some out, and they make the other")
            self._save()
            for node in self._nodes.values():
                self._apply_partition(node)
        if not sides:
            wait_until(lambda: len({node.state_hash for node in self.overview().nodes} - {None}) <= 1, HEALING_S)

    def overview(self) -> Overview:
        self._load()
        return Overview(str(self.path), [node.summary(list(self._nodes)) for node in self._nodes.values()], self._sides)

    def _has_formed(self, max_links: int) -> bool:
        nodes = self.overview().nodes
        wanted = len(nodes) - 1 if len(nodes) - 1 <= max_links else 1
        return len({node.state_hash for node in nodes}) == 1 and all(len(node.links or ()) >= wanted for node in nodes)

    def _apply_partition(self, node: LocalNode) -> None:
        wait_until(lambda: node.state() != "starting", PATIENCE_S)
        if node.state() == "running":
            node.call("cut_off", peers=[peer for side in self._sides if node.name not in side for peer in side])

    def _remove(self) -> None:
        nodes = self._nodes.values()
        for node in nodes:
            detached.send(node.process, signal.SIGTERM, signal.SIGCONT)
        wait_until(lambda: all(node.state() == "stopped" for node in nodes), GRACE_S)
        for node in nodes:
            node.signal(signal.SIGKILL, "stopped")
        if in_use := [node.directory.path for node in nodes if node.directory.is_in_use()]:
            raise Refused(f"a node that was started by hand runs in {in_use[0]}: stop it first", "in_use")
        for node in nodes:
            node.delete()
        self._file.unlink(missing_ok=True)
        self._lock.unlink(missing_ok=True)
        with suppress(OSError):  # The user has put files of their own there.
            self.path.rmdir()

    def _require_vacant(self) -> None:
        if self._file.exists():
            raise Refused(f"there is already a cluster in {self.path}: `sayso cluster down` removes it", "exists")
        if self.path.exists() and not (self.path.is_dir() and set(self.path.iterdir()) <= {self._lock}):
            raise Refused(f"{self.path} is not an empty directory: give the cluster one of its own", "not_empty")

    @contextmanager
    def _changing(self, names: Sequence[str] = (), *, alive: bool = False) -> Iterator[list[LocalNode]]:
        self._load()  # Where there is no cluster, no lock file is made.
        with self._locked():
            self._load()
            for name in names:
                if name not in self._nodes:
                    raise NotFound(f"the cluster has no node named {name!r}: it has {', '.join(self._nodes)}")
                if alive and self._nodes[name].state() == "stopped":
                    raise Refused(f"{name} is stopped: `sayso cluster restart {name}` starts it", "stopped")
            yield [self._nodes[name] for name in dict.fromkeys(names)]

    def _locked(self) -> AbstractContextManager[object]:
        from filelock import FileLock, Timeout

        try:
            return FileLock(self._lock, mode=0o600).acquire(timeout=PATIENCE_S)
        except Timeout:
            raise Unavailable(f"another `sayso cluster` command is still at work in {self.path}") from None

    def _load(self) -> None:
        try:
            saved = msgspec.json.decode(self._file.read_bytes(), type=_ClusterFile)
            # `down` deletes the directories of these names.
            if not saved.nodes or list(saved.nodes) != _node_names(len(saved.nodes)):
                raise ValueError("its nodes are not n1, n2 and so on")
        except (FileNotFoundError, NotADirectoryError):
            raise NotFound(f"there is no cluster in {self.path}: start one with `sayso cluster up 3`") from None
        except ValueError as error:
            remedy = "stop the nodes by hand, and delete the directory"
            raise Unavailable(f"{self._file} is damaged ({error}): {remedy}") from None
        self._nodes = {name: LocalNode(self.path, name, started) for name, started in saved.nodes.items()}
        self._sides = saved.sides

    def _save(self) -> None:
        started = {name: node.started for name, node in self._nodes.items()}
        write_privately(self._file, msgspec.json.encode(_ClusterFile(started, self._sides)))


def _node_names(count: int) -> list[str]:
    return [f"n{number}" for number in range(1, count + 1)]
