"""`sayso demo`: takes three nodes through a story, and prints only what they report."""

import io
import signal
from contextlib import nullcontext, redirect_stdout
from itertools import count, islice

import click
import msgspec
import trio
from click import echo

from sayso.node.commands import cluster, options, questions, render
from sayso.node.commands.terminal import alarming, bold, counted, plain, print_json, print_table
from sayso.node.memory import views
from sayso.node.tools import demo as story
from sayso.node.tools.importing.drafting import Choices
from sayso.node.tools.importing.notes import NoteFile
from sayso.node.tools.importing.source import opened
from sayso.store.errors import Invalid, SaysoError, TooLarge

SHOWN_DISPUTES = 10


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, allow_dash=True), required=False)
@click.option("--ui", is_flag=True, help="Then leave the nodes running, with the console open, until Ctrl-C.")
@cluster.open_option
@options.set_option
@options.json_option
def demo(file: str | None, ui: bool, no_open: bool, given: dict[str, str]) -> None:
    """Watch three nodes share notes and find a contradiction.

    They follow a fact that changes, and then write on both sides of a partition. With FILE, in any format that
    `sayso import` reads, they use your notes. Nothing is left behind but the models, which the first run downloads.
    """
    notes = list(story.NOTES)
    if file:
        with opened(file) as source:
            notes = [note.draft for note in islice(NoteFile(source, Choices()), views.MAX_BATCH + 1)]
        if len(notes) > views.MAX_BATCH:
            raise TooLarge(f"the demo takes up to {views.MAX_BATCH:,} notes: for more, use `sayso import`")
    if len(notes) < 2:
        raise Invalid("the demo needs at least two notes, one for each side of the partition")

    async def run() -> None:
        async with story.running(given, with_api=ui) as running:
            with redirect_stdout(io.StringIO()) if options.wants_json() else nullcontext():
                await _play(running, notes, None if file else story.QUESTION)
            if ui:
                await _stay_open(running, add_more=not file, no_open=no_open)
            else:
                _conclude(running.transcript, {})

    trio.run(run)


async def _play(demo: story.Demo, notes: list[views.Draft], question: str | None) -> None:
    (first, second, lone), transcript, steps = demo.nodes, demo.transcript, count(1)
    shared = min(len(notes) * 2 // 3, len(notes) - 2)

    def heading(text: str) -> None:
        step = next(steps)
        echo("\n" * (step > 1) + bold(f"{step}. {text}"))

    heading("Three nodes start, and link up over mutual TLS")
    _print_nodes(await demo.snapshot("started"))

    heading("Agents on each node write notes, which reach the others")
    await demo.write(notes[:shared])
    _print_nodes(snapshot := await demo.snapshot("shared"))
    if question:
        echo("\n" + bold(f"One of those notes reports a change. An agent on {first.name} asks: {question}"))
        transcript.asked = story.Asked(question, first.name, answer := await first.ask(question))
        questions.answer(msgspec.to_builtins(answer))
        if answer.earlier and all(each.score >= 0.5 for each in snapshot.trust[first.name]):
            echo("Nobody pays: the earlier note was right at the time.")

    heading(f"{lone.name} is cut off, and agents write on both sides")
    await lone.cut_off([first.name, second.name])
    await demo.write(notes[shared:], both_sides=True)
    _print_nodes(await demo.snapshot("cut", links=0))

    heading("The cut heals, and each node checks what it missed")
    await lone.cut_off([])
    _print_nodes(snapshot := await demo.snapshot("healed"))

    disputes = transcript.disputes = await lone.conflicts()
    heading(f"{counted(len(disputes), 'dispute')} found")
    for dispute in disputes[-SHOWN_DISPUTES:]:
        render.dispute(msgspec.to_builtins(dispute))
    if len(disputes) > SHOWN_DISPUTES:
        echo(f"These are the last {SHOWN_DISPUTES}. With --json the demo prints them all.")

    heading("The energy with which a diff sets out")
    transcript.energies = await demo.energies(disputes)
    _print_energies(transcript.energies)

    heading("Trust, as each node worked it out for itself")
    _print_trust(snapshot)

    for cell in await demo.cells_to_promote(disputes):
        transcript.promotions.append(attempt := await demo.confirm_and_promote(cell))
        kind = "a disputed" if attempt.cell.disputes else "an undisputed"
        heading(f"An agent asks to promote {kind} cell, before and after two others confirm it")
        render.cell(msgspec.to_builtins(attempt.cell))
        for when, refusal in (("before", attempt.refusal_at_first), ("after ", attempt.refusal_once_confirmed)):
            outcome = alarming(f"refused: {refusal}") if refusal else f"promoted to layer {attempt.cell.layer}"
            echo(f"  {when}  {outcome}")

    heading("Trust on each node, now that those cells have backers")
    _print_trust(await demo.snapshot("confirmed"))


async def _stay_open(demo: story.Demo, *, add_more: bool, no_open: bool) -> None:
    with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
        if add_more:
            await story.add_more_to_review(demo.nodes)
        urls, first = {node.name: (await node.sign_in()).url for node in demo.nodes}, demo.nodes[0].name
        _conclude(demo.transcript, {"consoles": urls, "dir": str(demo.root)})
        if not options.wants_json():
            echo("\nEach node has a console, and each link works once. Ctrl-C ends the nodes.")
            print_table(("", ""), urls.items(), indent="  ")
            echo(f"Commands reach them too, as in: sayso --dir {plain(demo.root / first)} ui")
        if not no_open:
            cluster.open_in_a_browser(urls[first])
        await anext(signals)


def _conclude(transcript: story.Transcript, more_json: dict[str, object]) -> None:
    if options.wants_json():
        print_json(msgspec.to_builtins(transcript) | more_json)
    elif transcript.agreed:
        echo(f"\nAll three nodes agree, on state {transcript.stages[-1].nodes[0].state_hash[:16]}.")
    if not transcript.agreed:
        raise SaysoError("the nodes hold the same diffs and disagree on what follows, which is a bug in sayso")


def _print_nodes(snapshot: story.Snapshot) -> None:
    rows = []
    for status in snapshot.nodes:
        linked = ", ".join(peer.name for peer in status.peers if peer.connected) or "nobody"
        rows.append((status.node, linked, status.cells, snapshot.disputes[status.node], status.state_hash[:16]))
    print_table(("node", "linked to", "cells", "disputes", "state"), rows, indent="   ")


def _print_energies(energies: story.Energies) -> None:
    cell, report = (arrival.energy if arrival else None for arrival in (energies.cell, energies.contradiction))
    rows = [("an ordinary cell", f"{cell:.2f}" if cell is not None else "none was sent")]
    ratio = f"  ({report / cell:.2f} times as much)" if report and cell else ""
    rows.append(("a Contradiction", f"{report:.2f}{ratio}" if report is not None else "none was sent"))
    print_table(("", ""), rows, indent="   ")


def _print_trust(snapshot: story.Snapshot) -> None:
    scores = {node: {each.author: render.score(each.score) for each in table} for node, table in snapshot.trust.items()}
    authors = sorted({author for table in scores.values() for author in table})
    rows = [(author, *(table.get(author, "-") for table in scores.values())) for author in authors]
    print_table(("author", *scores), rows, indent="   ")
