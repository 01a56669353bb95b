"""Commands that bring the memory to an agent."""

import shlex
import time
from typing import Any

import click
from click import echo

from sayso.node.commands import options, render, terminal
from sayso.node.commands.options import NodeCommand, agent_option, call, scope_option, show
from sayso.node.commands.render import Json, short
from sayso.node.commands.terminal import bold, counted, dim, plain, warn
from sayso.node.doors.wire import Busy, Unreachable

WATCH_S = 20.0
_KINDS = {
    "match": "A new cell matches a beacon",
    "dispute": "A cell of yours is disputed",
    "outdated": "A later cell has outdated one of yours",
    "ruling": "A judge has ruled on a cell of yours",
    "proposal": "Another agent proposes to withdraw a cell of yours",
    "retracted": "A judge has retracted a cell of yours",
}


@click.group()
def beacon() -> None:
    """Manage the topics that an agent follows. A new cell that matches one lands in the agent's inbox."""


@beacon.command(cls=NodeCommand)
@click.argument("interest")
@agent_option
@scope_option
@click.option("--min-similarity", type=options.Amount(0, 1), help="Higher matches fewer. The default is 0.3.")
def add(**arguments: Any) -> None:
    """Follow a topic, given in words such as "database backups"."""
    show(call("add_beacon", **arguments), _beacon)


@beacon.command("list", cls=NodeCommand)
@agent_option
def list_(agent: str | None) -> None:
    """List an agent's beacons."""
    show(call("beacons", agent=agent), render.each_or("No beacons. `sayso beacon add` makes one.", _beacon))


@beacon.command(cls=NodeCommand)
@click.argument("beacon_id", metavar="ID")
@agent_option
def remove(**arguments: Any) -> None:
    """Remove a beacon."""
    show(call("remove_beacon", **arguments), lambda gone: echo(f"Removed the beacon {short(gone['id'])}."))


@click.command(cls=NodeCommand)
@agent_option
@click.option("--after", metavar="CURSOR", type=click.IntRange(0), default=0, help="Only the notices after this one.")
@click.option("--ack", metavar="CURSOR", type=click.IntRange(0), help="First remove the notices up to this one.")
def inbox(agent: str | None, after: int, ack: int | None) -> None:
    """Show an agent's notices. Each stays until you give its number, or a later one, to --ack."""
    if ack is not None:
        call("acknowledge", cursor=ack, agent=agent)
    whole: Json = {"notices": [], "cursor": after, "more": True}
    while whole["more"]:
        page = call("inbox", agent=agent, after=whole["cursor"], limit=1000)
        whole = page | {"notices": whole["notices"] + page["notices"]}
    show(whole, _notices)


@click.command(cls=NodeCommand)
@agent_option
@click.option("--keep", is_flag=True, help="Leave the notices in the inbox.")
def watch(agent: str | None, keep: bool) -> None:
    """Print an agent's notices as they arrive. Each then leaves the inbox. With --json, each is one line."""
    node, cursor, started, lost = options.node(), 0, False, False
    while True:
        try:
            page = node.call("inbox", agent=agent, after=cursor, timeout=WATCH_S if started else 0.0)
            started, lost = True, False
            for notice in page["notices"]:
                terminal.print_json(notice, indent=None) if options.wants_json() else _notice(notice)
            if page["cursor"] > cursor and not keep:
                node.call("acknowledge", cursor=page["cursor"], agent=agent)
            cursor = page["cursor"]
        except (Unreachable, Busy) as error:
            if not started:
                raise
            if not lost:
                warn(f"{error}; still trying")
            lost = True
            time.sleep(0.5)


@click.command(cls=NodeCommand)
@agent_option
@scope_option
@click.option("--budget", metavar="CHARACTERS", type=int, help="The default is 4000, or about 1000 tokens.")
def brief(**arguments: Any) -> None:
    """Print what an agent should know as it starts. That is constraints, promoted cells, changes and disputes."""
    show(call("brief", **arguments), lambda shown: echo("\n".join(map(plain, shown["text"].splitlines()))))


def _beacon(shown: Json) -> None:
    scope = dim(f"  in {shown['namespace']}") if shown["namespace"] else ""
    echo(f"{bold(short(shown['id']))}  {plain(shown['interest'])}{scope}")


def _notices(shown: Json) -> None:
    for notice in shown["notices"]:
        _notice(notice)
    count = len(shown["notices"])
    echo(f"{counted(count, 'notice')}. --ack {shown['cursor']} removes them." if count else "The inbox is empty.")


def _notice(shown: Json) -> None:
    interest = f": {shown['beacon']['interest']}" if shown["beacon"] else ""
    echo(f"{dim(shown['cursor'])}  {bold(_KINDS[shown['kind']] + interest)}")
    render.dispute(shown["dispute"]) if shown["dispute"] else render.cell(shown["cell"])
    if shown["kind"] == "outdated" and shown["cell"]["outdated_by"]:
        agent = shlex.quote(shown["cell"]["author"].partition("@")[0])
        echo(f"  If yours still holds, object with: sayso confirm {short(shown['cell']['id'])} --as {plain(agent)}")
