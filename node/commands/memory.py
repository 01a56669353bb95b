"""Commands that write and read cells."""

import json
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, get_args

import click

from sayso.node.commands import options, render
from sayso.node.commands.options import NodeCommand, agent_option, call, cell_argument, scope_option, show, time_option
from sayso.node.commands.terminal import warn
from sayso.node.memory.views import MAX_BATCH, CellType
from sayso.store import limits
from sayso.store.errors import Invalid, TooLarge
from sayso.store.kinds import Verb

PAGE = 400

_type_option = partial(click.option, "--type", type=click.Choice(get_args(CellType)))
_source_option = click.option("--source", help="Where the claim comes from.")
_wait_option = click.option("--wait", is_flag=True, help="Wait until the cell has been checked for contradictions.")


def _parse_json(context: click.Context, parameter: click.Parameter, text: str | None) -> Any:
    try:
        value = None if text is None else json.loads(text)
        limits.to_json("it", value)
    except (ValueError, RecursionError) as error:
        raise click.BadParameter(f"not JSON: {error}") from None
    except Invalid as error:
        raise click.BadParameter(str(error)) from None
    return value


def _filter_options(command: Callable[..., None]) -> Callable[..., None]:
    filters = [
        click.option("--author", help="An author such as ana@laptop, or an agent's name on any node."),
        _type_option(help="Only cells of this type."),
        click.option("--tag", "tags", metavar="TAG", multiple=True, help="Only cells with this tag. Repeat for more."),
        time_option("--since", help="Written at or after this date, or a time such as 2030-01-31T09:00Z."),
        time_option("--until", help="Written before this."),
        options.as_of_option,
        click.option("--min-layer", type=click.IntRange(0, 2), help="Only cells promoted this far."),
        options.min_trust_option,
        click.option("--metadata", metavar="JSON", callback=_parse_json, help="Fields that its metadata must have."),
        click.option("--latest", is_flag=True, help="Leave out a cell whose key a later cell has taken."),
    ]
    for option in reversed(filters):
        command = option(command)
    return command


@click.command(cls=NodeCommand)
@click.argument("text")
@agent_option
@click.option("--ns", "namespace", metavar="NS", help="A path such as team/billing. Cells dispute only within one.")
@_type_option(help="The default is fact.")
@click.option("--salience", type=options.Amount(0, 1), help="How much it matters. The default is 0.5.")
@click.option("--tag", "tags", metavar="TAG", multiple=True, help="Repeat for more.")
@click.option("--key", help="A name for the cell. It replaces the cell that had this key.")
@click.option("--value", metavar="JSON", callback=_parse_json, help="Data to keep with the text.")
@click.option("--metadata", metavar="JSON", callback=_parse_json, help="A JSON object, to filter on later.")
@_source_option
@time_option("--said-at", help="When it was true, if that is before now. A date such as 2024-03-31 will do.")
@click.option("--expires", "expires_at", metavar="TIME", help="A time with its zone, as in 2030-01-31T09:00:00Z.")
@click.option("--supersedes", metavar="ID", help="The cell that this one replaces.")
@click.option("--consent/--no-consent", default=None, help="Whether agents may read it. Its successors inherit this.")
@_wait_option
@options.copies_option
def add(text: str, **fields: Any) -> None:
    """Store a note, as a cell. A TEXT of - is read from standard input.

    When a fact changes, just write the new one: it outdates the old, and --wait shows that.
    """
    _write("add", text, fields)


@click.command(cls=NodeCommand)
@cell_argument
@click.argument("text")
@agent_option
@_type_option(help="The default is the type that it had.")
@_source_option
@_wait_option
@options.copies_option
def revise(text: str, **fields: Any) -> None:
    """Replace a cell with a new version. Other fields carry over. Another author's cell stays, as outdated."""
    _write("revise", text, fields)


