"""`sayso import`."""

import io
import json
import os
import socket
import sys
import tempfile
from collections import Counter
from collections.abc import Sequence
from functools import partial
from hashlib import sha256
from itertools import islice
from pathlib import Path
from typing import Any

import click
import msgspec

from sayso.node.commands import options
from sayso.node.commands.batches import Batches
from sayso.node.commands.render import Json
from sayso.node.commands.terminal import counted, dim, plain, progress_bar, warn
from sayso.node.memory import secrets
from sayso.node.memory.access import Access
from sayso.node.memory.views import Draft
from sayso.node.tools.importing.drafting import Choices
from sayso.node.tools.importing.notes import FORMATS, NoteFile
from sayso.node.tools.importing.source import opened
from sayso.node.tools.importing.spool import BATCH_ITEMS, Spool, batches
from sayso.store import limits
from sayso.store.errors import Forbidden, Invalid, Refused, SaysoError

SHOWN_NOTES = 1000  # In a dry run. With --json it shows all.
SHOWN_CREDENTIALS = 20  # For each file. The rest are counted.
BATCH_BYTES = 2**20  # Keeps a request under the node's limit on the number of JSON values.

_REMARKS = {
    "changed": "{} replaced by an edit.",
    "retracted": "{} retracted.",
    "withdrawn_since": "Left out {} withdrawn since an earlier import; --revive writes such notes again.",
    "forgotten": "Left out {} that had been forgotten; --revive writes such notes again.",
    "held_back": (
        "Left out {}: one from this file was forgotten, and this import cannot tell which. "
        "Take that one out of the file, and give --revive."
    ),
    "removed": "Still live, though no longer in the file: {}; --prune retracts such notes.",
}


def _an_encoding(context: click.Context, parameter: click.Parameter, name: str | None) -> str | None:
    try:
        io.TextIOWrapper(io.BytesIO(), name or "utf-8").close()
    except LookupError:
        raise click.BadParameter(f"{name!r} is not an encoding, such as cp1251 or shift-jis") from None
    return name


@click.command("import", cls=options.NodeCommand)
@click.argument(
    "files", metavar="FILE...", nargs=-1, required=True, type=click.Path(exists=True, dir_okay=False, allow_dash=True)
)
@click.option("--format", type=click.Choice(FORMATS, case_sensitive=False), help="The default is to detect it.")
@click.option("--dry-run", is_flag=True, help="Show what would be written. Needs no running node.")
@click.option("--as", "agent", metavar="AGENT", help="The author of notes that name none. The default is owner.")
@click.option("--ns", "namespace", metavar="NS", help="The namespace of notes that name none.")
@click.option(
    "--dates", "date_order", type=click.Choice(("dmy", "mdy"), case_sensitive=False), help="How to read 03/04/2026."
)
@click.option("--encoding", metavar="NAME", callback=_an_encoding, help="For a file that is not UTF-8.")
@click.option("--revive", is_flag=True, help="Also write notes that were withdrawn or forgotten since.")
@click.option("--prune", is_flag=True, help="Retract the notes that a file gave before, and no longer has.")
@options.copies_option
def import_(
    files: Sequence[str],
    dry_run: bool,
    encoding: str | None,
    revive: bool,
    prune: bool,
    copies: int | None,
    **chosen: Any,
) -> None:
    """Store the notes in files, in order. A FILE of - is standard input.

    It reads JSON Lines of {"text", "author", "namespace"}, a JSON array, CSV, TSV, plain text, Markdown, mem0 dumps,
    the MCP reference server's memory.jsonl, and signed bundles. Nothing is written unless every note is good. A
    second run adds nothing, and after an edit to the file replaces the notes that were edited.
    """
    choices = Choices(**chosen)
    if choices.agent is not None:
        limits.check_agent_name(choices.agent)
    if choices.namespace is not None:
        limits.check_namespace(choices.namespace)
    node = None if dry_run else options.node()
    caller = node.call("whoami") if node else {}
    with tempfile.TemporaryFile() as waiting:
        spool, read, parts = Spool(waiting), list[Json](), list[tuple[str | None, int]]()
        for name in files:
            with opened(name, encoding) as each:
                if each.is_bundle():
                    if len(files) > 1 or choices != Choices():
                        raise click.UsageError("a bundle is signed: import it alone, with no option that changes it")
                    from sayso.node.commands import bundles

                    result = bundles.import_bundle(node, each.rewound(), dry_run, copies)
                    options.say(result, result["summary"])
                    return
                before = spool.count
                try:
                    read.append(_check(NoteFile(each, choices), spool, caller))
                except Invalid as error:
                    raise type(error)(", or give ".join([str(error), *getattr(error, "__notes__", ())])) from None
                parts.append((_origin(name, choices), spool.count - before))
        if node:
            _report(_write(Batches(node, copies), spool, parts, revive=revive, prune=prune), read)
        else:
            _preview(spool, read)


