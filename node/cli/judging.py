"""Commands about disputes, trust and promotion."""

from typing import Any, get_args

import click

from sayso.node.api.remote import Remote
from sayso.node.cli import render
from sayso.node.cli.options import agent_option, scope_option, show, show_with_warnings, talks_to_node
from sayso.node.views import Verdict

cell_argument = click.argument("cell_id", metavar="ID")
reason_option = click.option("--reason", help="Why, for the record.")


@click.command()
@scope_option
@talks_to_node
def conflicts(node: Remote, namespace: str | None) -> None:
    """List the open disputes."""
    show(node.call("conflicts", namespace=namespace), render.each_or("No open disputes.", render.dispute))


@click.command()
@cell_argument
@agent_option
@talks_to_node
def confirm(node: Remote, **arguments: Any) -> None:
    """Back another author's cell."""
    show(node.call("confirm", **arguments), render.cell)


@click.command()
@cell_argument
@agent_option
@talks_to_node
def promote(node: Remote, **arguments: Any) -> None:
    """Raise a cell to the layer that it has earned, or say why the gate refuses it."""
    show(node.call("promote", **arguments), render.cell)


@click.command()
@click.argument("dispute_id", metavar="DISPUTE")
@click.argument("verdict", type=click.Choice(get_args(Verdict)))
@click.option("--wrong", metavar="ID", help="The cell that the ruling goes against.")
@reason_option
@agent_option
@talks_to_node
def resolve(node: Remote, **arguments: Any) -> None:
    """Rule on a dispute, or on any other pair in `sayso review`.

    \b
    conflict  one cell is wrong, and its author pays; by default, whoever was paying
    replaces  the earlier cell is out of date, and is archived; nobody pays
    dismiss   the two do not conflict; nobody pays
    reopen    undo the ruling
    """
    show(node.call("resolve", **arguments), render.dispute)


@click.command()
@cell_argument
@reason_option
@agent_option
@talks_to_node
def retract(node: Remote, **arguments: Any) -> None:
    """Take a cell back. It stays readable by its id. From anyone but its author or a judge, this is a proposal."""
    show_with_warnings(node.call("retract", **arguments), render.cell)


@click.command()
@cell_argument
@agent_option
@talks_to_node
def forget(node: Remote, **arguments: Any) -> None:
    """Erase a cell's words on every node, for good. `sayso compact` then clears a node's file of them."""
    show(node.call("forget", **arguments), render.cell)


@click.command()
@click.argument("author", required=False)
@talks_to_node
def trust(node: Remote, author: str | None) -> None:
    """Show every author's trust, or one AUTHOR's ledger, entry by entry."""
    if author is None:
        show(node.call("trust"), render.trust)
    else:
        show(node.call("ledger", author=author), render.ledger)


@click.command(context_settings={"ignore_unknown_options": True})  # So that -0.05 is a value, and not an option.
@click.argument("key", required=False)
@click.argument("value", required=False)
@talks_to_node
def policy(node: Remote, key: str | None, value: str | None) -> None:
    """Show the cluster's policy, or set KEY to VALUE on every node and for all history."""
    if key and "=" in key and value is None:
        key, _, value = key.partition("=")
    values = node.call("policy") if key is None or value is None else node.call("set_policy", values={key: value})
    if key is not None and key not in values:
        raise click.BadParameter(f"there is no policy named {key!r}; the policies are {', '.join(values)}")
    show(values if key is None else {key: values[key]}, render.policy)
