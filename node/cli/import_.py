"""`sayso import`."""

import io
import json
import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, cast

import click
import msgspec

from sayso.node.access import Access
from sayso.node.api.remote import Remote
from sayso.node.cli import options, render
from sayso.node.cli.render import Json
from sayso.node.cli.terminal import counted, dim, plain, warn
from sayso.node.importing import source
from sayso.node.importing.drafting import Choices
from sayso.node.importing.formats import FORMATS
from sayso.node.importing.notes import NoteFile
from sayso.node.importing.spool import BATCH_CELLS, Spool
from sayso.node.views import Draft
from sayso.store import limits
from sayso.store.errors import SaysoError

SHOWN_NOTES = 1000  # In a dry run. With --json it shows all.


def _an_encoding(context: click.Context, parameter: click.Parameter, name: str | None) -> str | None:
    try:
        io.TextIOWrapper(io.BytesIO(), name or "utf-8").close()
    except LookupError:
        raise click.BadParameter(f"{name!r} is not an encoding, such as cp1251 or shift-jis") from None
    return name


@click.command("import")
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=click.Path(allow_dash=True))
@click.option("--format", type=click.Choice(FORMATS, case_sensitive=False), help="The default is to detect it.")
@click.option("--dry-run", is_flag=True, help="Show what would be written. Needs no running node.")
@click.option("--as", "agent", metavar="AGENT", help="The author of notes that name none. The default is owner.")
@click.option("--ns", "namespace", metavar="NS", help="The namespace of notes that name none.")
@click.option(
    "--dates", "date_order", type=click.Choice(("dmy", "mdy"), case_sensitive=False), help="How to read 03/04/2026."
)
@click.option("--encoding", metavar="NAME", callback=_an_encoding, help="For a file that is not Unicode or Western.")
@options.dir_option
@options.json_option
def import_(files: Sequence[str], dry_run: bool, encoding: str | None, **chosen: Any) -> None:
    """Write the notes of each FILE, in order. A FILE of - is standard input.

    It reads JSON Lines of {"text", "author", "namespace"}, a JSON array, CSV, TSV, plain text, Markdown, mem0 dumps,
    the MCP reference server's memory.jsonl, and signed bundles. Nothing is written unless every note is good, and a
    second run adds nothing.
    """
    choices = Choices(**chosen)
    if choices.agent is not None:
        limits.check_agent_name(choices.agent)
    if choices.namespace is not None:
        limits.check_namespace(choices.namespace)
    for name in files:
        if name != "-" and (Path(name).is_dir() or not Path(name).exists()):
            cause = "Is a directory" if Path(name).is_dir() else "No such file"
            raise click.BadParameter(f"{name!r}: {cause}", param_hint="FILE")
    node = None if dry_run else options.node()
    caller = node.call("whoami") if node else {}
    with tempfile.TemporaryFile() as waiting:
        spool, read = Spool(waiting), list[Json]()
        for name in files:
            with opened(name, encoding) as each:
                if each.is_bundle():
                    if len(files) > 1 or choices != Choices():
                        raise click.UsageError(
                            "a bundle is signed: import it alone, and without options that change it"
                        )
                    from sayso.node.cli import bundles

                    options.show(bundles.import_bundle(node, each.rewound(), dry_run), render.summary)
                    return
                read.append(_check(NoteFile(each, choices), spool, caller))
        if node:
            _report(_write(node, spool), spool.count, read)
        else:
            _preview(spool, read)


@contextmanager
def opened(name: str, encoding: str | None = None) -> Iterator[source.Source]:
    shown = "<stdin>" if name == "-" else os.fsencode(name).decode(errors="replace")
    with click.open_file(name, "rb") as file, source.opened(cast(BinaryIO, file), shown, encoding) as each:
        yield each


