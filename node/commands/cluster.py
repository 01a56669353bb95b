"""Commands about the running node and its peers."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from typing import Any

import click

from sayso.node.commands import options, render
from sayso.node.commands.options import NodeCommand, call, say, show
from sayso.node.commands.terminal import counted, progress_line, warn
from sayso.node.core import pace
from sayso.node.doors.client import endpoint
from sayso.store.errors import NotFound, SaysoError

_PROGRESS_S = 0.25

open_option = click.option("--no-open", is_flag=True, help="Print the link, and start no browser.")


@click.command(cls=NodeCommand)
def status() -> None:
    """Show what the node holds, its backlog and its peers."""
    quick = None if options.remote_url() else endpoint.quick_status(options.directory())
    show(quick or call("status"), render.status)


@click.command(cls=NodeCommand)
@click.option("--timeout", metavar="S", type=options.Amount(0, 1e6), default=60.0, help="Seconds. The default is 60.")
def wait(timeout: float) -> None:
    """Wait until every cell is checked, and peers are in sync. Only connected peers count."""
    with _showing_progress() if sys.stderr.isatty() else nullcontext():
        settled = call("wait", timeout=max(timeout, 0.25))  # Even `--timeout 0` needs a round trip to each peer.
    show(settled, render.settled)


@contextmanager
def _showing_progress() -> Iterator[None]:
    node, done, drawing = options.node(), threading.Event(), threading.Lock()

    def watch() -> None:
        diffs, backlog = pace.Pace(), pace.Pace()
        while not done.wait(_PROGRESS_S):
            try:
                now, at = node.call("status"), time.monotonic()
            except SaysoError:
                return  # The wait itself says what is wrong.
            if behind := now.get("behind"):
                line = f"catching up: {pace.catching_up(now['diffs'], behind)}{diffs.time_left(behind, at)}"
            elif now["backlog"]:
                line = f"{counted(now['backlog'], 'cell')} in the backlog{backlog.time_left(now['backlog'], at)}"
            else:
                line = "waiting for peers"
            with drawing:
                if not done.is_set():
                    draw(line)

    with progress_line() as draw:
        threading.Thread(target=watch, daemon=True).start()
        try:
            yield
        finally:
            with drawing:
                done.set()


@click.command(cls=NodeCommand)
def compact() -> None:
    """Shrink the database, and purge what was forgotten. The node may be running or stopped."""
    directory = options.directory()
    if options.remote_url() or directory.is_in_use():
        sizes = call("compact")
    elif directory.read_manifest() is None:
        raise NotFound(f"{directory.path} is not a node's data directory")
    else:
        from sayso.node.runtime import damage, old_node
        from sayso.store.database import Database

        with directory.locked():
            damage.refuse_a_damaged_file(directory)
            with closing(Database(directory.database)) as database:
                sizes = dict(zip(("bytes_before", "bytes_after"), database.compact(), strict=True))
                old_node.erase_forgotten(directory, database)
    before, after = sizes["bytes_before"] / 1e6, sizes["bytes_after"] / 1e6
    say(sizes, f"Compacted the database from {before:,.1f} MB to {after:,.1f} MB.")


@click.command(cls=NodeCommand)
def stop() -> None:
    """Stop the running node, and wait until it has exited. It first hands its unsent diffs to a peer."""
    from sayso.node.runtime import service

    stopped = service.stop(options.directory())
    unsent = options.directory().left_unsent() if stopped else 0
    result = {"stopped": stopped} | ({} if unsent == 0 else {"unsent": unsent})
    say(result, "Stopped the node." if stopped else "No node was running.")
    if unsent != 0:
        warn(service.not_handed_over(unsent))


@click.command(cls=NodeCommand)
@open_option
def ui(no_open: bool) -> None:
    """Open the web console in a browser. The link that it prints works once."""
    url = call("sign_in")["url"]
    if elsewhere := options.remote_url():
        url = elsewhere.rstrip("/") + url[url.index("/ui/") :]
    say({"url": url}, url)
    if not no_open:
        open_in_a_browser(url)


def open_in_a_browser(url: str) -> None:
    """Only for a person at a desktop: elsewhere a text browser would take over the terminal."""
    desktop = sys.platform in ("darwin", "win32") or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    if desktop and sys.stdout.isatty():
        import webbrowser  # Too slow for `sayso status` to import.

        webbrowser.open(url)


@click.command("cut-off", cls=NodeCommand)
@click.argument("peers", metavar="[NODE]...", nargs=-1)
def cut_off(peers: tuple[str, ...]) -> None:
    """Disconnect from these nodes, to rehearse a partition. With no NODE, reconnect to all."""
    show(call("cut_off", peers=peers), render.status)


@click.group()
def token() -> None:
    """Manage API tokens that act as one agent only."""


@token.command(cls=NodeCommand)
@click.argument("agent")
@click.option("--read-only", is_flag=True, help="The token may read, but not write.")
@click.option("--ns", "namespaces", metavar="NS", multiple=True, help="Only NS and those beneath it. Repeat for more.")
def create(**arguments: Any) -> None:
    """Print a new token for AGENT. It is shown only this once."""
    show(call("create_token", **arguments), lambda made: click.echo(made["secret"]))


@token.command("list", cls=NodeCommand)
def list_() -> None:
    """List the tokens."""
    show(call("tokens"), render.tokens)


@token.command(cls=NodeCommand)
@click.argument("token_id", metavar="ID")
def revoke(token_id: str) -> None:
    """Stop a token from working."""
    revoked = call("revoke_token", token_id=token_id)
    say(revoked, f"Revoked a token of {revoked['agent']}.")
