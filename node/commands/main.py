"""The entry point. A command's module is imported only when it is used, since `serve` needs far more than `status`."""

import io
import sys
from importlib import import_module

import click

from sayso.node.commands import options
from sayso.node.commands.terminal import plain
from sayso.store.errors import SaysoError

_COMMANDS = {
    "demo": "demo:demo",
    "serve": "serve:serve",
    "stop": "cluster:stop",
    "invite": "cluster:invite",
    "status": "cluster:status",
    "wait": "cluster:wait",
    "add": "memory:add",
    "revise": "memory:revise",
    "import": "import_:import_",
    "export": "export:export",
    "lint": "lint:lint",
    "get": "memory:get",
    "list": "memory:list_",
    "search": "memory:search",
    "ask": "questions:ask",
    "check": "questions:check",
    "link": "memory:link",
    "unlink": "memory:unlink",
    "links": "memory:links",
    "history": "memory:history",
    "lookup": "memory:lookup",
    "beacon": "inbox:beacon",
    "inbox": "inbox:inbox",
    "watch": "inbox:watch",
    "brief": "inbox:brief",
    "mcp": "mcp:mcp",
    "mcp-config": "mcp:mcp_config",
    "conflicts": "judging:conflicts",
    "review": "review:review",
    "confirm": "judging:confirm",
    "promote": "judging:promote",
    "resolve": "judging:resolve",
    "retract": "judging:retract",
    "forget": "judging:forget",
    "compact": "cluster:compact",
    "backup": "maintenance:backup",
    "restore": "maintenance:restore",
    "verify": "maintenance:verify",
    "rebuild": "maintenance:rebuild",
    "doctor": "maintenance:doctor",
    "scan": "questions:scan",
    "audit": "questions:audit",
    "keep": "questions:keep",
    "trust": "judging:trust",
    "ui": "console:ui",
    "policy": "judging:policy",
    "token": "cluster:token",
    "remove": "cluster:remove",
    "distrust": "cluster:distrust",
    "cut-off": "cluster:cut_off",
    "cluster": "playground:cluster",
    "sim": "sim:sim",
    "eval": "evaluate:evaluate",
}


class _Commands(click.Group):
    def list_commands(self, context: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, context: click.Context, name: str) -> click.Command | None:
        if name not in _COMMANDS:
            return None
        module, _, attribute = _COMMANDS[name].partition(":")
        command: click.Command = getattr(import_module(f"sayso.node.commands.{module}"), attribute)
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="sayso", prog_name="sayso")
@options.dir_option
@options.json_option
def sayso() -> None:
    """A peer-to-peer memory for AI agents that notices when it disagrees with itself."""


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    status = 0
    try:
        sayso(prog_name="sayso")
    except* (SaysoError, OSError) as errors:
        error: BaseException = errors
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        click.echo(click.style("error: ", fg="red") + plain(error), err=True)
        status = 1
    sys.exit(status)
