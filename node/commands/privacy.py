"""Commands about private namespaces, and erasing a namespace."""

import click

from sayso.node.commands.options import NodeCommand, call, scope_option, show
from sayso.node.commands.render import Json
from sayso.node.commands.terminal import counted, plain, print_table, warn
from sayso.store.diff import within
from sayso.store.errors import NotFound


@click.command(cls=NodeCommand)
@click.argument("namespace", metavar="[NS]", required=False)
@click.option("--nodes", metavar="A,B", help="All of its holders. Any that is left out ceases to be one.")
@click.option("--force", is_flag=True, help="Even if no holder that is left can read its history.")
@click.option("--undo", is_flag=True, help="Make NS public again, if a retired admin key made it private.")
def private(namespace: str | None, nodes: str | None, force: bool, undo: bool) -> None:
    """Limit a namespace to some nodes, or list those limited.

    It covers all beneath NS, and the cells that are there already. Other nodes keep only sealed copies, to relay.
    """
    if undo:
        if namespace is None or nodes is not None:
            raise click.UsageError("--undo goes with a namespace, and without --nodes")
        show(call("undo_private", namespace=namespace), _private)
        return
    if nodes is None:
        every = call("private_namespaces")
        found = [each for each in every if namespace is None or within(namespace, each["namespace"])]
        if namespace is not None and not found:
            raise NotFound(f"{namespace!r} is not a private namespace: name its holders with --nodes")
        show(found, _private)
        return
    if namespace is None:
        raise click.UsageError("--nodes goes with a namespace")
    names = list(filter(None, map(str.strip, nodes.split(","))))
    show(made := call("make_private", namespace=namespace, nodes=names, force=force), lambda _: _private([made]))
    if len(made["nodes"]) == 1:
        warn(f"only {made['nodes'][0]} can read it: back that node up, or add a holder")


@click.command(cls=NodeCommand)
@scope_option
def erasures(namespace: str | None) -> None:
    """List each `forget --ns`, and which nodes have confirmed it."""
    show(call("erasures", namespace=namespace), _erasures)


def forget_namespace(namespace: str, *, dry_run: bool, ask: bool) -> None:
    def planned(shown: Json) -> None:
        click.echo(f"This erases {counted(shown['cells'], 'cell')} in and beneath {plain(namespace)}, on every node.")

    def done(shown: Json) -> None:
        click.echo(f"Erased {counted(shown['cells'], 'cell')} in and beneath {plain(namespace)}.")
        print_table(("", ""), [(state, ", ".join(shown[state])) for state in _STATES if shown[state]], indent="  ")

    if ask and not dry_run:
        planned(call("forget_namespace", namespace=namespace, dry_run=True))
        click.confirm("Erase them?", abort=True)
    show(result := call("forget_namespace", namespace=namespace, dry_run=dry_run), planned if dry_run else done)
    if result["outstanding"]:
        warn(f"not yet confirmed by {', '.join(result['outstanding'][:5])}: `sayso erasures` shows how it stands")
    if not result["cells"]:
        warn("this node had no cell there: check the name against `sayso list`")


def _private(shown: list[Json]) -> None:
    if not shown:
        click.echo("No namespace is private. `sayso private NS --nodes A,B` makes one.")
        return
    print_table(("namespace", "holders"), [(plain(each["namespace"]), ", ".join(each["nodes"])) for each in shown])
    for each in shown:
        if each["outstanding"]:
            warn(f"{each['namespace']}: not yet confirmed by {', '.join(each['outstanding'][:5])}")
        if each["awaiting_history"]:
            warn(f"{each['namespace']}: no earlier holder has yet met {', '.join(each['awaiting_history'])}")
        if each["problem"]:
            warn(f"{each['namespace']} takes no writes, since {each['problem']}: set its --nodes again")


def _erasures(shown: list[Json]) -> None:
    rows = [
        (plain(it["namespace"]), it["at"][:19].replace("T", " "), *(", ".join(it[state]) for state in _STATES))
        for it in shown
    ]
    print_table(("namespace", "at", *_STATES), rows)


_STATES = ("confirmed", "outstanding", "gone")
