"""Commands that work on the data directory itself, and need no running node."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import click
from msgspec.structs import asdict

from sayso.node.commands import options
from sayso.node.commands.options import NodeCommand, say, show
from sayso.node.commands.terminal import alarming, counted, dim, plain, print_table, progress_line, warn
from sayso.node.runtime import damage
from sayso.node.runtime.directory import Directory
from sayso.node.tools.maintenance import backup, integrity
from sayso.store.archive import Head
from sayso.store.errors import Invalid, Refused, os_errors_as

_KINDS = {
    "file": "flaw(s) in the file",
    "diff": "damaged diff(s)",
    "derived": "derived row(s)",
    "index": "index row(s)",
}


@click.command("backup", cls=NodeCommand)
@click.argument("file")
def back_up(file: str) -> None:
    """Save the node's keys, settings and memory to a new file. A FILE of - is standard output. The node may be running.

    The backup holds secret keys, and is not encrypted.
    """
    directory = _directory()
    if file == "-":
        if options.wants_json() or sys.stdout.isatty():
            raise click.UsageError("with -, the backup is the output: pipe it somewhere, and leave --json out")
        head, size, damaged = backup.to_stream(directory, sys.stdout.buffer)
        sys.stdout.buffer.flush()
    else:
        head, size, damaged = backup.to_file(directory, Path(file))
        said = f"Backed {head.node} up to {file}: {_holding(head)}, in {size / 1e6:,.1f} MB."
        say(asdict(head) | {"bytes": size}, said)
    keys = "the cluster's admin key, this node's key" if head.admin else "this node's key"
    warn(f"the backup holds {keys}, its API token and every cell, unencrypted: keep it secret")
    if damaged:
        raise Refused(f"the backup is incomplete, since {damage.described(damaged)}: {damage.MENDING}", "damaged")


@click.command(cls=NodeCommand)
@click.argument("file")
def restore(file: str) -> None:
    """Make a data directory from a backup. A FILE of - is standard input. It overwrites nothing."""
    directory = _directory()
    with _opened(file) as (source, name):
        head = backup.restore(directory, source, name)

    def for_people(_: object) -> None:
        taken = f"{head.taken_at:%Y-%m-%d %H:%M} UTC"
        click.echo(plain(f"Restored {head.node} as of {taken}, with {_holding(head)}."))
        click.echo(plain(f"`sayso serve --dir {directory.path}` starts it, and it catches up from its peers."))

    show(asdict(head), for_people)
    warn("until it has heard from a peer, it holds any cells that were forgotten since the backup")
    warn("never run the old copy of this node too. API tokens revoked since the backup work again: revoke them anew")


@click.command(cls=NodeCommand)
@click.argument("file", metavar="[BACKUP]", required=False)
def verify(file: str | None) -> None:
    """Check every signature, and all derived state and indexes. It changes nothing.

    It checks the data directory, whose node may be running, or else a BACKUP.
    """
    directory = _directory()
    with progress_line() as tell:
        if file is None:
            report = integrity.verify(directory, tell)
        else:
            with _opened(file) as (source, name):
                report = integrity.verify_backup(source, name, os.fstat(source.fileno()).st_size, tell)

    def for_people(_: object) -> None:
        if report.ok:
            state = (report.state_hash or "")[:16]
            click.echo(f"{report.node} is sound: {counted(report.diffs, 'signed diff')}, which give the state {state}.")
        else:
            print_table(("kind", "where", "what"), [(flaw.kind, flaw.where[:40], flaw.cause) for flaw in report.flaws])
        warn(*report.warnings)

    show(report, for_people)
    if not report.ok:
        found = ", ".join(f"{count:,} {_KINDS[kind]}" for kind, count in report.totals.items())
        if report.totals.keys() & {"file", "diff"}:
            remedy = "use an earlier backup" if file else damage.REMEDY
            if not file and "file" not in report.totals:
                remedy = f"{remedy}. First see whether a running node fetches them again from its peers"
            raise Refused(f"found {found}: {remedy}", "damaged")
        first = "restore it" if file else "stop the node"
        raise Refused(f"the diffs are sound, and {found} do not follow from them: {first}, and run `sayso rebuild`")


@click.command(cls=NodeCommand)
def rebuild() -> None:
    """Rebuild derived state and indexes from the signed diffs. The node must be stopped."""
    with progress_line() as tell:
        done = integrity.rebuild(_directory(), tell)
    change = "as before" if done.state_hash == done.state_hash_before else f"and was {done.state_hash_before[:16]}"
    say(done, f"Rebuilt from {counted(done.diffs, 'diff')}. The state is {done.state_hash[:16]}, {change}.")


@click.command(cls=NodeCommand)
def doctor() -> None:
    """Check the node's disk, models, addresses, peers and clock. The node may be running or stopped."""
    from sayso.node.tools.maintenance import doctor  # It imports the network and the models' code.

    findings = doctor.examine(_directory())
    problems = sum(finding.state == "problem" for finding in findings)

    def for_people(_: object) -> None:
        for finding in findings:
            state = f"{finding.state:7}"
            styled = {"ok": dim(state), "warning": click.style(state, fg="yellow"), "problem": alarming(state)}
            click.echo(f"{styled[finding.state]}  {finding.subject:9}  {plain(finding.detail)}")
            if finding.remedy:
                click.echo(" " * 20 + dim(finding.remedy))

    show({"ok": not problems, "findings": findings}, for_people)
    if problems:
        raise Refused(f"found {counted(problems, 'problem')}")


def _directory() -> Directory:
    """Also makes SIGTERM and SIGHUP act as Ctrl-C does, so that half-written files are cleared away."""
    if url := options.remote_url():
        raise Invalid(f"SAYSO_URL names {url}, and this command works on a directory here: name one with --dir")
    for number in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    return options.directory()


@contextmanager
def _opened(file: str) -> Iterator[tuple[IO[bytes], str]]:
    """With the name by which errors call it."""
    with os_errors_as(Invalid, f"cannot read {file}"):
        source = click.open_file(file, "rb")
    with source:
        yield source, "standard input" if file == "-" else file


def _holding(head: Head) -> str:
    return f"{counted(head.cells, 'cell')} and {counted(head.diffs, 'diff')}"
