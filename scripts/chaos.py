"""Break real nodes while they are being written to, and check that nothing acknowledged is lost.

    python scripts/chaos.py kills          kill -9 and restart, on loopback
    python scripts/chaos.py partitions     the same, each node in a network namespace, with packets dropped between them
    python scripts/chaos.py full-disk      a node whose disk fills up

The seed fixes the faults and their order. The operating system decides just where each one lands. Exit status: 0 all
held, 1 a violation, 2 wrong usage, 3 this machine cannot make the namespaces. docs/resilience.md has more.
"""

import argparse
import errno
import http.client
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import count, permutations, product
from pathlib import Path
from random import Random
from typing import Any

import msgspec

from sayso.node import identity
from sayso.node.cli.terminal import plain, print_table
from sayso.node.directory import Directory
from sayso.node.reading import Reader
from sayso.node.remote import Remote
from sayso.node.views import MAX_BATCH
from sayso.store.database import Database
from sayso.store.errors import NotFound, Refused, SaysoError, Unavailable
from sayso.trust import derive
from sayso.trust.state import state_hash

Json = dict[str, Any]

LINK_TIMEOUT_S = 3.0
NO_MODELS = ("contradiction.enabled=false", "embedding.enabled=false")
IMPATIENT = ("gossip.heartbeat_s=0.5", f"gossip.link_timeout_s={LINK_TIMEOUT_S}")
PEER_PORT, API_PORT = 7470, 7471
DISK_BYTES = 16 * 2**20
PAGE_BYTES = 4096
# What else happens while the disk is full: a peer writes, nothing, a write half fits, a crash, a clean restart.
STEPS = ("busy", "idle", "nearly", "crash", "restart")
CANNOT_RUN = 3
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


@contextmanager
def writing(cluster: Cluster, rng: Random, per_second: float) -> Iterator[None]:
    stop = threading.Event()

    def keep_writing(node: Node, own: Random) -> None:
        for number in count():
            if stop.wait(own.expovariate(per_second / len(cluster.nodes))):
                return
            remote = node.remote
            try:
                write(cluster, node, own, f"note {number} of {node.name}")
            except Unavailable as error:
                if remote and node.remote is remote:
                    cluster.surprises.append(f"{node.name} was up, and failed a write: {error}")
            except (NotFound, Refused):
                pass  # The cell to confirm has not reached this node, or is retracted.
            except Exception as error:
                cluster.surprises.append(f"{node.name} failed a write: {error!r}")

    threads = [threading.Thread(target=keep_writing, args=(node, Random(rng.random()))) for node in cluster.nodes]
    for thread in threads:
        thread.start()
    try:
        yield
    except BaseException:
        cluster.close()  # A writer may be waiting on a node that hangs.
        raise
    finally:
        stop.set()
        for thread in threads:
            thread.join()


def write(cluster: Cluster, node: Node, rng: Random, text: str) -> None:
    recent, draw = rng.choice(cluster.nodes).receipts[-50:], rng.random()
    if recent and draw < 0.15:
        cell, agent = rng.choice(recent), rng.choice(("ana", "ben"))
        node.call("confirm", cell_id=cell.id, agent=agent)
        node.receipts.append(Receipt(cell.id, cell.text, backer=f"{agent}@{node.name}"))
    elif recent and draw < 0.2:
        cell = rng.choice(recent)
        node.call("retract", cell_id=cell.id)
        node.receipts.append(Receipt(cell.id, cell.text, retracted=True))
    elif draw > 0.95:
        texts = [f"{text}, part {part}" for part in range(25)]
        written = node.call("add_many", drafts=[{"text": each} for each in texts])
        node.receipts += [Receipt(cell["id"], each) for cell, each in zip(written, texts, strict=True)]
    else:
        node.add(text)


# Kills


def kill_on_its_way_up(cluster: Cluster, rng: Random, node: Node, sign: str, longest_s: float) -> None:
    cluster.until(lambda: sign in node.said(), f"{node.name} to start")
    time.sleep(rng.uniform(0, longest_s))
    cluster.crash([node])
    cluster.start(node)


