"""The demo's three real nodes, and the steps that `sayso demo` takes them through.

The nodes share a process, so that the models load once. Each has its own keys, LMDB store and TLS listener.
"""

import tempfile
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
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
from sayso.store.errors import Refused, Unavailable

NODES = ("laptop", "server", "runner")
AGENTS = ("ana", "ben", "cy")
REVIEWERS = ("reviewer-1", "reviewer-2")
STALL_S = 120.0

StageName = Literal["started", "shared", "cut", "healed", "confirmed"]

# The sixth note updates the third. The last three are written during the partition.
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


class Snapshot(Struct, frozen=True):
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


class PromotionAttempt(Struct, frozen=True):
    cell: views.Cell
    refusal_at_first: str | None
    refusal_once_confirmed: str | None


class Transcript(Struct):
    """What `sayso demo --json` prints."""

    stages: list[Snapshot] = []
    asked: Asked | None = None
    disputes: list[views.Dispute] = []
    energies: Energies | None = None
    promotions: list[PromotionAttempt] = []
    agreed: bool = True


class Demo:
    def __init__(self, root: Path, nodes: list[Node]) -> None:
        self.root = root
        self.nodes = nodes
        self.transcript = Transcript()
        self._homes: dict[str, Node] = {}
        self._agents = cycle(AGENTS)

    async def write(self, notes: Sequence[Draft], *, both_sides: bool = False) -> None:
        """A note with no author goes to the next of three agents. Each agent keeps to one node."""
        named = [
            note if note.agent != views.OWNER else structs.replace(note, agent=next(self._agents)) for note in notes
        ]
        homes = [self._homes.setdefault(note.agent, self.nodes[len(self._homes) % len(NODES)]) for note in named]
        lone = self.nodes[-1]
        if both_sides and len({home is lone for home in homes}) == 1:
            homes[-1] = self.nodes[0] if homes[-1] is lone else lone
        for home, note in zip(homes, named, strict=True):
            await home.add_many([note])

    async def cells_to_promote(self, disputes: list[views.Dispute]) -> list[views.Cell]:
        """A disputed cell and an undisputed one, where there are any."""
        # The gate ignores an opponent whose trust has fallen, so the clearest case has the most trusted opponent.
        disputed = [(each.prior, each.new.trust) for each in disputes]
        disputed += [(each.new, each.prior.trust) for each in disputes]
        cells = await self.nodes[-1].cells(limit=views.MAX_BATCH)
        undisputed = [(cell, cell.trust) for cell in reversed(cells) if not (cell.disputes or cell.outdated)]
        return [max(candidates, key=lambda each: each[1])[0] for candidates in (disputed, undisputed) if candidates]

    async def confirm_and_promote(self, cell: views.Cell) -> PromotionAttempt:
        node = self.nodes[1]
        unconfirmed = await _refusal(node, cell)
        for reviewer in REVIEWERS:
            await node.confirm(cell.id, agent=reviewer if cell.author != f"{reviewer}@{node.name}" else f"{reviewer}b")
        confirmed = await _refusal(node, cell)
        await self._settle(links=2)
        return PromotionAttempt(await self.nodes[-1].get(cell.id), unconfirmed, confirmed)

    async def energies(self, disputes: list[views.Dispute]) -> Energies:
        """A Contradiction and the stronger of its cells, each as the node that signed it sent it out."""
        sent = [arrival for node in self.nodes for arrival in await node.arrivals() if arrival.peer is None]
        cells = {arrival.id: arrival for arrival in sent if arrival.kind == "cell"}
        reports = [arrival for arrival in sent if arrival.kind == "contradiction"]
        disputed = {frozenset((each.prior.id, each.new.id)) for each in disputes}
        reports.sort(key=lambda report: frozenset(report.cells) not in disputed)  # An update is reported too.
        for report in reports:
            if all(cell_id in cells for cell_id in report.cells):
                return Energies(max((cells[each] for each in report.cells), key=lambda cell: cell.energy or 0), report)
        return Energies(next(iter(cells.values()), None), next(iter(reports), None))

    async def snapshot(self, name: StageName, links: int = 2) -> Snapshot:
        """Once the nodes have settled, and the last has this many links."""
        statuses = await self._settle(links)
        disputes = {node.name: [dispute.id for dispute in await node.conflicts()] for node in self.nodes}
        trust = {node.name: await node.trust() for node in self.nodes}
        snapshot = Snapshot(name, statuses, {node: len(ids) for node, ids in disputes.items()}, trust)
        readings = [(status.state_hash, disputes[status.node], trust[status.node]) for status in statuses]
        if links and any(reading != readings[0] for reading in readings):
            self.transcript.agreed = False
        self.transcript.stages.append(snapshot)
        return snapshot

    async def _settle(self, links: int) -> list[views.Status]:
        """Until the last node has this many links, and a whole round of waiting changes nothing."""
        last, deadline = None, trio.current_time() + STALL_S
        while trio.current_time() < deadline:
            try:
                statuses = [await node.wait(timeout=5) for node in self.nodes]
            except Refused:
                statuses = [await node.status() for node in self.nodes]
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


@asynccontextmanager
async def running(given: Mapping[str, object], *, with_api: bool) -> AsyncIterator[Demo]:
    with tempfile.TemporaryDirectory(prefix="sayso-demo-") as temporary:
        root = Path(temporary)
        local = {**given, "node.listen": "127.0.0.1:0", "node.advertise": "", "api.listen": "127.0.0.1:0"}
        local["api.enabled"] = with_api
        chosen = settings.load(root / "sayso.toml", local)
        embedder = loading.load_embedder(chosen.embedding) if chosen.embedding.enabled else None
        classifier = loading.load_classifier(chosen.contradiction) if chosen.contradiction.enabled else None
        open_node = partial(Node.open, settings=local, embedder=embedder, classifier=classifier)
        async with AsyncExitStack() as stack:
            nodes: list[Node] = []
            for name in NODES:
                join = await nodes[0].invite(name) if nodes else None
                nodes.append(await stack.enter_async_context(open_node(root / name, name=name, join=join)))
            yield Demo(root, nodes)


async def add_more_to_review(nodes: list[Node]) -> None:
    """So that the console has other kinds of item to show."""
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


async def _refusal(node: Node, cell: views.Cell) -> str | None:
    try:
        await node.promote(cell.id)
    except Refused as refused:
        return str(refused)
    return None
