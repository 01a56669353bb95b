"""`sayso demo`: tells the story of node/demo.py from what the nodes report."""

import signal
from itertools import islice
from pathlib import Path

import click
import msgspec
import trio
from click import echo

from sayso.node.commands import console, options, questions, render
from sayso.node.commands.import_ import opened
from sayso.node.commands.terminal import alarming, bold, counted, plain, print_json, print_table
from sayso.node.doors.node import Node
from sayso.node.memory import views
from sayso.node.tools import demo as story
from sayso.node.tools.importing.drafting import Choices
from sayso.node.tools.importing.notes import NoteFile
from sayso.store.errors import SaysoError, TooLarge

SHOWN_DISPUTES = 10

_HEADINGS = {
    "started": "Three nodes start, and link up over mutual TLS",
    "shared": "Agents on each node write notes, which reach the others",
    "cut": f"{story.NODES[-1]} is cut off, and agents write on both sides",
    "healed": "The cut heals, and each node checks what it missed",
    "confirmed": "Trust on each node, now that those cells have backers",
}


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, allow_dash=True), required=False)
@click.option("--ui", is_flag=True, help="Then leave the nodes running, with the console open, until Ctrl-C.")
@console.open_option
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
    as_json = options.wants_json()
    tell = (lambda event: None) if as_json else _Narrator().tell

    async def stay_open(report: story.Report, nodes: list[Node], root: Path) -> None:
        with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
            if not file:
                await story.furnish(nodes)
            urls = {node.name: (await node.sign_in()).url for node in nodes}
            _conclude(report, {"consoles": urls, "dir": str(root)} if as_json else None)
            if not as_json:
                echo("\nEach node has a console, and each link works once. Ctrl-C ends the nodes.")
                print_table(("", ""), urls.items(), indent="  ")
                echo(f"Commands reach them too, as in: sayso --dir {plain(root / nodes[0].name)} ui")
            if not no_open:
                console.open_in_a_browser(urls[nodes[0].name])
            await anext(signals)

    report = trio.run(story.run, notes, None if file else story.QUESTION, given, tell, stay_open if ui else None)
    if not ui:
        _conclude(report, {} if as_json else None)


def _conclude(report: story.Report, more_json: dict[str, object] | None) -> None:
    if more_json is not None:
        print_json(msgspec.to_builtins(report) | more_json)
    if not report.agreed:
        raise SaysoError(
            "the nodes hold the same diffs and disagree on what follows from them, which is a bug in sayso"
        )
    if more_json is None:
        echo(f"\nAll three nodes agree, on state {report.stages[-1].nodes[0].state_hash[:16]}.")


class _Narrator:
    def __init__(self) -> None:
        self._step = 0
        self._stage: story.Stage | None = None

    def tell(self, event: story.Event) -> None:
        match event:
            case story.Stage(name="confirmed"):
                self._trust(_HEADINGS[event.name], event)
            case story.Stage():
                self._stage = event
                self._nodes(event)
            case story.Asked():
                self._asked(event)
            case list():
                self._disputes(event)
            case story.Energies():
                self._energies(event)
                assert self._stage is not None
                self._trust("Trust, as each node worked it out for itself", self._stage)
            case story.Promotion():
                self._promotion(event)

    def _heading(self, text: str) -> None:
        self._step += 1
        echo("\n" * (self._step > 1) + bold(f"{self._step}. {text}"))

    def _nodes(self, stage: story.Stage) -> None:
        self._heading(_HEADINGS[stage.name])
        rows = [
            (
                status.node,
                ", ".join(peer.name for peer in status.peers if peer.connected) or "nobody",
                status.cells,
                stage.disputes[status.node],
                status.state_hash[:16],
            )
            for status in stage.nodes
        ]
        print_table(("node", "linked to", "cells", "disputes", "state"), rows, indent="   ")

    def _asked(self, asked: story.Asked) -> None:
        echo("\n" + bold(f"One of those notes reports a change. An agent on {asked.node} asks: {asked.question}"))
        questions.answer(msgspec.to_builtins(asked.answer))
        assert self._stage is not None
        if asked.answer.earlier and all(each.score >= 0.5 for each in self._stage.trust[asked.node]):
            echo("Nobody pays: the earlier note was right at the time.")

    def _disputes(self, disputes: list[views.Dispute]) -> None:
        self._heading(f"{counted(len(disputes), 'dispute')} found")
        for dispute in disputes[-SHOWN_DISPUTES:]:
            render.dispute(msgspec.to_builtins(dispute))
        if len(disputes) > SHOWN_DISPUTES:
            echo(f"These are the last {SHOWN_DISPUTES}. With --json the demo prints them all.")

    def _energies(self, energies: story.Energies) -> None:
        self._heading("The energy with which a diff sets out")
        cell, report = (arrival.energy if arrival else None for arrival in (energies.cell, energies.contradiction))
        rows = [("an ordinary cell", f"{cell:.2f}" if cell is not None else "none was sent")]
        ratio = f"  ({report / cell:.2f} times as much)" if report and cell else ""
        rows.append(("a Contradiction", f"{report:.2f}{ratio}" if report is not None else "none was sent"))
        print_table(("", ""), rows, indent="   ")

    def _trust(self, heading: str, stage: story.Stage) -> None:
        self._heading(heading)
        scores = {
            node: {each.author: render.score(each.score) for each in table} for node, table in stage.trust.items()
        }
        authors = sorted({author for table in scores.values() for author in table})
        rows = [(author, *(table.get(author, "-") for table in scores.values())) for author in authors]
        print_table(("author", *scores), rows, indent="   ")

    def _promotion(self, promotion: story.Promotion) -> None:
        kind = "a disputed" if promotion.cell.disputes else "an undisputed"
        self._heading(f"An agent asks to promote {kind} cell, before and after two others confirm it")
        render.cell(msgspec.to_builtins(promotion.cell))
        for when, refusal in (("before", promotion.refusal_at_first), ("after ", promotion.refusal_once_confirmed)):
            outcome = alarming(f"refused: {refusal}") if refusal else f"promoted to layer {promotion.cell.layer}"
            echo(f"  {when}  {outcome}")
