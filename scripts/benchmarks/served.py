"""Real `sayso serve` processes on loopback, for the sections that use a node as its users do."""

import argparse
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from breaking.cluster import Cluster
from breaking.nodes import Node
from sayso.node.runtime.directory import Directory

PATIENCE_S = 600.0  # The first start may download the models.


@contextmanager
def cluster(work: Path) -> Iterator[Cluster]:
    options = argparse.Namespace(patience=PATIENCE_S, set=[])
    with tempfile.TemporaryDirectory(dir=work) as root, closing(Cluster(Path(root), options)) as made:
        yield made


def add(cluster: Cluster, *settings: str, prefix: Sequence[str] = ()) -> Node:
    """With the default settings, and so the real models, unless these say otherwise."""
    name = f"n{len(cluster.nodes) + 1}"
    node = Node(name, Directory(cluster.root / name), cluster.root / f"{name}.log", [], prefix)
    node.token = cluster.nodes[0].call("invite", name=name) if cluster.nodes else ""
    cluster.nodes.append(node)
    start(cluster, node, *settings)
    return node


def start(cluster: Cluster, node: Node, *settings: str) -> None:
    node.flags = ["--listen", "127.0.0.1:0", "--api", "127.0.0.1:0", *(f"--set={each}" for each in settings)]
    node.start()
    cluster.until(node.is_ready, f"{node.name} to start", 0.05)
