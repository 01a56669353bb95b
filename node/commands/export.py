"""`sayso export`."""

import itertools
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import BinaryIO

import click

from sayso.node.commands import options
from sayso.node.commands.terminal import counted, plain
from sayso.node.tools import exporting

_SUFFIXES = {".csv": "csv", ".json": "json", ".bundle": "bundle", ".sayso": "bundle"}


@click.command(cls=options.NodeCommand)
@click.argument("file", default="-", type=click.Path(dir_okay=False, readable=False, allow_dash=True))
@click.option(
    "--format",
    "chosen",
    type=click.Choice((*exporting.WRITERS, "bundle"), case_sensitive=False),
    help="The default follows FILE's name, and is otherwise jsonl.",
)
@options.scope_option
@click.option("--all", "withdrawn", is_flag=True, help="Expired, superseded and retracted cells too.")
def export(file: str, chosen: str | None, namespace: str | None, withdrawn: bool) -> None:
    """Write the live cells to a file, oldest first. With no FILE, they go to standard output.

    JSON Lines and CSV are for reading, and import again as the same notes. A bundle keeps every signed diff, for
    another node of the cluster.
    """
    piped = file == "-"
    if piped and options.wants_json():
        if chosen not in (None, "json"):
            raise click.UsageError(f"--json and --format {chosen} both want standard output: name a FILE")
        chosen = "json"
    if chosen is None and Path(file).suffix.lower() in (".tsv", ".md", ".xlsx", ".xls", ".ods"):
        raise click.UsageError(f"sayso writes no {Path(file).suffix} files: name a .csv, .jsonl or .json one")
    chosen = chosen or _SUFFIXES.get(Path(file).suffix.lower(), "jsonl")
    if chosen == "bundle" and namespace is not None:
        raise click.UsageError("a bundle holds the whole memory, so it takes no --ns")
    if chosen == "bundle" and piped and sys.stdout.isatty():
        raise click.UsageError("a bundle is not text: name a FILE")
    node = options.node()
    with nullcontext(sys.stdout.buffer) if piped else exporting.replacing(Path(file)) as out:
        if chosen == "bundle":
            from sayso.node.commands import bundles

            result = bundles.export_bundle(node, out)
        else:
            count = _write_cells(exporting.oldest_first(node, namespace, withdrawn=withdrawn), out, chosen)
            result = {"exported": count, "file": file, "summary": f"Exported {counted(count, 'cell')} to {file}."}
        out.flush()
    if not piped:
        options.say(result | {"format": chosen}, result["summary"])


def _write_cells(cells: Iterator[exporting.Fields], out: BinaryIO, chosen: str) -> int:
    """Returns how many there were."""
    counter, on_screen = itertools.count(), out.isatty() and chosen == "csv"
    for piece in exporting.WRITERS[chosen](cell for cell, _ in zip(cells, counter, strict=False)):
        out.write((plain(piece.removesuffix("\r\n")) + "\n" if on_screen else piece).encode())
    return next(counter)
