"""The demo: three real nodes, a partition, and what they make of each other's notes.

The nodes share a process, so that the models load once. Each has its own keys, LMDB store and TLS listener.
"""

import tempfile
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack
from itertools import cycle
from pathlib import Path
from typing import Literal

import trio
from msgspec import Struct, structs

from sayso.detect import loading
from sayso.node.doors.node import Node
from sayso.node.memory import views
from sayso.node.memory.views import Draft
from sayso.node.runtime import settings
from sayso.store.errors import Invalid, Refused, Unavailable

NODES = ("laptop", "server", "runner")
AGENTS = ("ana", "ben", "cy")
REVIEWERS = ("reviewer-1", "reviewer-2")
STALL_S = 120.0

StageName = Literal["started", "shared", "cut", "healed", "confirmed"]

# The sixth updates the third, and the last third is written during the partition.
NOTES = (
    Draft("Deploys go out from the main branch.", "ana", type="decision"),
    Draft("The billing service is written in Go.", "ben"),
    Draft("Nightly backups are kept for thirty days.", "cy"),
    Draft("Customers prefer invoices as PDF files.", "ana", type="preference"),
    Draft("The on-call rota changes every Monday.", "cy"),
    Draft("Nightly backups are now kept for ninety days.", "ben"),
    Draft("The orders database must use Postgres", "ana", type="constraint"),
    Draft("The status page is hosted outside our own network.", "ben"),
    Draft("The orders database must not use Postgres", "cy", type="constraint"),
)
QUESTION = "For how many days are nightly backups kept?"


class Stage(Struct, frozen=True):
    """What each node said of itself at one point."""

    name: StageName
    nodes: list[views.Status]
    disputes: dict[str, int]
    trust: dict[str, list[views.Trust]]


class Asked(Struct, frozen=True):
    question: str
    node: str
    answer: views.Answer


class Energies(Struct, frozen=True):
    cell: views.Arrival | None
    contradiction: views.Arrival | None


class Promotion(Struct, frozen=True):
    cell: views.Cell
    refusal_at_first: str | None
    refusal_once_confirmed: str | None


Event = Stage | Asked | list[views.Dispute] | Energies | Promotion


class Report(Struct):
    stages: list[Stage] = []
    asked: Asked | None = None
    disputes: list[views.Dispute] = []
    energies: Energies | None = None
    promotions: list[Promotion] = []
    agreed: bool = True


async def run(
    notes: Sequence[Draft],
    question: str | None,
    given: Mapping[str, object],
    tell: Callable[[Event], None],
    afterwards: Callable[[Report, list[Node], Path], Awaitable[None]] | None = None,
) -> Report:
    """With `afterwards`, the nodes serve their APIs, and run until it returns."""
    if len(notes) < 2:
        raise Invalid("the demo needs at least two notes, one for each side of the partition")
    with tempfile.TemporaryDirectory(prefix="sayso-demo-") as temporary:
        root = Path(temporary)
        local = {**given, "node.listen": "127.0.0.1:0", "node.advertise": "", "api.listen": "127.0.0.1:0"}
        local["api.enabled"] = afterwards is not None
        chosen = settings.load(root / "sayso.toml", local)
        embedder = loading.load_embedder(chosen.embedding) if chosen.embedding.enabled else None
        classifier = loading.load_classifier(chosen.contradiction) if chosen.contradiction.enabled else None
        async with AsyncExitStack() as stack:
            nodes: list[Node] = []
            for name in NODES:
                join = await nodes[0].invite(name) if nodes else None
                opened = Node.open(
                    root / name, name=name, join=join, settings=local, embedder=embedder, classifier=classifier
                )
                nodes.append(await stack.enter_async_context(opened))
            report = await _Demo(nodes, tell).play(notes, question)
            if afterwards:
                await afterwards(report, nodes, root)
            return report


async def furnish(nodes: list[Node]) -> None:
    """A little more to look at in the console: other kinds of thing to review."""
    laptop, server, runner = nodes
    limit = await server.add("The upload limit is 50 MB.", agent="ben", type="constraint", tags=["limits"])
    built = await server.add("The mobile app compresses videos before sending them.", agent="ben", type="decision")
    await server.link(built.id, "because", limit.id, agent="ben")
    await server.confirm(limit.id, agent=REVIEWERS[0])
    await laptop.add("The upload limit is 200 MB.", agent="ana", source="the March release notes")
    rota = await laptop.add("The on-call rota changes every Monday.", agent="ana")
    await laptop.retract(rota.id, agent="ben", reason="Handover moved to Wednesdays")
    await runner.add("The login page takes nine seconds to load.", agent="cy", type="problem")
    await runner.add("A cache now makes the login page load in 300 ms.", agent="cy", type="resolution")