def _check(file: NoteFile, spool: Spool, caller: Json) -> Json:
    """Adds a file's notes to the spool, and returns the file's entry in the report."""
    count = withdrawn = credentials = 0
    label = f"Checking {plain(file.source.name)}"
    style: Json = {"bar_template": "%(label)s  %(info)s", "show_pos": True, "update_min_steps": BATCH_ITEMS}
    with progress_bar(file.with_withdrawn(), label=label, **style) as notes:
        for note in notes:
            live = note.row.standing != "withdrawn"
            refusal = _refusal(note.draft, caller) if caller.get("agent") else None
            if live and refusal:
                raise Invalid(f"{file.source.at(note.line)}: {refusal}")
            if live or (note.row.name and not refusal):
                spool.add(note.draft, note.row)
            if live and (kind := _credential_in(note.draft)):
                credentials += 1
                if credentials <= SHOWN_CREDENTIALS:
                    file.source.warn(f"line {note.line} seems to hold {kind}, and notes are copied to every machine")
            count += live
            withdrawn += not live
    if credentials > SHOWN_CREDENTIALS:
        file.source.warn(f"{credentials:,} notes in all seem to hold a credential")
    if not count and not withdrawn:
        file.source.warn("it holds no notes")
    warn(*file.source.warnings)
    return {
        "name": file.source.name,
        "format": file.format,
        "notes": count,
        "withdrawn": withdrawn,
        "ignored_fields": sorted(file.ignored_fields),
        "warnings": file.source.warnings,
    }


def _credential_in(draft: Draft) -> str | None:
    data = (json.dumps(each) for each in (draft.value, draft.metadata) if each)
    return secrets.kind_in((draft.text, draft.key, *draft.tags, draft.source, *data))


def _refusal(draft: Draft, caller: Json) -> str | None:
    """Why an agent's token may not write a draft. For a default agent or namespace, the node uses the token's own."""
    usual, access = Draft(""), Access(namespaces=tuple(caller["namespaces"]))
    if draft.agent not in (usual.agent, caller["agent"]):
        return f"this token writes only as {caller['agent']}, and not as {draft.agent}"
    if draft.namespace != usual.namespace and not access.covers(draft.namespace):
        return f"this token is limited to {', '.join(access.namespaces)}, and {draft.namespace!r} is outside"
    return None


def _origin(name: str, choices: Choices) -> str | None:
    """How the node knows a file at its next import: by machine, path, --as and --ns. A pipe has no origin."""
    if name == "-" or not Path(name).is_file():
        return None
    where, way = (socket.gethostname(), str(Path(name).resolve())), (choices.agent, choices.namespace)
    return "#".join(sha256(ascii(each).encode()).hexdigest() for each in (where, way))


def _write(node: Batches, spool: Spool, parts: list[tuple[str | None, int]], **how: bool) -> Counter[str]:
    """Each part is a file's origin, and the number of its notes in the spool."""
    sent, counts, notes = 0, Counter[str](), iter(spool)
    hidden = spool.count <= BATCH_ITEMS or not sys.stderr.isatty()
    with progress_bar(length=spool.count, label="Writing", show_pos=True, hidden=hidden) as bar:
        for origin, count in parts:
            call = partial(node.call, "import_notes", origin=origin, run=os.urandom(8).hex(), **how)
            for number, (batch, last) in enumerate(batches(islice(notes, count), lambda n: len(n[0]), BATCH_BYTES)):
                drafts, rows = [draft for draft, _ in batch], [row for _, row in batch]
                try:
                    counts.update(call(drafts=drafts, rows=rows, first=not number, last=last))
                except SaysoError as error:
                    is_too_few = isinstance(error, Refused) and error.reason == "too_few_nodes"
                    if not sent and (is_too_few or isinstance(error, Forbidden)):
                        raise
                    progress = f"{sent:,} of {spool.count:,} notes are in: import again to finish"
                    raise type(error)(f"{error}. {progress}") from None
                sent += len(rows)
                bar.update(len(rows))
    node.finish()
    return counts


def _report(counts: Counter[str], read: list[Json]) -> None:
    result = {**counts, **_totals(read)}
    held = f"; {counts['already_held']:,} already held" if counts["already_held"] else ""
    lines = [f"Imported {counted(counts['imported'], 'cell')}{held}.{_left_out(result)}"]
    lines += [remark.format(counted(counts[name], "note")) for name, remark in _REMARKS.items() if counts[name]]
    options.show(result, lambda _: click.echo("\n".join(lines)))


def _preview(spool: Spool, read: list[Json]) -> None:
    count = sum(each["notes"] for each in read)
    result = {"dry_run": True, "imported": 0, "would_import": count, **_totals(read)}
    notes = (_as_note(msgspec.json.decode(draft, type=Draft)) for draft, row in spool if row.standing != "withdrawn")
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
    if count > SHOWN_NOTES:
        click.echo(f"These are the first {SHOWN_NOTES:,}. With --json a dry run prints them all.")
    formats = ", ".join(dict.fromkeys(each["format"] for each in read))
    click.echo(f"Would import {counted(count, 'note')} ({formats}), less any already held.{_left_out(result)}")


def _as_note(draft: Draft) -> Json:
    fields = msgspec.to_builtins(
        msgspec.structs.asdict(draft) | {"tags": list(draft.tags), "consent": draft.consent is not False}
    )
    del fields["request_id"], fields["supersedes"], fields["copy_of"]
    return {"author" if name == "agent" else name: value for name, value in fields.items()}


def _totals(read: list[Json]) -> Json:
    ignored = sorted({name for each in read for name in each["ignored_fields"]})
    return {"ignored_fields": ignored, "withdrawn": sum(each["withdrawn"] for each in read), "files": read}


def _left_out(result: Json) -> str:
    withdrawn = f" Left out {counted(result['withdrawn'], 'withdrawn cell')}." if result["withdrawn"] else ""
    ignored = f" Fields ignored: {plain(', '.join(result['ignored_fields']))}." if result["ignored_fields"] else ""
    return withdrawn + ignored
