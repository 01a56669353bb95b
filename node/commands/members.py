"""Commands about who is in the cluster, and who administers it."""

import re
import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import click

from sayso.node.commands import options, render
from sayso.node.commands.options import NodeCommand, call, say, show
from sayso.node.commands.render import Json, short
from sayso.node.commands.terminal import counted, print_table, warn
from sayso.node.runtime import addresses
from sayso.store.errors import Forbidden, Invalid, Refused, Unauthorized

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}

since_option = options.time_option("--since", help="Void what it signed from this time on too, though it is held.")


def _duration(context: click.Context, parameter: click.Parameter, text: str | None) -> float | None:
    parts = re.fullmatch(r"(\d{1,9}(?:\.\d+)?)([smhd])", text or "")
    if text is not None and not (parts and float(parts[1])):
        raise click.BadParameter("give a length of time, such as 30m, 12h or 90d")
    return float(parts[1]) * _SECONDS[parts[2]] if parts else None


@click.command(cls=NodeCommand)
@click.argument("name")
@click.option("--again", is_flag=True, help="Invite a name that is in use, and revoke any unused token for it.")
@click.option("--fleet", metavar="N", type=click.IntRange(1), help="Admit up to N nodes, with NAME as their prefix.")
@click.option(
    "--expires", "expires_in", metavar="TIME", callback=_duration, help="As in 30m or 90d. The default is 1d."
)
@click.option("--seed", "seeds", metavar="H:P", multiple=True, help="Where else a member is found, such as a DNS name.")
def invite(name: str, **arguments: Any) -> None:
    """Print a secret token with which one machine joins."""
    token = call("invite", name=name, **arguments)
    say({"name": name, "token": token}, token)
    if sys.stdout.isatty() and addresses.is_loopback(addresses.split(call("status")["listen"])[0]):
        warn("this node listens on loopback, so other machines cannot dial it: see `sayso serve --listen`")


@click.command(cls=NodeCommand)
@click.option("--revoke", metavar="ID|NAME", help="Stop this one from working. Nodes that have joined with it stay.")
def invitations(revoke: str | None) -> None:
    """List the invitations, or revoke one."""
    if revoke is None:
        show(call("invitations"), _invitations)
    else:
        show(call("revoke_invitation", invitation=revoke), lambda revoked: _invitations([revoked]))


@click.command(cls=NodeCommand)
@click.argument("name", metavar="NODE")
@since_option
@click.option("--force", is_flag=True, help="Even if it is the last holder of a private namespace.")
@click.option("--undo", is_flag=True, help="Let it connect again, and count all that it has signed.")
def remove(**arguments: Any) -> None:
    """Shut out a lost machine.

    What the cluster holds from it stands, and nothing else that it signs counts. If it held an admin key, run
    `sayso admin replace` or `sayso admin retire` too.
    """
    show(status := call("remove", **arguments), render.status)
    absent = [peer["name"] for peer in status["peers"] if not peer["connected"]]
    if absent and not arguments["undo"]:
        warn(f"any of its writes that only {', '.join(absent[:5])} had received will not count")


@click.command(cls=NodeCommand)
@click.argument("who", metavar="NODE|AGENT@NODE")
@options.time_option("--since", help="Let what the cluster holds from before this time stand. `now` will do.")
@click.option("--undo", is_flag=True, help="Count its writes again.")
def distrust(who: str, undo: bool, since: datetime | None) -> None:
    """Ignore all that a node or an agent has written. This holds on every node, for past and future writes."""
    show(call("distrust", who=who, undo=undo, since=since), render.status)
    if "@" in who and not undo and all(each["author"] != who for each in call("trust")):
        warn(f"{who} has written nothing so far: check the name against `sayso trust`")


@click.group()
def admin() -> None:
    """Manage the keys that administer the cluster."""


@admin.command("list", cls=NodeCommand)
def list_() -> None:
    """List the admin keys."""
    show(call("admin_keys"), _admin_keys)


@admin.command(cls=NodeCommand)
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
def add(file: Path) -> None:
    """Make another admin key, in FILE. Keep it offline, or make it a node's admin.key."""
    from sayso.node.runtime import identity
    from sayso.store.keys import SigningKey

    if file.exists():
        raise Invalid(f"{file} exists already: name a new file")
    identity.write_key(file, key := SigningKey.generate())
    try:
        show(call("add_admin_key", public_key=key.public.hex()), _admin_keys)
    except (Refused, Forbidden, Unauthorized):
        file.unlink()
        raise


@admin.command(cls=NodeCommand)
@since_option
def replace(since: datetime | None) -> None:
    """Put a new key in this node's admin.key, and retire the old one."""
    _retire("replace_admin_key", since=since)
    warn("copies and backups of the old key no longer work: back up the new admin.key")


@admin.command(cls=NodeCommand)
@click.argument("key_id", metavar="ID")
@since_option
def retire(**arguments: Any) -> None:
    """Retire another admin key. What the cluster holds from it stands, and nothing else that it signs counts."""
    _retire("retire_admin_key", **arguments)


def _retire(operation: str, **arguments: Any) -> None:
    """A thief may have added a key or made an invitation, and those stand if the cluster held them."""
    before = {peer["name"] for peer in call("status")["peers"]}
    show(keys := call(operation, **arguments), _admin_keys)
    peers = call("status")["peers"]
    if shut_out := sorted(before.difference(peer["name"] for peer in peers)):
        warn(f"that voids the admission of {', '.join(shut_out)}: `sayso remove NAME --undo` lets one back in")
    if absent := [peer["name"] for peer in peers if not peer["connected"]]:
        warn(f"any order of the old key that only {', '.join(absent[:5])} had received will not count")
    if others := sum(not (each["here"] or each["retired_at"]) for each in keys):
        warn(f"{counted(others, 'other admin key')} still in force: retire any that you do not know")
    if invited := sum(each["state"] == "open" for each in call("invitations")):
        warn(f"{counted(invited, 'invitation')} still open: see `sayso invitations`")


def _invitations(shown: list[Json]) -> None:
    rows = [
        (
            short(each["id"]),
            each["name"] + "-*" * bool(each["fleet"]),
            each["state"],
            f"{each['joined']:,} of {each['fleet'] or 1:,}",
            _time(each["expires_at"]),
        )
        for each in shown
    ]
    print_table(("id", "name", "state", "joined", "expires"), rows)


def _admin_keys(shown: list[Json]) -> None:
    rows = [
        (
            short(each["id"]),
            f"{_time(each['added_at'])} by {short(each['added_by'])}" if each["added_at"] else "at the founding",
            f"retired {_time(each['retired_at'])}" if each["retired_at"] else "in force",
            "this node's" * each["here"],
        )
        for each in shown
    ]
    print_table(("id", "added", "state", ""), rows)


def _time(moment: str) -> str:
    return f"{datetime.fromisoformat(moment).astimezone(UTC):%Y-%m-%d %H:%M} UTC"