class _Demo:
    def __init__(self, nodes: list[Node], tell: Callable[[Event], None]) -> None:
        self._nodes = nodes
        self._tell = tell
        self._report = Report()
        self._homes: dict[str, Node] = {}
        self._agents = cycle(AGENTS)

    async def play(self, notes: Sequence[Draft], question: str | None) -> Report:
        *others, lone = self._nodes
        shared = min(len(notes) * 2 // 3, len(notes) - 2)
        await self._take_stock("started", links=2)
        await self._write(notes[:shared])
        await self._take_stock("shared", links=2)
        if question:
            self._report.asked = Asked(question, others[0].name, await others[0].ask(question))
            self._tell(self._report.asked)
        await lone.cut_off([node.name for node in others])
        await self._write(notes[shared:], both_sides=True)
        await self._take_stock("cut", links=0)
        await lone.cut_off([])
        await self._take_stock("healed", links=2)

        disputes = self._report.disputes = await lone.conflicts()
        self._tell(disputes)
        self._report.energies = await self._energies(disputes)
        self._tell(self._report.energies)
        # The gate ignores an opponent whose trust has fallen, so the clearest case is the one with the most trusted.
        sides = [(each.prior, each.new.trust) for each in disputes] + [
            (each.new, each.prior.trust) for each in disputes
        ]
        cells = await lone.cells(limit=views.MAX_BATCH)
        undisputed = [(cell, cell.trust) for cell in cells if not (cell.disputes or cell.outdated)]
        for candidates in filter(None, (sides, undisputed[::-1])):
            await self._confirm_and_promote(max(candidates, key=lambda candidate: candidate[1])[0])
        await self._take_stock("confirmed", links=2)
        return self._report

    async def _write(self, notes: Sequence[Draft], *, both_sides: bool = False) -> None:
        """A note with no author goes to the next of three agents. Each agent keeps to one node."""
        named = [
            note if note.agent != views.OWNER else structs.replace(note, agent=next(self._agents)) for note in notes
        ]
        homes = [self._homes.setdefault(note.agent, self._nodes[len(self._homes) % len(NODES)]) for note in named]
        lone = self._nodes[-1]
        if both_sides and len({home is lone for home in homes}) == 1:
            homes[-1] = self._nodes[0] if homes[-1] is lone else lone
        for home, note in zip(homes, named, strict=True):
            await home.add_many([note])

    async def _confirm_and_promote(self, cell: views.Cell) -> None:
        node = self._nodes[1]
        unconfirmed = await _refusal(node, cell)
        for reviewer in REVIEWERS:
            await node.confirm(cell.id, agent=reviewer if cell.author != f"{reviewer}@{node.name}" else f"{reviewer}b")
        confirmed = await _refusal(node, cell)
        await self._settle(links=2)
        promotion = Promotion(await self._nodes[-1].get(cell.id), unconfirmed, confirmed)
        self._report.promotions.append(promotion)
        self._tell(promotion)

    async def _energies(self, disputes: list[views.Dispute]) -> Energies:
        """A Contradiction and the stronger of its cells, each as the node that signed it sent it out."""
        sent = [arrival for node in self._nodes for arrival in await node.arrivals() if arrival.peer is None]
        cells = {arrival.id: arrival for arrival in sent if arrival.kind == "cell"}
        reports = [arrival for arrival in sent if arrival.kind == "contradiction"]
        disputed = {frozenset((each.prior.id, each.new.id)) for each in disputes}
        reports.sort(key=lambda report: frozenset(report.cells) not in disputed)  # An update is reported too.
        for report in reports:
            if all(cell_id in cells for cell_id in report.cells):
                return Energies(max((cells[each] for each in report.cells), key=lambda cell: cell.energy or 0), report)
        return Energies(next(iter(cells.values()), None), next(iter(reports), None))

    async def _take_stock(self, name: StageName, links: int) -> None:
        statuses = await self._settle(links)
        disputes = {node.name: [dispute.id for dispute in await node.conflicts()] for node in self._nodes}
        trust = {node.name: await node.trust() for node in self._nodes}
        stage = Stage(name, statuses, {node: len(ids) for node, ids in disputes.items()}, trust)
        readings = [(status.state_hash, disputes[status.node], trust[status.node]) for status in statuses]
        if links and any(reading != readings[0] for reading in readings):
            self._report.agreed = False
        self._report.stages.append(stage)
        self._tell(stage)

    async def _settle(self, links: int) -> list[views.Status]:
        """Until the last node has this many links, and a whole round of waiting changes nothing."""
        last, deadline = None, trio.current_time() + STALL_S
        while trio.current_time() < deadline:
            try:
                statuses = [await node.wait(timeout=5) for node in self._nodes]
            except Refused:
                statuses = [await node.status() for node in self._nodes]
                settled = False
            else:
                settled = sum(peer.connected for peer in statuses[-1].peers) == links
            progress = [(status.diffs, status.backlog) for status in statuses]
            if progress != last:
                last, deadline = progress, trio.current_time() + STALL_S
            elif settled:
                return statuses
            await trio.sleep(0.02)
        warnings = "; ".join(warning for status in statuses for warning in status.warnings)
        raise Unavailable(f"the nodes made no progress for {STALL_S:g} s: {warnings or 'they never came to agree'}")


async def _refusal(node: Node, cell: views.Cell) -> str | None:
    try:
        await node.promote(cell.id)
    except Refused as refused:
        return str(refused)
    return None