def kill_and_restart(cluster: Cluster, rng: Random, most: int) -> None:
    """Crash one node, two or all. Then, more often than not, crash one of them again on its way back."""
    size = min(rng.choices((1, 2, len(cluster.nodes)), (80, 15, 5))[0], len(cluster.nodes), most)
    victims = rng.sample(cluster.nodes, size)
    cluster.crash(victims)
    cluster.run_for(rng.uniform(0, 0.5))
    for node in victims:
        cluster.start(node)
    for _ in range(most - size):
        if (draw := rng.random()) < 0.4:
            break
        # Its first line comes just before it opens its directory, and catching up begins with its first link.
        sign, longest_s = ("starting in", 0.15) if draw < 0.7 else (" is ready", 0.05)
        kill_on_its_way_up(cluster, rng, victims[0], sign, longest_s)
    cluster.until(lambda: all(each.is_ready() for each in victims), "the killed nodes to start")
    cluster.run_for(rng.uniform(0, 1))


def kills(cluster: Cluster, rng: Random, options: argparse.Namespace) -> None:
    for _ in range(options.nodes):
        newest = cluster.add_node()
    if options.kills:
        kill_on_its_way_up(cluster, rng, newest, "starting in", 0.15)
    with writing(cluster, rng, options.rate):
        cluster.until(lambda: all(node.receipts for node in cluster.nodes), "every node to take a write")
        while (left := options.kills - cluster.figures["kills"]) > 0:
            kill_and_restart(cluster, rng, left)
            show_progress(cluster, options)
    cluster.verify()


def show_progress(cluster: Cluster, options: argparse.Namespace) -> None:
    if sys.stderr.isatty():
        writes = sum(len(node.receipts) for node in cluster.nodes)
        print(f"\r{cluster.figures['kills']} of {options.kills} kills, {writes:,} writes", end="\r", file=sys.stderr)


# Partitions


class Network:
    """A bridge in this script's own namespace, and a namespace for each node.

    None has a name, so none can clash with another's, and the kernel removes each with its last process.
    """

    def __init__(self, stack: ExitStack, size: int) -> None:
        self.hosts = [f"10.77.0.{number}" for number in range(1, size + 1)]
        self.entries: list[list[str]] = []  # What to put before a command, to run it on each host.
        self._dropped: set[tuple[int, int]] = set()
        ip("link add name hub type bridge", "address add 10.77.0.254/24 dev hub", "link set dev hub up")
        for number, host in enumerate(self.hosts):
            # It holds the namespace while the node is dead, and ends when its input does.
            holder = subprocess.Popen(["unshare", "--net", "sh", "-c", "echo; exec cat"], stdin=-1, stdout=-1)
            stack.enter_context(holder)
            assert holder.stdout is not None
            if not holder.stdout.readline():
                raise CannotRun("cannot make a network namespace for a node")
            self.entries.append(["nsenter", f"--net=/proc/{holder.pid}/ns/net"])
            pair = f"link add name port{number} type veth peer name eth0 netns {holder.pid}"
            ip(pair, f"link set dev port{number} master hub up")
            ip(f"address add {host}/24 dev eth0", "link set dev eth0 up", within=self.entries[number])

    def drop(self, ways: Iterable[tuple[int, int]]) -> None:
        """Lose every packet that goes one of these ways, and no others. It goes to a card that does not exist."""
        wanted = set(ways)
        for source, target in sorted(wanted ^ self._dropped):
            lose = f"neighbour replace {self.hosts[target]} dev eth0 lladdr 02:00:00:00:00:00 nud permanent"
            deliver = f"neighbour delete {self.hosts[target]} dev eth0"
            ip(lose if (source, target) in wanted else deliver, within=self.entries[source])
        self._dropped = wanted

    def hide(self, number: int) -> None:
        """Nothing leaves the host's peer port, so it can dial and cannot be dialled."""
        ip(f"rule add ipproto tcp sport {PEER_PORT} blackhole", within=self.entries[number])

    def can_dial(self, number: int) -> bool:
        with suppress(TimeoutError), socket.create_connection((self.hosts[number], PEER_PORT), timeout=1):
            return True
        return False


def ip(*commands: str, within: Sequence[str] = ()) -> None:
    done = subprocess.run([*within, "ip", "-batch", "-"], input="\n".join(commands), capture_output=True, text=True)
    if done.returncode:
        raise CannotRun(f"`ip {commands[0]}` failed: {done.stderr.strip()}")


def between(side: Sequence[int], size: int) -> list[tuple[int, int]]:
    return list(product(side, (other for other in range(size) if other not in side)))


