"""`sayso serve`."""

import logging
import signal
import sys
from collections.abc import Callable
from functools import partial

import click
import trio

from sayso.node.commands import options, terminal
from sayso.node.doors.node import Node
from sayso.node.runtime import logs, service, settings
from sayso.node.runtime.directory import Directory
from sayso.node.runtime.handover import Handover
from sayso.node.runtime.startup import StartOptions
from sayso.store.errors import Refused, SaysoError, leaves

logger = logging.getLogger("sayso")


@click.command(cls=options.NodeCommand)
@click.option("--name", help="The name of a founding node. The default is this machine's.")
@click.option("--join", metavar="TOKEN", envvar="SAYSO_JOIN", help="A token from `sayso invite`. Also SAYSO_JOIN.")
@click.option("--bring-cells", is_flag=True, help="With --join: leave this directory's cluster, and take its cells.")
@click.option(
    "--listen", metavar="H:P", help="Where peers connect. The default is 0.0.0.0:7470, or loopback while alone."
)
@click.option("--api", metavar="H:P", help="Where the HTTP API listens. The default is 127.0.0.1:7471.")
@options.set_option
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
    with options.usage_errors():
        given, policies = settings.check_flags(given)
    chosen = settings.load(options.directory().settings, given).log
    logs.configure(chosen)
    service.share_one_malloc_arena()
    service.raise_descriptor_limit()
    start = StartOptions(options.directory().path, name, join, given, bring_cells=bring_cells, stoppable=True)
    try:
        trio.run(_serve, start, policies, options.wants_json())
    except BaseExceptionGroup as group:
        errors = leaves(group)
        if chosen.format == "text" or not all(isinstance(error, SaysoError | OSError) for error in errors):
            raise
        logger.error("%s", errors[0])
        sys.exit(1)


async def _serve(start: StartOptions, policies: dict[str, str], as_json: bool) -> None:
    directory, given = Directory(start.path), start.given
    logger.info("starting in %s", directory.path)
    async with trio.open_nursery() as nursery:
        scopes, handovers = [nursery.cancel_scope], list[Handover]()
        stopping = partial(service.begin_stopping, directory, lambda: any(each.under_way for each in handovers))
        await nursery.start(_cancel_on_signal, stopping, scopes)
        async with Node._start(start) as node:
            handovers.append(node._runtime.handover)
            # Saved only now, so that a setting with which the node cannot start does not stop the next start too.
            if settings.save(directory.settings, given):
                logger.info("saved %s in %s", ", ".join(given), directory.settings.name)
            try:
                await node.set_policy(policies)
            except Refused:
                logger.warning("ignored %s: cluster policy is set where the admin key is", ", ".join(policies))
            status = await node.status()
            logger.info("%s is ready: peers on %s, API on %s", status.node, status.listen, status.api or "no port")
            if as_json:
                terminal.print_json(status)
            service.notify_systemd("READY=1")
            # From here a signal leaves this block in order, so that the requests in hand are answered first.
            with trio.CancelScope() as serving:
                scopes.append(serving)
                await trio.sleep_forever()
        nursery.cancel_scope.cancel()
    logger.info("stopped")


async def _cancel_on_signal(
    stopping: Callable[[], None],
    scopes: list[trio.CancelScope],
    *,
    task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED,
) -> None:
    """Each signal cancels the innermost scope that is left, so a second one cuts the wait for requests short."""
    with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
        task_status.started()
        async for received in signals:
            logger.info("stopping, on %s", signal.Signals(received).name)
            service.notify_systemd("STOPPING=1")
            stopping()
            scopes.pop().cancel()
