"""Commands that bring notes in from files, and write them out."""

import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import click
import msgspec

from sayso.node.cli.options import show, talks_to_node
from sayso.node.cli.terminal import counted, plain
from sayso.node.importing import JsonLines
from sayso.node.remote import Remote
from sayso.node.views import Draft
from sayso.store.errors import Unavailable

BATCH_CELLS = 500  # Higher imports a little faster, and holds other writers up for longer.
BATCH_BYTES = 4 * 2**20


@click.command("import")
@click.argument("file", type=click.File("rb"))
@click.option("--as", "agent", metavar="AGENT", help="The author of lines that name none. The default is owner.")
@click.option("--ns", "namespace", metavar="NS", help="The namespace of lines that name none.")
@talks_to_node
def import_(node: Remote, file: BinaryIO, **defaults: str | None) -> None:
    """Write the notes of a JSON Lines FILE, in order.

    Each line is an object with "text", and optionally "author" (an agent's name) and "namespace". Nothing is written
    unless every line is good, and a note that its author already has live is not added again.
    """
    with notes_in(file, {name: value for name, value in defaults.items() if value is not None}) as notes:
        total, sent, created = sum(1 for _ in notes), 0, 0
        with click.progressbar(
            length=total, file=sys.stderr, hidden=total <= BATCH_CELLS or not sys.stderr.isatty()
        ) as bar:
            for batch in _batches(notes):
                try:
                    created += sum(written["created"] for written in node.call("add_many", drafts=batch))
                except Unavailable as error:
                    raise Unavailable(f"{error}. {sent} of {total} notes are in: import again to finish") from None
                sent += len(batch)
                bar.update(len(batch))
    result = {"imported": created, "already_held": total - created, "ignored_fields": sorted(notes.ignored_fields)}
    held = f"; {total - created:,} already held" if total > created else ""
    ignored = f" Fields ignored: {plain(', '.join(sorted(notes.ignored_fields)))}." if notes.ignored_fields else ""
    show(result, lambda _: click.echo(f"Imported {counted(created, 'cell')}{held}.{ignored}"))


@contextmanager
def notes_in(file: BinaryIO, defaults: dict[str, Any]) -> Iterator[JsonLines]:
    """A pipe can be read only once, so it is copied first."""
    name = str(getattr(file, "name", "<stdin>"))
    if file.seekable():
        yield JsonLines(file, name, defaults)
    else:
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(file, copy)
            yield JsonLines(copy, name, defaults)


def _batches(notes: Iterable[Draft]) -> Iterator[list[msgspec.Raw]]:
    batch: list[msgspec.Raw] = []
    size = 0
    for note in notes:
        batch.append(msgspec.Raw(msgspec.json.encode(note)))
        size += len(batch[-1])
        if len(batch) == BATCH_CELLS or size >= BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