def partitions(cluster: Cluster, rng: Random, options: argparse.Namespace) -> None:
    size, nodes = options.nodes, cluster.nodes
    with ExitStack() as stack:
        network = Network(stack, size)
        network.hide(size - 1)
        for host, entry in zip(network.hosts, network.entries, strict=True):
            cluster.add_node(host, entry, settings=IMPATIENT)
        cluster.link_up()
        require(network.can_dial(0) and not network.can_dial(size - 1), "the last node, alone, should be undiallable")
        with writing(cluster, rng, options.rate):
            show_that_a_cut_is_real(cluster, network)
            while (left := options.kills - cluster.figures["kills"]) > 0:
                outward = between(rng.sample(range(size), rng.randint(1, size - 1)), size)
                shapes = {
                    "two-way partitions": outward + [(target, source) for source, target in outward],
                    "one-way partitions": outward,
                    "sets of broken links": rng.sample(list(permutations(range(size), 2)), size),
                    "spells with no cut": [],
                }
                shape = rng.choice(list(shapes))
                network.drop(shapes[shape])
                cluster.figures[shape] += 1
                cluster.run_for(rng.uniform(0, 2 * LINK_TIMEOUT_S))  # Some cuts end before a link gives up.
                kill_and_restart(cluster, rng, left)
                show_progress(cluster, options)
        network.drop([])
        require(nodes[-1].receipts, "the node that cannot be dialled took no write")
        cluster.verify()


def show_that_a_cut_is_real(cluster: Cluster, network: Network) -> None:
    """Lose what the first node sends. It must end up alone, and both sides must go on taking writes."""
    alone, *others = cluster.nodes
    network.drop(between([0], len(cluster.nodes)))
    inside = alone.add("written inside the cut")
    cluster.until(lambda: not alone.links(), "the links across the cut to time out", 0.1)
    outside = others[-1].add("written outside the cut")
    cluster.until(lambda: all(node.holds(outside) for node in others), "a write to spread on its own side", 0.05)
    require(not alone.holds(outside) and not any(node.holds(inside) for node in others), "a write crossed the cut")
    cluster.figures["one-way partitions"] += 1


# A full disk


