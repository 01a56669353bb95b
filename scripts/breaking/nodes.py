"""The real nodes that chaos.py breaks, and the checks that nothing they acknowledged is lost."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from sayso.node.api.remote import Remote
from sayso.node.cluster import identity
from sayso.node.directory import Directory
from sayso.node.memory.reading import Reader
from sayso.node.views import MAX_BATCH
from sayso.store.database import Database
from sayso.store.errors import NotFound, Refused, Unavailable
from sayso.trust import derive
from sayso.trust.state import state_hash

Json = dict[str, Any]

LINK_TIMEOUT_S = 3.0
NO_MODELS = ("contradiction.enabled=false", "embedding.enabled=false")
IMPATIENT = ("gossip.heartbeat_s=0.5", f"gossip.link_timeout_s={LINK_TIMEOUT_S}")
PEER_PORT, API_PORT = 7470, 7471
# So that not even `kill -9` of this script leaves a process behind.
DIES_WITH_US = ["setpriv", "--pdeathsig", "KILL"] if shutil.which("setpriv") else []


class Violation(Exception):
    pass


class CannotRun(Exception):
    pass


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise Violation(otherwise)


@dataclass(frozen=True)
class Receipt:
    """What a node acknowledged: a cell, and perhaps that an author confirmed it or that it was retracted."""

    id: str
    text: str
    backer: str | None = None
    retracted: bool = False

    def is_kept_in(self, cell: Json | None) -> bool:
        return (
            cell is not None
            and cell["text"] == self.text
            and self.backer in (None, *cell["backers"])
            and (not self.retracted or cell["status"] == "retracted")
        )


@dataclass
class Node:
    name: str
    directory: Directory
    log: Path  # Apart from the directory, whose disk may be full.
    flags: list[str]
    prefix: Sequence[str] = ()
    token: str = ""
    process: subprocess.Popen[bytes] | None = None
    remote: Remote | None = None
    receipts: list[Receipt] = field(default_factory=list)
    audited: int = 0  # How many of the receipts have been looked for on its disk.
    owed: list[Receipt] = field(default_factory=list)  # Each node's last receipt from before this one started.
    log_offset: int = 0

    def start(self) -> None:
        command = [*DIES_WITH_US, *self.prefix, sys.executable, "-m", "sayso", "serve", "--name", self.name]
        command += ["--dir", str(self.directory.path), *self.flags]
        with self.log.open("ab") as log:
            self.log_offset = log.tell()
            self.process = subprocess.Popen(
                command, env={**os.environ, "SAYSO_JOIN": self.token}, stdout=log, stderr=log, start_new_session=True
            )

    def kill(self) -> None:
        process, self.process, self.remote = self.process, None, None
        if process:
            process.kill()
            process.wait()

    def stop(self) -> None:
        assert self.process is not None
        self.process.terminate()
        require(self.process.wait() == 0, f"{self.name} did not stop cleanly")
        self.kill()

    def said(self) -> str:
        """Since it last started."""
        with self.log.open("rb") as log:
            log.seek(self.log_offset)
            return log.read().decode(errors="replace")

    def is_ready(self) -> bool:
        if self.process and self.process.poll() is not None:
            last = self.said().strip().rpartition("\n")[2]
            raise Violation(f"{self.name} ended by itself, with status {self.process.returncode}: {last}")
        if self.process and not self.remote and " is ready" in self.said():
            self.remote = Remote(self.directory)
        return self.remote is not None

    def call(self, operation: str, **arguments: Any) -> Any:
        if remote := self.remote:
            return remote.call(operation, **arguments)
        raise Unavailable(f"{self.name} is down")

    def links(self) -> set[str]:
        return {peer["name"] for peer in self.call("status")["peers"] if peer["connected"]}

    def cells(self) -> dict[str, Json]:
        found: dict[str, Json] = {}
        while page := self.call("cells", withdrawn="true", limit=MAX_BATCH, before=next(reversed(found), None)):
            found |= {cell["id"]: cell for cell in page}
        return found

    def add(self, text: str, **more: Any) -> Receipt:
        self.receipts.append(receipt := Receipt(self.call("add", text=text, **more)["id"], text))
        return receipt

    def holds(self, receipt: Receipt) -> bool:
        with suppress(NotFound):
            return receipt.is_kept_in(self.call("get", cell_id=receipt.id))
        return False


class Cluster:
    def __init__(self, root: Path, options: argparse.Namespace) -> None:
        self.root = root
        self.nodes: list[Node] = []
        self.figures: Counter[str] = Counter()
        self.surprises: list[str] = []  # From the writers' threads.
        self._patience_s: float = options.patience
        self._settings: list[str] = [*NO_MODELS, *options.set]

    def add_node(
        self, host: str | None = None, prefix: Sequence[str] = (), on: Path | None = None, settings: Iterable[str] = ()
    ) -> Node:
        """Returns before the node is ready, so that its first start can be killed too."""
        name = f"n{len(self.nodes) + 1}"
        listen, api = (f"{host}:{port}" if host else "127.0.0.1:0" for port in (PEER_PORT, API_PORT))
        flags = ["--listen", listen, "--api", api, *(f"--set={each}" for each in (*settings, *self._settings))]
        node = Node(name, Directory((on or self.root) / name), self.root / f"{name}.log", flags, prefix)
        if self.nodes:
            self.until(self.nodes[0].is_ready, "the founder to start")
            node.token = self.nodes[0].call("invite", name=name)
        self.nodes.append(node)
        self.start(node)
        return node

    def start(self, node: Node) -> None:
        node.owed = [receipt for other in self.nodes for receipt in other.receipts[-1:]]
        node.start()

    def until(self, holds: Callable[[], object], what: str, every_s: float = 0.005) -> None:
        deadline = time.monotonic() + self._patience_s
        while True:
            self._watch()
            if holds():
                return
            require(time.monotonic() < deadline, f"after {self._patience_s:g} s, still waiting for {what}")
            time.sleep(every_s)

    def run_for(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            self._watch()
            time.sleep(min(left, 0.02))

    def crash(self, victims: Sequence[Node]) -> None:
        """Peers would hide a write that a node lost after passing it on, so each victim's own disk is read at once."""
        serving = [node.is_ready() for node in victims]
        for node in victims:
            node.kill()
        for node, was_serving in zip(victims, serving, strict=True):
            fresh = node.receipts[node.audited :]
            node.audited += len(fresh)
            lost, behind = fresh, True
            if node.directory.database.exists():
                with self._copy_of(node) as database:
                    lost, behind = missing_from(database, fresh), bool(missing_from(database, node.owed))
            require(not lost, f"{node.name} was killed, and its disk lacks {describe(lost)}")
            self.figures.update({"kills": 1, "writes found on a killed disk": len(fresh)})
            phase = "starting" if not was_serving else "catching up" if behind else "serving"
            self.figures[f"kills while {phase}"] += 1

    def link_up(self) -> None:
        def linked() -> bool:
            return all(node.is_ready() and len(node.links()) == len(self.nodes) - 1 for node in self.nodes)

        self.until(linked, "every node to be linked to every other", 0.05)

    def verify(self) -> None:
        """For when the faults and the writes have ended."""

        def settled() -> bool:
            try:
                return len({node.call("wait", timeout=2)["diffs"] for node in self.nodes * 2}) == 1
            except Refused:
                return False

        started = time.monotonic()
        self.link_up()
        self.until(settled, "the nodes to hold the same diffs", 0.05)
        self.figures["milliseconds to converge"] = round(1000 * (time.monotonic() - started))
        receipts = [receipt for node in self.nodes for receipt in node.receipts]
        require(receipts, "no write was acknowledged, so the run shows nothing")
        for node in self.nodes:
            cells = node.cells()
            lost = [receipt for receipt in receipts if not receipt.is_kept_in(cells.get(receipt.id))]
            require(not lost, f"{node.name} lacks {describe(lost)}")
        hashes = {node.name: node.call("status")["state_hash"] for node in self.nodes}
        require(len(set(hashes.values())) == 1, f"the state hashes differ: {hashes}")
        self.figures["acknowledged writes"] = len(receipts)
        self.figures["diffs on each node"] = self.nodes[0].call("status")["diffs"]
        self.close()
        require(self._rebuilt_hash(self.nodes[0]) in hashes.values(), "the state differs from a rebuild from the diffs")
        for node in self.nodes:
            require(b"Traceback" not in node.log.read_bytes(), f"there is a traceback in {node.log}")

    def close(self) -> None:
        for node in self.nodes:
            node.kill()

    def _watch(self) -> None:
        for node in self.nodes:
            node.is_ready()
        require(not self.surprises, "; ".join(self.surprises))

    def _rebuilt_hash(self, node: Node) -> str:
        own = identity.load(node.directory)
        assert own is not None
        with self._copy_of(node) as database:
            database.write(lambda txn: derive.rebuild(txn, own.admin_public))
            with database.read() as txn:
                return state_hash(txn)

    @contextmanager
    def _copy_of(self, node: Node) -> Iterator[Database]:
        """A copy, so that the node must recover from just what the kill left."""
        with tempfile.TemporaryDirectory(dir=self.root) as folder:
            copy = shutil.copyfile(node.directory.database, Path(folder) / "data.mdb")
            with closing(Database(copy)) as database:
                yield database


def missing_from(database: Database, receipts: Sequence[Receipt]) -> list[Receipt]:
    def cell(receipt: Receipt) -> Json | None:
        with suppress(NotFound):
            return dict(msgspec.to_builtins(reader.get(receipt.id)))
        return None

    with database.read() as txn:
        reader = Reader(txn, time.time_ns() // 1000, detecting=False)
        return [receipt for receipt in receipts if not receipt.is_kept_in(cell(receipt))]


def describe(lost: Sequence[Receipt]) -> str:
    return f"{len(lost)} acknowledged write(s), such as {lost[0] if lost else None}"


# Writes
