"""Members whose software does not keep to the protocol. Each holds a true key, and is admitted like any other."""

from collections.abc import Callable, Container
from functools import partial
from itertools import islice
from random import Random

from msgspec.structs import replace

from sayso.gossip.effects import Step
from sayso.gossip.link import PeerLink
from sayso.gossip.outbox import Outbox
from sayso.gossip.wire import Receipt
from sayso.node.core.peers import Peers
from sayso.node.core.receipts import Progress
from sayso.node.memory.replica import NODE_AGENT, Change
from sayso.node.sim.cluster import Cluster
from sayso.node.sim.host import Host
from sayso.store import catalog, codec, cuts, kinds, log
from sayso.store.diff import Content
from sayso.store.keys import SigningKey

MOST_STRENGTH = 20_000


def relay_nothing(host: Host, discarded: Container[bytes]) -> None:
    """It still announces others' diffs, and answers for them with nothing, which wastes its peers' time.

    It sends those that a restore discarded, and void ones: with the only copy, no protocol could converge.
    """

    def own_only(encoded: list[bytes]) -> list[bytes]:
        header = codec.parse(encoded[-1]).header
        is_orphaned = header.id in discarded or cuts.is_void(host.store, header)
        return encoded if header.signer == host.key.public or is_orphaned else []

    host.corrupt = partial(_tamper, own_only)


class _InflatingOutbox(Outbox):
    def push(self, step: Step, link: PeerLink, position: bytes, energy: int) -> None:
        super().push(step, link, position, 10**9)

    def announce(self, link: PeerLink, position: bytes, energy: int, now: float) -> None:
        super().announce(link, position, 10**9, now)


def inflate(host: Host) -> None:
    def corrupt(peers: Peers) -> None:
        peers.gossip.outbox = _InflatingOutbox(peers.gossip.mesh, peers.gossip.held, peers)

    host.corrupt = corrupt


def forge(cluster: Cluster, host: Host) -> None:
    """Ahead of each diff that it sends goes a forgery: an altered copy, or one in a name that is not its own."""
    rng = cluster.dice(f"forger {host.name}")
    stranger = SigningKey(rng.randbytes(32))

    def with_a_forgery(encoded: list[bytes]) -> list[bytes]:
        true, victim = codec.parse(encoded[-1]), rng.choice([each for each in cluster.hosts if each.name != host.name])
        body, cluster_id = codec.pack_body(Content("A forgery."), rng.randbytes(codec.SALT_BYTES)), true.header.cluster
        if rng.random() < 0.5:
            return [codec.encode(replace(true, body=body)), *encoded]
        posing = SigningKey(host.key.seed)
        posing.public = victim.key.public
        signer = codec.Signer(cluster_id, rng.choice([posing, stranger, host.key]), victim.name)
        forged = signer.sign("agent", host.wall_us(), kinds.Cell(), body)
        cluster.forged.add(forged.header.id)
        return [codec.encode(forged), *encoded]

    host.corrupt = partial(_tamper, with_a_forgery)


def shirk(host: Host, *, signs: bool) -> None:
    """It checks nothing. It answers every request at once: that it has judged all the pairs, or that it is checking."""

    def corrupt(peers: Peers) -> None:
        def answer(step: Step) -> None:
            if step.on_checks:
                link, requests, _ = step.on_checks
                done = [Receipt(each.number, Progress.DONE, tuple(range(len(each.others)))) for each in requests]
                peers.tell({link: done if signs else [Receipt(each.number, Progress.CHECKING) for each in requests]})

        peers.on_step = answer

    host.corrupt, host.skips_checks = corrupt, True


def report_falsely(change: Change, rng: Random) -> None:
    """Two recent cells, whatever they say."""
    recent = [log.cell(change.txn, cell_id) for cell_id in islice(catalog.newest_first(change.txn), 200)]
    if len(recent) >= 2:
        one, other = rng.sample(recent, 2)
        change.sign(NODE_AGENT, kinds.Contradiction(one.id, other.id, 999, "scripted", MOST_STRENGTH, 900))


def flood(change: Change, rng: Random, cells: int) -> None:
    """With the most energy that a cell can have."""
    for _ in range(cells):
        change.sign("flood", kinds.Cell(type="decision", salience=1000), Content(f"Noise {rng.getrandbits(64):x}"))


def _tamper(alter: Callable[[list[bytes]], list[bytes]], peers: Peers) -> None:
    read = peers.read
    peers.read = lambda diff_id: alter(read(diff_id))  # type: ignore[method-assign]
