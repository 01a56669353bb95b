"""`sayso cluster`: real nodes on this machine, to play with and to break."""

import os
import shlex
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import click
from click import echo

from sayso.node.commands import options
from sayso.node.commands.render import short
from sayso.node.commands.terminal import counted, dim, plain, print_table, warn
from sayso.node.tools.local_cluster import MAX_NODES, LocalCluster, NodeSummary, Overview


def _on_the_cluster(command: Callable[..., None]) -> Callable[..., None]:
    """Gives the command the cluster as its first argument. SAYSO_DIR and SAYSO_TOKEN are a node's, and ignored."""

    @click.option(
        "--dir", metavar="DIR", help="The cluster's directory. The default is sayso-cluster, beside a node's."
    )
    @options.json_option
    @wraps(command)
    def opened(**arguments: Any) -> None:
        os.environ.pop("SAYSO_TOKEN", None)
        path = arguments.pop("dir") or click.get_current_context().meta.get("sayso.dir")
        with options.usage_errors():
            command(LocalCluster(path, _progress), **arguments)

    return opened


class _InOrder(click.Group):
    def list_commands(self, context: click.Context) -> list[str]:
        return list(self.commands)


@click.group(cls=_InOrder)
def cluster() -> None:
    """Run a trial cluster on this machine. You can kill, pause or partition its nodes."""


@cluster.command()
@click.argument("count", metavar="N", type=click.IntRange(1, MAX_NODES))
@options.set_option
@_on_the_cluster
def up(local: LocalCluster, count: int, given: dict[str, str]) -> None:
    """Start N nodes, n1 to nN, in the background and on loopback.

    With models, each takes about 1 GB of memory. For nodes without them, add --set contradiction.enabled=false
    --set embedding.enabled=false.
    """
    local.up(count, given)
    _show(local)
    if not options.wants_json():
        first, last = (plain(shlex.quote(str(local.path / f"n{number}"))) for number in (1, count))
        elsewhere = "" if local.path == LocalCluster().path else f" --dir {plain(shlex.quote(str(local.path)))}"
        echo("\nPoint any command at a node with --dir, or with SAYSO_DIR:")
        echo(f'  sayso --dir {first} add "Backups run nightly"')
        echo(f"  sayso --dir {last} search backups")
        echo(f"The nodes run until:\n  sayso cluster down{elsewhere}")


@cluster.command()
@_on_the_cluster
def status(local: LocalCluster) -> None:
    """Show each node's state, what it holds and its links."""
    _show(local)


def _add_command_on_nodes(action: Callable[[LocalCluster, Sequence[str]], None], summary: str) -> None:
    @cluster.command(action.__name__, help=summary)
    @click.argument("nodes", metavar="NODE...", nargs=-1, required=True)
    @_on_the_cluster
    def command(local: LocalCluster, nodes: tuple[str, ...]) -> None:
        action(local, nodes)
        _show(local)


_add_command_on_nodes(LocalCluster.kill, "Crash nodes, as `kill -9` does. Their data stays.")
_add_command_on_nodes(LocalCluster.restart, "Start nodes again, killing any that still run.")
_add_command_on_nodes(LocalCluster.pause, "Freeze nodes: they stay connected, and answer nothing.")
_add_command_on_nodes(LocalCluster.resume, "Let paused nodes run on.")


@cluster.command()
@click.argument("sides", metavar="SIDE...", nargs=-1, required=True)
@_on_the_cluster
def partition(local: LocalCluster, sides: tuple[str, ...]) -> None:
    """Split the cluster, until `heal`.

    A SIDE is one or more nodes, as in n1,n2. The nodes that are left out make one more side.
    """
    local.partition([[name.strip() for name in side.split(",")] for side in sides])
    _show(local)


@cluster.command()
@_on_the_cluster
def heal(local: LocalCluster) -> None:
    """End the partition."""
    local.partition([])
    _show(local)


@cluster.command()
@_on_the_cluster
def down(local: LocalCluster) -> None:
    """Stop every node, and delete the cluster's data."""
    names = local.down()
    said = f"Stopped {counted(len(names), 'node')}, and deleted the cluster in {local.path}."
    options.say({"dir": str(local.path), "removed": names}, said)


def _progress(message: str) -> None:
    if not options.wants_json():
        echo(dim(message), err=True)


def _show(local: LocalCluster) -> None:
    options.show(local.overview(), _print)


def _print(overview: Overview) -> None:
    nodes = overview.nodes
    print_table(("node", "state", "pid", "cells", "hash", "links"), [_row(node, len(nodes)) for node in nodes])
    if overview.partition:
        echo("Partitioned: " + plain(" | ".join(",".join(side) for side in overview.partition)))
    for node in nodes:
        for warning in node.warnings:
            warn(f"{node.name}: {warning}")


def _row(node: NodeSummary, count: int) -> tuple[object, ...]:
    known = (node.name, node.state, node.pid or "-")
    if node.links is None or node.state_hash is None:
        return *known, "-", "-", "-"
    links = "all" if len(node.links) == count - 1 > 3 else ",".join(node.links) or "none"
    return *known, f"{node.cells:,}", short(node.state_hash), links
