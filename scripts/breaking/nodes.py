"""A real node for chaos.py and the benchmarks to drive, and receipts for what it has acknowledged."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from sayso.node.doors.client.remote import Remote
from sayso.node.memory.reading import Reader
from sayso.node.memory.views import MAX_BATCH
from sayso.node.runtime.directory import Directory
from sayso.store.database import Database
from sayso.store.errors import NotFound, Unavailable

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

    def log_since_start(self) -> str:
        with self.log.open("rb") as log:
            log.seek(self.log_offset)
            return log.read().decode(errors="replace")

    def is_ready(self) -> bool:
        if self.process and self.process.poll() is not None:
            last = self.log_since_start().strip().rpartition("\n")[2]
            raise Violation(f"{self.name} ended by itself, with status {self.process.returncode}: {last}")
        if self.process and not self.remote and " is ready" in self.log_since_start():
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


def missing_from(database: Database, receipts: Sequence[Receipt]) -> list[Receipt]:
    def cell(receipt: Receipt) -> Json | None:
        with suppress(NotFound):
            return dict(msgspec.to_builtins(reader.get(receipt.id)))
        return None

    with database.read() as txn:
        reader = Reader(txn, time.time_ns() // 1000, detecting=False)
        return [receipt for receipt in receipts if not receipt.is_kept_in(cell(receipt))]
