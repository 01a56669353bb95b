"""What must hold at the end of every run. Watch checks the bounds on queues and links along the way."""

from collections import Counter

from sayso.node.memory import inboxes
from sayso.node.memory.reading import Reader
from sayso.node.sim import alone
from sayso.node.sim.cluster import Cluster
from sayso.node.sim.host import Host
from sayso.node.sim.workload import TOPIC, WATCHER
from sayso.store import authority, catalog, cuts, epochs, keyring, log, orders, sealing
from sayso.store.diff import CellHeader
from sayso.store.memory import MemoryStore
from sayso.trust import derive, disputes, ledger, promotion, rules, standing, support
from sayso.trust.disputes import Dispute
from sayso.trust.state import state_hash


def check(cluster: Cluster, *, settled: bool) -> tuple[bool, int]:
    """Notes each violation with the Watch. Returns whether the nodes converged, and how many diffs are lost."""
    watch, stores = cluster.watch, [process.host.store for process in cluster.running()]
    unexpected, watch.unexpected = watch.unexpected, None
    if unexpected:
        raise unexpected
    states = cluster.state_hashes()
    if not stores:
        watch.violated("no node is left running")
    elif not settled:
        stuck = [f"{each.host.name} never finished {what}" for each in cluster.running() if (what := each.unfinished())]
        differ = len({each.gossip.held.fingerprint() for each in cluster.running()}) > 1
        watch.violated("the nodes did not come to hold the same diffs in time" if differ or not stuck else stuck[0])
    elif len(states) > 1:
        watch.violated(f"the nodes hold the same diffs, and have {len(states)} different state hashes")
    if lost := _lost(cluster):
        watch.violated(f"{lost} acknowledged diff(s) are lost")
    for store in {state_hash(store): store for store in stores}.values():
        if any(log.holds(store, diff_id) for diff_id in cluster.forged):
            watch.violated("a forged diff was stored")
        for violation in _in_derived_state(store):
            watch.violated(violation)
        for failure in filter(None, (check(store) for check in cluster.checks if settled)):
            watch.violated(failure)
    for process in cluster.running() if settled else ():
        for failure in filter(None, (_in_the_inbox(process.host), _in_private(process.host))):
            watch.violated(failure)
    return settled and len(states) == 1, lost


def check_against_a_lone_node(cluster: Cluster) -> None:
    """Apart from `check`, since a user's own classifier need not answer alike twice."""
    core = cluster.running()[0].core
    missed = alone.unreported(
        cluster.running()[0].host.store, cluster.genesis, core.context.replica, cluster.world.models
    )
    if missed:
        example = " and ".join(map(repr, min(map(sorted, missed))))
        cluster.watch.violated(
            f"{len(missed)} contradiction(s) that a lone node finds went unreported, such as {example}"
        )


def _lost(cluster: Cluster) -> int:
    """Those on no disk at all. One that has only not spread is a failure to converge."""
    acknowledged = (cluster.watch.journeys.keys() | cluster.watch.answered) - cluster.excused
    return sum(
        not any(log.holds(host.store, diff_id) for host in (*cluster.hosts, *cluster.guests))
        for diff_id in acknowledged
    )


def _in_private(host: Host) -> str | None:
    store = host.store
    for privacy in epochs.every(store):
        cells = [each for each in orders.cells_within(store, privacy.root) if log.body_of(store, each)]
        readable = [each for each in cells if log.content_of(store, each) or catalog.holds(store, each)]
        if host.key.public not in privacy.holders and (readable or any(keyring.paths(store))):
            return f"{host.name} can read some of a private namespace, and is no holder"
        if host.key.public in privacy.holders and len(privacy.epochs) == 1:
            theirs = (each for each in cells if each not in readable and not cuts.is_void(store, each))
            undone = epochs.undone(store, privacy)
            if any(
                not (_is_under_a_void_epoch(store, each) or (each.seal and each.seal.epoch in undone))
                for each in theirs
            ):
                return f"{host.name} cannot read all of a private namespace that it holds"
    return None


def _is_under_a_void_epoch(store: MemoryStore, cell: CellHeader) -> bool:
    """A node that obeyed a thief may have closed the only copy to the thief's key."""
    epoch = log.any_header(store, sealing.wrapped_to(log.body_of(store, cell) or b"") or b"\0")
    return epoch is not None and cuts.is_void(store, epoch)


def _in_the_inbox(host: Host) -> str | None:
    """The workload's beacons are added before its first write. A cell that goes and returns meets them anew."""
    if epochs.exist(host.store) or cuts.has_forgets(host.store):
        return None
    if not any(each.interest == TOPIC for each in inboxes.all_beacons(host.store, WATCHER)):
        return None
    reader, told = Reader(host.store, host.wall_us(), detecting=False), Counter(inboxes.matched(host.store, WATCHER))
    # A cell that was hidden as it arrived meets no beacon, even if the order that hid it proves void.
    once_hidden = {each.payload.key for each in authority.every(host.store) if cuts.is_void(host.store, each)}
    for cell in (each for each in catalog.headers(host.store) if each.signer not in once_hidden):
        if told[cell.id] != 1 and reader.is_offered(cell) and f" {TOPIC} " in reader.content(cell).text:
            return f"a beacon on {host.name} told of a matching cell {told[cell.id]} times"
    return None


def _in_derived_state(store: MemoryStore) -> list[str]:
    violations: list[str] = []
    every = list(disputes.every(store))
    violations += filter(None, (_displaced(store, dispute) for dispute in every if dispute.outdates))
    edges = [(dispute.new, dispute.prior) for dispute in every if dispute.edge]
    if len({frozenset(edge) for edge in edges}) < len(edges):
        violations.append("a pair of cells has more than one edge")
    counted = {cell_id: now.contradictions for cell_id, now in standing.every(store) if now.contradictions}
    if counted != Counter(prior for _, prior in edges):
        violations.append("a cell's counter differs from the edges that point at it")
    paid: Counter[bytes] = Counter()
    for account in ledger.accounts(store):
        for _, entry in ledger.entries(store, account.author):
            paid[entry.cell] -= min(0, entry.change)
    if max(paid.values(), default=0) > rules.load(store).policy.contradiction_penalty:
        violations.append("a cell has paid more than one penalty")
    rebuilt = store.copy()
    rebuilt.write(derive.rebuild)
    if state_hash(rebuilt) != state_hash(store):
        violations.append("derived state differs from a rebuild")
    return violations


def _displaced(store: MemoryStore, dispute: Dispute) -> str | None:
    prior, new = (log.cell(store, cell_id) for cell_id in (dispute.prior, dispute.new))
    if prior.author == new.author or not all(standing.is_live(store, cell, 0) for cell in (prior, new)):
        return None
    held, against = (set(support.backers(store, cell.id)) for cell in (prior, new))
    protected = {
        "a constraint": prior.payload.type == "constraint",
        "a promoted cell": promotion.layer(store, rules.load(store).policy, prior, 0) > 0,
        "a better-backed cell": len(held - {new.author}) > len(against),
    }
    return next((f"{what} is outdated by another author" for what, is_one in protected.items() if is_one), None)
