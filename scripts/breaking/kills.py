"""`kill -9` at any moment: while a node serves, starts or catches up."""

import argparse
import sys
import time
from random import Random

from breaking.cluster import Cluster
from breaking.nodes import Node
from breaking.writes import writing


def kill_on_its_way_up(cluster: Cluster, rng: Random, node: Node, sign: str, longest_s: float) -> None:
    cluster.until(lambda: sign in node.log_since_start(), f"{node.name} to start")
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