def _write(operation: str, text: str, fields: dict[str, Any]) -> None:
    written = call(operation, text=_read_standard_input() if text == "-" else text, **fields)
    options.show_with_warnings(written, render.written)
    if fields["wait"] and written["check"] in ("pending", "off"):
        is_off = written["check"] == "off"
        cause = "this node has no classifier, and no linked peer can check it" if is_off else "see `sayso status`"
        warn(f"the cell is stored, but has not been checked: {cause}")


@click.command(cls=NodeCommand)
@cell_argument
def get(cell_id: str) -> None:
    """Show one cell. The first four or more digits of its id will do."""
    show(call("get", cell_id=cell_id), render.cell_in_full)


@click.command(cls=NodeCommand)
@click.argument("key")
@click.option("--ns", "namespace", metavar="NS", help="The namespace, if the key is not in `default`.")
def lookup(**arguments: Any) -> None:
    """Show the cell that has a key. `sayso add --key` gives a cell one."""
    show(call("lookup", **arguments), render.cell_in_full)


@click.command("list", cls=NodeCommand)
@scope_option
@_filter_options
@click.option("--all", "withdrawn", is_flag=True, help="Also withdrawn and expired cells, and those without consent.")
@click.option("--limit", type=click.IntRange(1), help="Only this many of the newest.")
def list_(limit: int | None, **filters: Any) -> None:
    """List live cells, oldest first."""
    node, cells = options.node(), list[render.Json]()
    while wanted := PAGE if limit is None else min(PAGE, limit - len(cells)):
        page = node.call("cells", before=cells[-1]["id"] if cells else None, limit=wanted, **filters)
        cells += page
        if len(page) < wanted:
            break
    show(cells[::-1], render.each_or("No cells. `sayso add TEXT` writes one.", render.cell))


@click.command(cls=NodeCommand)
@click.argument("query")
@scope_option
@_filter_options
@click.option("--by", type=click.Choice(["both", "keywords", "vectors"]), help="How to rank. The default is both.")
@click.option("--offset", type=click.IntRange(0, MAX_BATCH), help="Skip this many hits.")
@click.option("--limit", type=click.IntRange(1, MAX_BATCH), help="The default is 10.")
def search(**arguments: Any) -> None:
    """Find cells by meaning and by keyword. An outdated cell is marked, and ranks below its successor."""
    show(call("search", **arguments), render.each_or("Nothing found.", render.cell))


@click.command(cls=NodeCommand)
@click.argument("source", metavar="ID")
@click.argument("verb", type=click.Choice(get_args(Verb)))
@click.argument("target", metavar="ID")
@agent_option
def link(**arguments: Any) -> None:
    """Link one cell to another. If a cell is contradicted or replaced, those that depend on it go to review."""
    options.show_with_warnings(call("link", **arguments), render.link)


@click.command(cls=NodeCommand)
@click.argument("link_id", metavar="LINK")
@agent_option
def unlink(**arguments: Any) -> None:
    """Remove a link. `sayso links ID` shows the ids of a cell's links."""
    show(call("unlink", **arguments), lambda gone: click.echo(f"Removed the link {render.short(gone['id'])}."))


@click.command(cls=NodeCommand)
@cell_argument
def links(cell_id: str) -> None:
    """List the links from a cell, and to it."""
    show(call("links", cell_id=cell_id), render.each_or("No links. `sayso link` makes one.", render.link))


@click.command(cls=NodeCommand)
@cell_argument
def history(cell_id: str) -> None:
    """Show a cell's versions, and all that has happened to them."""
    show(call("history", cell_id=cell_id), render.history)


def _read_standard_input() -> str:
    data = sys.stdin.buffer.read(2 * limits.MAX_TEXT_BYTES) if sys.stdin else b""
    if len(data) == 2 * limits.MAX_TEXT_BYTES:
        raise TooLarge(f"the text is over the limit of {limits.MAX_TEXT_BYTES:,} bytes (16 KiB)")
    try:
        return data.decode("utf-8-sig").rstrip("\r\n")
    except UnicodeDecodeError:
        raise Invalid("standard input is not UTF-8 text") from None
