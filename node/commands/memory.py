"""Commands that write and read cells."""

import json
import sys
from collections.abc import Callable
from typing import Any, get_args

import click

from sayso.node.commands import render
from sayso.node.commands.options import (
    agent_option,
    as_of_option,
    scope_option,
    show,
    show_with_warnings,
    talks_to_node,
    time_option,
)
from sayso.node.commands.terminal import warn
from sayso.node.doors.client.remote import Remote
from sayso.node.memory.views import MAX_BATCH, CellType
from sayso.store import limits
from sayso.store.errors import Invalid, TooLarge
from sayso.store.kinds import Verb

PAGE = 400


def _json_argument(context: click.Context, parameter: click.Parameter, text: str | None) -> Any:
    try:
        value = None if text is None else json.loads(text)
        limits.to_json("it", value)
    except (ValueError, RecursionError) as error:
        raise click.BadParameter(f"not JSON: {error}") from None
    except Invalid as error:
        raise click.BadParameter(str(error)) from None
    return value


def _filter_options(command: Callable[..., None]) -> Callable[..., None]:
    options = [
        click.option("--author", help="An author such as ana@laptop, or an agent's name on any node."),
        click.option("--type", type=click.Choice(get_args(CellType))),
        click.option("--tag", "tags", metavar="TAG", multiple=True, help="Repeat to demand more."),
        time_option("--since", help="A date, or a time such as 2030-01-31T09:00Z."),
        time_option("--until", help="Written before this."),
        as_of_option,
        click.option("--min-layer", type=click.IntRange(0, 2)),
        click.option("--min-trust", metavar="SCORE", type=click.FloatRange(0, 1)),
        click.option("--metadata", metavar="JSON", callback=_json_argument, help="Fields that its metadata must have."),
        click.option("--latest", is_flag=True, help="Of cells with one key, only the one that holds it."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


@click.command()
@click.argument("text")
@agent_option
@click.option("--ns", "namespace", metavar="NS", help="A path such as team/billing. Cells dispute only within one.")
@click.option("--type", type=click.Choice(get_args(CellType)), help="The default is fact.")
@click.option("--salience", type=click.FloatRange(0, 1), help="How much it matters. The default is 0.5.")
@click.option("--tag", "tags", metavar="TAG", multiple=True, help="Repeat for more.")
@click.option("--key", help="A name for the cell. It replaces the cell that had this key.")
@click.option("--value", metavar="JSON", callback=_json_argument, help="Data to keep with the text.")
@click.option("--metadata", metavar="JSON", callback=_json_argument, help="An object.")
@click.option("--source", help="Where the claim comes from.")
@time_option("--said-at", help="When it was true, if that is before now. A date such as 2024-03-31 will do.")
@click.option("--expires", "expires_at", metavar="TIME", help="With a zone, as in 2030-01-31T09:00:00Z.")
@click.option("--supersedes", metavar="ID", help="The cell that this one replaces.")
@click.option("--consent/--no-consent", default=None, help="Without it, no agent gets the cell, nor its key's next.")
@click.option("--wait", is_flag=True, help="Answer once the cell has been checked for contradictions.")
@talks_to_node
def add(node: Remote, text: str, **fields: Any) -> None:
    """Store a note, as a cell. A TEXT of - is read from standard input.

    When a fact changes, just write the new one: it outdates the old, and --wait shows that.
    """
    _write(node, "add", text, fields)


@click.command()
@click.argument("cell_id", metavar="ID")
@click.argument("text")
@agent_option
@click.option("--type", type=click.Choice(get_args(CellType)))
@click.option("--source", help="Where the claim comes from.")
@click.option("--wait", is_flag=True, help="Answer once the cell has been checked for contradictions.")
@talks_to_node
def revise(node: Remote, text: str, **fields: Any) -> None:
    """Replace a cell's text, and keep its other fields. Another author's cell stays, marked as outdated."""
    _write(node, "revise", text, fields)


def _write(node: Remote, operation: str, text: str, fields: dict[str, Any]) -> None:
    written = node.call(operation, text=_read_standard_input() if text == "-" else text, **fields)
    show_with_warnings(written, render.written)
    if fields["wait"] and written["check"] in ("pending", "off"):
        cause = "detection is off on this node" if written["check"] == "off" else "see `sayso status`"
        warn(f"the cell is stored, but has not been checked: {cause}")


@click.command()
@click.argument("cell_id", metavar="ID")
@talks_to_node
def get(node: Remote, cell_id: str) -> None:
    """Show one cell. The first four or more digits of its id will do."""
    show(node.call("get", cell_id=cell_id), render.cell_in_full)


@click.command()
@click.argument("key")
@click.option("--ns", "namespace", metavar="NS", help="The default is default.")
@talks_to_node
def lookup(node: Remote, **arguments: Any) -> None:
    """Show the cell that has a key. `sayso add --key` gives a cell one."""
    show(node.call("lookup", **arguments), render.cell_in_full)


@click.command("list")
@scope_option
@_filter_options
@click.option(
    "--all", "withdrawn", is_flag=True, help="Also those that are superseded, retracted, expired or without consent."
)
@click.option("--limit", type=click.IntRange(1), help="Only the newest so many.")
@talks_to_node
def list_(node: Remote, limit: int | None, **filters: Any) -> None:
    """List live cells, oldest first."""
    cells: list[render.Json] = []
    while wanted := PAGE if limit is None else min(PAGE, limit - len(cells)):
        page = node.call("cells", before=cells[-1]["id"] if cells else None, limit=wanted, **filters)
        cells += page
        if len(page) < wanted:
            break
    show(cells[::-1], render.each_or("No cells. `sayso add TEXT` writes one.", render.cell))


@click.command()
@click.argument("query")
@scope_option
@_filter_options
@click.option("--by", type=click.Choice(["both", "keywords", "vectors"]), help="The ranking. The default fuses both.")
@click.option("--offset", type=click.IntRange(0, MAX_BATCH), help="Pass over so many hits.")
@click.option("--limit", type=click.IntRange(1, MAX_BATCH), help="The default is 10.")
@talks_to_node
def search(node: Remote, **arguments: Any) -> None:
    """Find cells by meaning and by keyword. An outdated cell is marked, and ranks below its successor."""
    show(node.call("search", **arguments), render.each_or("Nothing found.", render.cell))


@click.command()
@click.argument("source", metavar="ID")
@click.argument("verb", type=click.Choice(get_args(Verb)))
@click.argument("target", metavar="ID")
@agent_option
@talks_to_node
def link(node: Remote, **arguments: Any) -> None:
    """Link one cell to another. If a cell is contradicted or replaced, those that depend on it go to review."""
    show_with_warnings(node.call("link", **arguments), render.link)


@click.command()
@click.argument("link_id", metavar="LINK")
@agent_option
@talks_to_node
def unlink(node: Remote, **arguments: Any) -> None:
    """Remove a link. `sayso links ID` shows the ids of a cell's links."""
    show(node.call("unlink", **arguments), lambda gone: click.echo(f"Removed the link {render.short(gone['id'])}."))


@click.command()
@click.argument("cell_id", metavar="ID")
@talks_to_node
def links(node: Remote, cell_id: str) -> None:
    """List the links from a cell, and to it."""
    show(node.call("links", cell_id=cell_id), render.each_or("No links. `sayso link` makes one.", render.link))


@click.command()
@click.argument("cell_id", metavar="ID")
@talks_to_node
def history(node: Remote, cell_id: str) -> None:
    """Show a cell's versions, and all that has happened to them."""
    show(node.call("history", cell_id=cell_id), render.history)


def _read_standard_input() -> str:
    data = sys.stdin.buffer.read(2 * limits.MAX_TEXT_BYTES) if sys.stdin else b""
    if len(data) == 2 * limits.MAX_TEXT_BYTES:
        raise TooLarge(f"the text is over the limit of {limits.MAX_TEXT_BYTES:,} bytes (16 KiB)")
    try:
        return data.decode("utf-8-sig").rstrip("\r\n")
    except UnicodeDecodeError:
        raise Invalid("standard input is not UTF-8 text") from None
