"""How a node is doing: its status, and whether it has settled with its peers."""

from collections.abc import Iterator

from sayso.node.core import pace
from sayso.node.core.checker import Checker
from sayso.node.core.chores import Chores
from sayso.node.core.context import Context
from sayso.node.core.duties import Duties
from sayso.node.core.peers import Peers
from sayso.node.core.waiters import Turns
from sayso.node.core.warning_codes import Code
from sayso.node.memory import inboxes, joining, privacy, views
from sayso.node.memory.access import FULL_ACCESS, Access
from sayso.store import authority, catalog, cuts, epochs, log
from sayso.store.authority import Bar
from sayso.store.diff import MAX_DRIFT_US
from sayso.store.errors import Refused
from sayso.store.tables import Txn
from sayso.trust import rules
from sayso.trust.state import state_hash

POLL_S = 0.005
COMPARE_AGAIN_S = 0.05
CATCH_UP_S = 6.0  # Longer waits out a slower peer, and leaves a thief more time.
SETTLING_AT_ONCE = 8  # Each `wait` polls the peers. Further ones queue, since all wait for the same thing.
_NOT_ADMITTED = {joining.USED, joining.EXPIRED, joining.REVOKED}


class Health:
    def __init__(self, context: Context, peers: Peers, checker: Checker, chores: Chores, duties: Duties) -> None:
        self._context = context
        self._driver, self._key = context.driver, context.replica.signer.key.public
        self._peers, self._gossip, self._mesh = peers, peers.gossip, peers.gossip.mesh
        self._checker = checker
        self._chores, self._duties = chores, duties
        self._settling = Turns(context.driver, SETTLING_AT_ONCE)

    def status(self, access: Access = FULL_ACCESS) -> views.Status:
        models, signer, machine = self._context.models, self._context.replica.signer, self._driver.describe()
        with self._context.store.read() as txn:
            barred, names, in_force = authority.barred(txn), authority.names(txn), rules.load(txn)
            keys: dict[str, list[bytes]] = {}
            present = self.present()
            for key, name in sorted({*names.items(), *((link.key, link.name) for link in self._mesh.peers.values())}):
                if key not in barred and key != self._key and (key in present or not in_force.is_in_a_fleet(name)):
                    keys.setdefault(name, []).append(key)
            taken = {name for key, name in names.items() if key not in barred}  # Perhaps by a new machine.
            gone = {key for key in barred if names.get(key) in taken}
            distrusted = ((agent, names[key]) for key, agent in in_force.ignored() if key in names and key not in gone)
            peers, backlog = [self._peer(name, keys[name], names) for name in sorted(keys)], self._checker.backlog(txn)
            admin = machine.admin_key
            private = [each for each in privacy.every(txn, self._key, present) if access.reaches(each.namespace)]
            warnings = [*machine.warnings, *self._warnings(txn, names, access)]
            if admin and cuts.in_force(txn, cuts.ADMIN + admin):
                warnings.append((Code.CAVEAT, "this node's admin.key has been retired: replace it or delete it"))
            warnings += [
                (Code.HOLDERS, f"{each.namespace!r} takes no writes, since {each.problem}: run `sayso private`")
                for each in private
                if each.problem
            ]
            return views.Status(
                node=signer.node,
                key=self._key.hex(),
                cluster=signer.cluster.hex(),
                admin=admin is not None and not authority.problem_with_admin(txn, signer.cluster, admin),
                listen=machine.listen,
                api=machine.api,
                cells=catalog.count(txn),
                diffs=log.count(txn),
                behind=self._peers.behind(txn),
                backlog=backlog,
                cluster_backlog=max([backlog, *(peer.backlog or 0 for peer in peers)]),
                checked=self._peers.checked,
                state_hash=state_hash(txn),
                embedder=models.embedder.name if models.embedder else None,
                detector=models.detector.name if models.detector else None,
                peers=peers,
                removed=sorted({names[key] for key in names.keys() - gone if barred.get(key) is Bar.REMOVED}),
                private=private,
                distrusted=sorted({f"{agent}@{node}" if agent else node for agent, node in distrusted}),
                warnings=[words for _, words in warnings],
                warning_codes=[code.value for code, _ in warnings],
            )

    def present(self) -> set[bytes]:
        return {self._key, *self._mesh.within_two_hops()}

    async def catch_up(self) -> None:
        """Before a cut, so that it lists what the linked peers hold too."""
        driver, since = self._driver, self._driver.now()
        self._peers.carry_out(self._gossip.compare(since))
        while not self._have_answered(since) and driver.now() < since + CATCH_UP_S / 3:
            await driver.wait(None, POLL_S)
        self._peers.carry_out(self._gossip.pull(driver.now()))
        while self._gossip.is_syncing and driver.now() < since + CATCH_UP_S:
            await driver.wait(None, POLL_S)

    async def settle(self, timeout_s: float) -> None:
        """Wait until the backlog is empty, and each linked peer has said since then that it holds what we hold."""
        driver, since = self._driver, self._driver.now()
        deadline = since + timeout_s

        def left_s() -> float:
            return deadline - driver.now()

        if await self._settling.take(timeout_s):
            try:
                while (
                    left_s() > 0
                    and await self._checker.caught_up(left_s())
                    and await self._chores.promote_what_is_due(left_s())
                    and await self._context.waiters.until(lambda txn: not inboxes.has_unmatched_cells(txn), left_s())
                ):
                    since = driver.now()
                    self._peers.carry_out(self._gossip.compare(since))
                    while not self._have_answered(since) and left_s() > 0:
                        await driver.wait(None, POLL_S)
                    is_idle = self._duties.idle and not self._peers.backlog()
                    if self._have_answered(since) and not self._gossip.differing(since) and is_idle:
                        return
                    await driver.wait(None, COMPARE_AGAIN_S)
            finally:
                self._settling.give_back()
        raise Refused(f"after {timeout_s:g} s, still waiting for {self._awaited(since)}", "timed_out")

    def _have_answered(self, since: float) -> bool:
        heard = (link.fingerprint_since(since) is not None for link in self._mesh.peers.values())
        return all(heard) and not self._mesh.membership.first_dials_pending()

    def _awaited(self, since: float) -> str:
        with self._context.store.read() as txn:
            lacking = self._peers.behind(txn)
        if lacking >= pace.FAR_BEHIND:
            return f"{lacking:,} more diffs from peers"
        if cells := self._peers.backlog():
            return f"{cells} cell(s) in the backlog"
        if not self._duties.idle:
            return "this node to erase what it was ordered to"
        names = ", ".join(sorted(link.name for link in self._gossip.differing(since)))
        return f"{names} to hold the same diffs" if names else "peers to answer"

    def _peer(self, name: str, keys: list[bytes], names: dict[bytes, str]) -> views.Peer:
        """A name has several keys once it has been invited again."""
        mesh = self._mesh
        key = max(keys, key=lambda key: (key in mesh.peers, mesh.membership.contact(key).addresses))
        link = mesh.peers.get(key)
        summary = link.summary if link else None
        return views.Peer(
            name=name,
            connected=link is not None,
            in_sync=summary.fingerprint == self._gossip.held.fingerprint() if summary else None,
            backlog=summary.backlog if summary else None,
            checked=summary.checked if summary else None,
            shares_checks=link is not None and self._checker.sharing.team.could_help(link),
            diffs=summary.count if summary else None,
            round_trip_s=round(link.round_trip_s, 4) if link else None,
            clock_skew_s=round(link.skew_s, 3) if link and summary else None,
            links=sorted({names[each] for each in link.neighbours if each in names}) if link else [],
            addresses=list(mesh.membership.contact(key).addresses),
            problem=None if link else "cut off" if key in self._peers.door.cut_off else mesh.membership.problem(key),
        )

    def _warnings(self, txn: Txn, names: dict[bytes, str], access: Access) -> Iterator[tuple[Code, str]]:
        mesh = self._mesh
        yield from ((Code.MODEL_FAILING, each) for each in self._checker.problems(txn))
        for name in self._checker.sharing.team.doubted_names(self._driver.now()):
            remedy = "so its checks are being repeated here: compare the two nodes' classifiers"
            yield Code.DOUBTED_CHECKER, f"{name} and this node have judged a pair differently, {remedy}"
        for link in mesh.peers.values():
            if abs(link.skew_s) * 1e6 > MAX_DRIFT_US:
                yield Code.CLOCK_SKEW, f"the clock of {link.name} is {pace.skew(link.skew_s)} this node's"
        for name in sorted(mesh.cloned):
            remedy = "stop one, and invite it under a name of its own"
            yield Code.CLONED_KEY, f"two nodes are running with the key of {name}: {remedy}"
        if not mesh.peers and (problems := mesh.membership.problems()):
            causes = [f"{names[key]}: {why}" if key in names else why for key, why in problems.items()]
            yield Code.NO_PEERS, f"this node cannot reach any peer, and keeps trying: {'; '.join(causes[:3])}"
        if self._context.commits.problem:
            yield Code.CANNOT_WRITE, self._context.commits.problem
        for it in epochs.every(txn):
            if epochs.undone(txn, it) and not epochs.has_lapsed(txn, it) and access.reaches(it.root):
                remedy = "check them, and set them again with `sayso private`"
                yield Code.HOLDERS, f"a retired admin key's change to the holders of {it.root!r} is undone: {remedy}"
        if self._duties.owes_a_purge:
            remedy = "give a holder the admin key that erased it, or run `sayso forget --ns` again on one"
            yield Code.NOT_ERASED, f"private cells have come late to a namespace that was erased: {remedy}"
        refusals = set(mesh.membership.problems().values())
        if authority.bar_on(txn, self._key) is Bar.REMOVED or (joining.REMOVED in refusals and not mesh.peers):
            yield Code.REMOVED, "this node has been removed from the cluster"
        elif authority.bar_on(txn, self._key) or (refusals & _NOT_ADMITTED and not mesh.peers):
            remedy = "stop it, and start it with a new invitation for the same name, which keeps its cells"
            yield Code.NOT_ADMITTED, f"the cluster has not admitted this node: {remedy}"
        for key in sorted(key for key, why in authority.barred(txn).items() if why is Bar.SURPLUS)[:5]:
            who = f"{names[key]}:{key.hex()[:8]}"
            remedy = f"`sayso remove {who}` if it is not yours, and add --undo if it is"
            yield Code.INVITATION_REUSED, f"{who} is shut out, since its invitation was used too often: {remedy}"
        told = (key for key, why in mesh.membership.problems().items() if why == joining.RIVAL)
        rivals = {
            names.get(key, "a seed") for key in (*self._peers.door.rivals, *told) if not authority.bar_on(txn, key)
        }
        if rivals:
            cause = f"{', '.join(sorted(rivals))} and this node have heard rival retirements of admin keys"
            yield Code.RIVAL_ADMIN, f"{cause}, so the cluster has split: those on the wrong side must join again"
