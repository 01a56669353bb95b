"""How a node is doing: its status, and whether it has settled with its peers."""

from collections.abc import Iterator

import trio

from sayso.gossip.effects import Arrival
from sayso.node import views
from sayso.node.cluster import identity
from sayso.node.memory.reading import moment
from sayso.node.monitoring import pace, progress
from sayso.node.monitoring.warning_codes import Code
from sayso.node.runtime import Runtime
from sayso.store import intake, kinds
from sayso.store.clock import MAX_DRIFT_US
from sayso.store.errors import Refused
from sayso.store.tables import Table, Txn
from sayso.trust import mentions, rules
from sayso.trust.state import state_hash

_POLL_S = 0.005
_COMPARE_AGAIN_S = 0.05


def status(runtime: Runtime) -> views.Status:
    models, links = runtime.models, runtime.gossip.mesh.peers
    with runtime.database.read() as txn:
        removed, names = rules.removed(txn), dict(intake.members(txn))
        keys: dict[str, list[bytes]] = {}
        for key, name in {*names.items(), *((link.key, link.name) for link in links.values())}:
            if key not in removed and key != runtime.identity.key.public:
                keys.setdefault(name, []).append(key)
        warnings = list(_warnings(runtime, txn, names))
        return views.Status(
            node=runtime.identity.name,
            cluster=runtime.replica.signer.cluster.hex(),
            admin=identity.holds_admin_key(runtime.directory),
            listen=runtime.listener.address,
            api=runtime.api,
            cells=txn.count(Table.CELLS),
            diffs=txn.count(Table.HEADERS),
            behind=progress.behind(runtime.gossip.mesh, txn),
            backlog=runtime.checker.backlog(txn),
            state_hash=state_hash(txn),
            embedder=models.embedder.name if models.embedder else None,
            detector=models.detector.name if models.detector else None,
            peers=[_peer(runtime, name, keys[name], names) for name in sorted(keys)],
            removed=sorted({names[key] for key in removed if key in names}),
            distrusted=sorted(
                {
                    f"{agent}@{names[key]}" if agent else names[key]
                    for key, agent in rules.load(txn).distrusted
                    if key in names
                }
            ),
            warnings=[words for _, words in warnings],
            warning_codes=[code.value for code, _ in warnings],
        )


async def settle(runtime: Runtime, timeout_s: float) -> None:
    """Wait until the backlog is empty, and each linked peer has said since then that it holds what we hold."""
    gossip, since = runtime.gossip, trio.current_time()
    with trio.move_on_after(timeout_s):
        async with runtime.settling:
            while True:
                await runtime.checker.caught_up()
                await runtime.promoter.promote_what_is_due()
                await runtime.committer.until(lambda txn: not txn.count(Table.UNMATCHED))
                since = trio.current_time()
                runtime.network.carry_out(gossip.compare(since))
                while gossip.mesh.membership.first_dials_pending() or any(  # noqa: ASYNC110
                    link.fingerprint_since(since) is None for link in gossip.mesh.peers.values()
                ):
                    await trio.sleep(_POLL_S)
                if not gossip.differing(since) and runtime.backlog() == 0:
                    return
                await trio.sleep(_COMPARE_AGAIN_S)
    with runtime.database.read() as txn:
        lacking = progress.behind(gossip.mesh, txn)
    if lacking >= progress.FAR_BEHIND:
        waiting_for = f"{lacking:,} more diffs from peers"
    elif cells := runtime.backlog():
        waiting_for = f"{cells} cell(s) in the backlog"
    else:
        names = ", ".join(sorted(link.name for link in gossip.differing(since)))
        waiting_for = f"{names} to hold the same diffs" if names else "peers to answer"
    raise Refused(f"after {timeout_s:g} s, still waiting for {waiting_for}", "timed_out")


def arrival(arrived: Arrival) -> views.Arrival:
    header = arrived.header
    named = mentions.cells_named(header.payload) or mentions.pair_named(header) or ()
    return views.Arrival(
        id=header.id.hex(),
        kind=type(header.payload).__name__.lower() if header.payload else "unknown",
        author=header.author,
        written_at=moment(header.time_us),
        cells=[cell_id.hex() for cell_id in ([header.id] if header.kind == kinds.Cell.kind else named)],
        peer=arrived.peer,
        energy=None if arrived.energy is None else arrived.energy / 1000,
    )


def _peer(runtime: Runtime, name: str, keys: list[bytes], names: dict[bytes, str]) -> views.Peer:
    """A name has several keys once it has been invited again."""
    mesh = runtime.gossip.mesh
    key = max(keys, key=lambda key: (key in mesh.peers, mesh.membership.contact(key).addresses))
    link = mesh.peers.get(key)
    summary = link.summary if link else None
    return views.Peer(
        name=name,
        connected=link is not None,
        in_sync=summary.fingerprint == runtime.gossip.held.fingerprint() if summary else None,
        backlog=summary.backlog if summary else None,
        diffs=summary.count if summary else None,
        round_trip_s=round(link.round_trip_s, 4) if link else None,
        clock_skew_s=round(link.skew_s, 3) if link and summary else None,
        links=sorted({names[each] for each in link.neighbours if each in names}) if link else [],
        addresses=list(mesh.membership.contact(key).addresses),
        problem=None if link else "cut off" if key in runtime.cut_off else mesh.membership.problem(key),
    )


def _warnings(runtime: Runtime, txn: Txn, names: dict[bytes, str]) -> Iterator[tuple[Code, str]]:
    mesh = runtime.gossip.mesh
    yield from ((Code.CAVEAT, each) for each in runtime.warnings)
    yield from ((Code.MODEL_FAILING, each) for each in runtime.checker.problems(txn))
    for link in mesh.peers.values():
        if abs(link.skew_s) * 1e6 > MAX_DRIFT_US:
            yield Code.CLOCK_SKEW, f"the clock of {link.name} is {pace.skew(link.skew_s)} this node's"
    for name in sorted(mesh.cloned):
        remedy = "stop one, and invite it under a name of its own"
        yield Code.CLONED_KEY, f"two nodes are running with the key of {name}: {remedy}"
    if not mesh.peers and (problems := mesh.membership.problems()):
        causes = [f"{names[key]}: {why}" if key in names else why for key, why in problems.items()]
        yield Code.NO_PEERS, f"this node cannot reach any peer, and keeps trying: {'; '.join(causes[:3])}"
    if runtime.committer.problem:
        yield Code.CANNOT_WRITE, runtime.committer.problem
    if damaged := runtime.mender.problem(txn):
        yield Code.DAMAGED, damaged
    if overdue := runtime.eraser.problem:
        yield Code.NOT_ERASED, overdue
    if rules.removed(txn, runtime.identity.key.public):
        yield Code.REMOVED, "this node has been removed from the cluster"