def _check(file: NoteFile, spool: Spool, caller: Json) -> Json:
    before = spool.count
    with click.progressbar(
        file,
        label=f"Checking {plain(file.source.name)}",
        bar_template="%(label)s  %(info)s",
        show_pos=True,
        update_min_steps=BATCH_CELLS,
        file=sys.stderr,
        hidden=not sys.stderr.isatty(),
    ) as notes:
        for note in notes:
            if caller.get("agent") and (refusal := _beyond_the_token(note.draft, caller)):
                raise file.source.fault(note.line, refusal)
            spool.add(note.draft)
    if spool.count == before and not file.withdrawn:
        file.source.warn("it holds no notes")
    for warning in file.source.warnings:
        warn(warning)
    return {
        "name": file.source.name,
        "format": file.format,
        "notes": spool.count - before,
        "withdrawn": file.withdrawn,
        "ignored_fields": sorted(file.ignored_fields),
        "warnings": file.source.warnings,
    }


def _beyond_the_token(draft: Draft, caller: Json) -> str | None:
    """A default agent or namespace is not sent, and the node then puts the token's own in its place."""
    usual, access = Draft(""), Access(namespaces=tuple(caller["namespaces"]))
    if draft.agent not in (usual.agent, caller["agent"]):
        return f"this token writes only as {caller['agent']}, and not as {draft.agent}"
    if draft.namespace != usual.namespace and not access.covers(draft.namespace):
        return f"this token is limited to {', '.join(access.namespaces)}, and {draft.namespace!r} is outside"
    return None


def _write(node: Remote, spool: Spool) -> int:
    sent = created = 0
    hidden = spool.count <= BATCH_CELLS or not sys.stderr.isatty()
    with click.progressbar(length=spool.count, label="Writing", show_pos=True, file=sys.stderr, hidden=hidden) as bar:
        for batch in spool.batches():
            try:
                created += sum(written["created"] for written in node.call("add_many", drafts=batch, revive=False))
            except SaysoError as error:
                raise type(error)(
                    f"{error}. {sent:,} of {spool.count:,} notes are in: import again to finish"
                ) from None
            sent += len(batch)
            bar.update(len(batch))
    return created


def _report(created: int, total: int, read: list[Json]) -> None:
    result = {"imported": created, "already_held": total - created, **_totals(read)}
    held = f"; {total - created:,} already held" if total > created else ""
    options.show(result, lambda _: click.echo(f"Imported {counted(created, 'cell')}{held}.{_left_out(result)}"))


def _preview(spool: Spool, read: list[Json]) -> None:
    result = {"dry_run": True, "imported": 0, "would_import": spool.count, **_totals(read)}
    notes = (_as_note(msgspec.convert(json.loads(line), Draft)) for line in spool)
    if options.wants_json():
        click.echo(json.dumps(result, indent=2).removesuffix("\n}") + ',\n  "notes": [', nl=False)
        for number, note in enumerate(notes):
            click.echo(f"{',' * bool(number)}\n    {json.dumps(note)}", nl=False)
        click.echo("\n  ]\n}")
        return
    usual = _as_note(Draft(""))
    for note in islice(notes, SHOWN_NOTES):
        click.echo(plain(note.pop("text")))
        facts = (
            f"{name} {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"[:200]
            for name, value in note.items()
            if value != usual[name] or name == "author"
        )
        click.echo(f"    {dim(', '.join(facts))}")
    if spool.count > SHOWN_NOTES:
        click.echo(f"These are the first {SHOWN_NOTES:,}. With --json a dry run prints them all.")
    formats = ", ".join(dict.fromkeys(each["format"] for each in read))
    click.echo(f"Would import {counted(spool.count, 'note')} ({formats}), less any already held.{_left_out(result)}")


def _as_note(draft: Draft) -> Json:
    fields = msgspec.to_builtins(msgspec.structs.asdict(draft) | {"tags": list(draft.tags)})
    del fields["request_id"], fields["supersedes"], fields["copy_of"]
    return {"author" if name == "agent" else name: value for name, value in fields.items()}


def _totals(read: list[Json]) -> Json:
    ignored = sorted({name for each in read for name in each["ignored_fields"]})
    return {"ignored_fields": ignored, "withdrawn": sum(each["withdrawn"] for each in read), "files": read}


def _left_out(result: Json) -> str:
    withdrawn = f" Left out {counted(result['withdrawn'], 'withdrawn cell')}." if result["withdrawn"] else ""
    ignored = f" Fields ignored: {plain(', '.join(result['ignored_fields']))}." if result["ignored_fields"] else ""
    return withdrawn + ignored
