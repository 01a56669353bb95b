"""Nodes in network namespaces of their own, with packets dropped between them."""

import argparse
import socket
import subprocess
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from itertools import permutations, product
from random import Random

from breaking.cluster import Cluster
from breaking.kills import kill_and_restart, show_progress
from breaking.nodes import IMPATIENT, LINK_TIMEOUT_S, PEER_PORT, CannotRun, require
from breaking.writes import writing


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
