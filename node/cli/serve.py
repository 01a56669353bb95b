"""`sayso serve`."""

import logging
import signal

import click
import msgspec
import trio

from sayso.node import settings
from sayso.node.cli import options, terminal
from sayso.node.directory import Directory
from sayso.node.node import Node
from sayso.node.startup import Plan
from sayso.store.errors import Invalid, Refused
from sayso.trust import policy

logger = logging.getLogger("sayso")


@click.command()
@click.option("--name", help="The name of a founding node. The default is this machine's.")
@click.option("--join", metavar="TOKEN", envvar="SAYSO_JOIN", help="A token from `sayso invite`. Also SAYSO_JOIN.")
@click.option("--bring-cells", is_flag=True, help="With --join: leave this directory's cluster, and take its cells.")
@click.option("--listen", metavar="H:P", help="Where peers connect. The default is 0.0.0.0:7470.")
@click.option("--api", metavar="H:P", help="Where the HTTP API listens. The default is 127.0.0.1:7471.")
@options.set_option
@options.dir_option
@options.json_option
def serve(
    name: str | None, join: str | None, bring_cells: bool, listen: str | None, api: str | None, given: dict[str, str]
) -> None:
    """Run a node in the foreground.

    An empty directory without --join founds a cluster. Addresses and settings are saved in the directory's sayso.toml,
    so later starts need no flags.
    """
    if bring_cells and not join:
        raise click.UsageError("--bring-cells goes with --join")
    given |= {key: value for key, value in (("node.listen", listen), ("api.listen", api)) if value is not None}
    policies = {key: given.pop(key) for key in policy.KEYS if key in given}
    try:
        settings.check(given)
        for key, value in policies.items():
            policy.parse(key, value)
    except Invalid as error:
        raise click.UsageError(terminal.plain(error)) from None
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    logger.setLevel(logging.INFO)
    plan = Plan(options.directory().path, name, join, given, bring_cells=bring_cells, stoppable=True)
    trio.run(_serve, plan, policies, options.wants_json())


async def _serve(plan: Plan, policies: dict[str, str], as_json: bool) -> None:
    directory, given = Directory(plan.path), plan.given
    logger.info("starting in %s", directory.path)
    async with trio.open_nursery() as nursery:
        await nursery.start(_cancel_on_signal, nursery.cancel_scope)
        async with Node._start(plan) as node:
            # Saved only now, so that a setting with which the node cannot start does not stop the next start too.
            if settings.save(directory.settings, given):
                logger.info("saved %s in %s", ", ".join(given), directory.settings.name)
            try:
                await node.set_policy(policies)
            except Refused:
                logger.warning("ignored %s: cluster policy is set on the founding node", ", ".join(policies))
            status = await node.status()
            logger.info("%s is ready: peers on %s, API on %s", status.node, status.listen, status.api or "no port")
            if as_json:
                terminal.print_json(msgspec.to_builtins(status))
            await trio.sleep_forever()
    logger.info("stopped")


async def _cancel_on_signal(
    scope: trio.CancelScope, *, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED
) -> None:
    with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
        task_status.started()
        await anext(signals)
        scope.cancel()