def fill(ballast: Path) -> None:
    with ballast.open("ab", buffering=0) as file:
        try:
            for _ in range(DISK_BYTES // PAGE_BYTES + 1):
                file.write(bytes(PAGE_BYTES))
        except OSError as error:
            if error.errno == errno.ENOSPC:
                return
            raise
    raise CannotRun(f"{ballast.parent} does not fill up")


def readiness(node: Node) -> int:
    with closing(http.client.HTTPConnection(node.call("status")["api"], timeout=60)) as connection:
        connection.request("GET", "/readyz")
        return connection.getresponse().status


def check_while_full(cluster: Cluster, node: Node) -> None:
    """LMDB has freed pages to use up, so the first few writes may still fit."""
    for number in range(DISK_BYTES // 100_000):
        try:
            node.add(f"large note {len(node.receipts)}, try {number}", value="v" * 100_000)
        except Unavailable as error:
            cluster.figures["writes refused"] += 1
            said = str(error)
            break
    else:
        raise Violation("the disk is full, and no write is refused")
    require("nothing was stored" in said and "No space left" in said, f"the error does not name the cause: {said}")
    require(readiness(node) == 503, "the disk is full, and /readyz does not answer 503")
    require(any("No space left" in each for each in node.call("status")["warnings"]), "`status` does not warn")
    require(all(map(node.holds, node.receipts)), "a cell cannot be read while the disk is full")
    require(node.call("search", query="before"), "a search finds nothing while the disk is full")


def full_disk(cluster: Cluster, rng: Random, options: argparse.Namespace) -> None:
    disk = cluster.root / "disk"
    disk.mkdir()
    mounted = subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={DISK_BYTES}", "tmpfs", disk], capture_output=True)
    if mounted.returncode:
        raise CannotRun(f"cannot mount a tmpfs: {mounted.stderr.decode().strip()}")
    ballast = disk / "ballast"
    try:
        node, peer = cluster.add_node(on=disk), cluster.add_node()
        cluster.link_up()
        for number in range(rng.randint(10, 50)):
            node.add(f"note {number}, from before the disk filled")
        for step in options.steps:
            fill(ballast)
            if step == "nearly":
                os.truncate(ballast, ballast.stat().st_size - 3 * PAGE_BYTES)
            check_while_full(cluster, node)
            if step != "idle":
                for number in range(5):
                    peer.add(f"note {number} that {node.name} has no room for, at {step}", value="v" * 100_000)
            if step == "crash":
                cluster.crash([node])
            elif step == "restart":
                node.stop()
            if node.process is None:
                fill(ballast)
                cluster.start(node)
                cluster.until(node.is_ready, "the node to start on a full disk")
                check_while_full(cluster, node)
            ballast.unlink()
            started = time.monotonic()
            cluster.until(lambda: readiness(node) == 200, "/readyz to answer 200 now that there is room", 0.05)
            cluster.until(lambda: all(map(node.holds, peer.receipts)), "the node to fetch what it missed", 0.05)
            cluster.figures[f"milliseconds to recover from {step}"] = round(1000 * (time.monotonic() - started))
            node.add(f"written after {step}", value="v" * 100_000)
            require(not node.call("status")["warnings"], "`status` still warns")
        cluster.verify()
    finally:
        cluster.close()
        subprocess.run(["umount", disk], check=False)


# Running


MODES = {"kills": kills, "partitions": partitions, "full-disk": full_disk}
NAMESPACES = {"partitions": ("net", "ip", "nsenter"), "full-disk": ("mnt", "mount")}
OUTSIDE = "CHAOS_OUTSIDE_NAMESPACE"


def enter_a_namespace(kind: str, *programs: str) -> None:
    """Run this script again in a new namespace. Returns only once inside it."""
    if sys.platform != "linux":
        raise CannotRun("this mode needs Linux namespaces")
    if missing := [program for program in ("unshare", *programs) if not shutil.which(program)]:
        raise CannotRun(f"this mode needs {' and '.join(missing)}, from util-linux and iproute2")
    here = str(Path(f"/proc/self/ns/{kind}").readlink())
    outside, _, pid = os.environ.get(OUTSIDE, "").partition(" ")
    if pid == str(os.getpid()) and outside != here:
        return
    unshare = ["unshare", "--net" if kind == "net" else "--mount", *(["--map-root-user"] if os.geteuid() else [])]
    if (tried := subprocess.run([*unshare, "true"], capture_output=True, text=True)).returncode:
        raise CannotRun(f"this mode needs root, or user namespaces: {tried.stderr.strip()}")
    os.execvpe("unshare", [*unshare, sys.executable, *sys.argv], {**os.environ, OUTSIDE: f"{here} {os.getpid()}"})


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("mode", choices=MODES)
    parser.add_argument("--seed", type=int, default=1, help="default: 1")
    parser.add_argument("--nodes", type=int, default=5, help="2 to 13; default: 5")
    parser.add_argument("--kills", type=int, default=200, help="default: 200")
    parser.add_argument("--rate", type=float, default=25, help="requests a second, over all nodes; default: 25")
    parser.add_argument("--patience", type=float, default=120, help="seconds before a wait is a violation")
    parser.add_argument("--steps", nargs="+", choices=STEPS, default=STEPS, help="of full-disk; default: all")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="a setting for every node")
    parser.add_argument("--json", action="store_true", help="print one JSON document")
    options = parser.parse_args()
    if not 2 <= options.nodes <= 13:
        parser.error("--nodes must be from 2 to 13, which is a full mesh")
    if options.kills < 0 or not 0 < options.rate <= 10_000 or not options.patience > 0:
        parser.error("--kills must be 0 or more, --rate above 0 and at most 10,000, and --patience above 0")
    return options


def run(options: argparse.Namespace) -> Json:
    root, started, violation = Path(tempfile.mkdtemp(prefix="sayso-chaos-")), time.monotonic(), None
    try:
        with closing(Cluster(root, options)) as cluster:
            MODES[options.mode](cluster, Random(options.seed), options)
    except (Violation, SaysoError) as error:
        violation = str(error)
    finally:
        if violation is None:
            shutil.rmtree(root)
    report = {"mode": options.mode, "seed": options.seed, "nodes": len(cluster.nodes)}
    report |= {name.replace(" ", "_").replace("-", "_"): figure for name, figure in sorted(cluster.figures.items())}
    report |= {"seconds": round(time.monotonic() - started), "violation": violation}
    return report | ({"kept_in": str(root)} if violation else {})


def main() -> int:
    options = parse_arguments()
    for name in [name for name in os.environ if name.startswith("SAYSO_")]:
        del os.environ[name]
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, frame: sys.exit(128 + number))
    try:
        if options.mode in NAMESPACES:
            enter_a_namespace(*NAMESPACES[options.mode])
        report = run(options)
    except CannotRun as error:
        print(f"error: {plain(error)}", file=sys.stderr)
        return CANNOT_RUN
    if options.json:
        print(json.dumps(report, indent=2))
    else:
        print_table(
            ("", ""), [(name.replace("_", " "), "none" if said is None else said) for name, said in report.items()]
        )
    return 1 if report["violation"] else 0


if __name__ == "__main__":
    sys.exit(main())
