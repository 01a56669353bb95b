"""Members in the wrong hands. Each leaves a check with the cluster, for the end of the run."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import cast

from sayso.node.core.operations import Operations
from sayso.node.memory import administration, erasures, joining, privacy
from sayso.node.memory.replica import Change
from sayso.node.sim.cluster import Cluster
from sayso.node.sim.host import EPOCH_US, Host
from sayso.node.sim.workload import PRIVATE
from sayso.store import authority, codec, cuts, kinds, log
from sayso.store.diff import Content, Diff
from sayso.store.errors import SaysoError
from sayso.store.keys import SigningKey
from sayso.store.tables import Txn
from sayso.trust import rules, standing
from sayso.trust.standing import Status

RETRY_S = 0.5


class Theft:
    """The founder shuts a stolen machine out. Only then does the thief begin, through the nodes that have not heard."""

    def __init__(self, cluster: Cluster, host: Host, *, has_the_admin_key: bool) -> None:
        self._cluster, self._host, self._rng = cluster, host, cluster.dice(f"thief {host.name}")
        self._root = cluster.world.root_key
        self._stolen = cluster.founder.admin if has_the_admin_key else None
        self._honest: list[bytes] | None = None  # Its cells that the founder held.
        self._signed: list[bytes] = []
        self._ordering: object = None  # The founder's process, while it gives the orders.
        cluster.checks.append(self._check)

    def shut_it_out(self) -> None:
        founder = self._cluster.founder
        if self._honest is None and authority.bar_on(founder.store, self._host.key.public):
            theirs = (each for each in log.headers(founder.store) if each.signer == self._host.key.public)
            self._honest = [
                each.id for each in theirs if each.kind == kinds.Cell.kind and not cuts.is_void(founder.store, each)
            ]
            self._host.admin = self._stolen
            self._host.sign(self.sign)  # Even if the workload is over by now.
        elif self._honest is None:
            if founder.process and founder.process is not self._ordering:
                self._ordering = founder.process
                founder.perform(self._as_the_founder)
            self._cluster.loop.after(RETRY_S, self.shut_it_out)

    def sign(self, change: Change) -> None:
        """With a time from before the theft."""
        if self._honest is None:
            return
        time_us, rng = EPOCH_US + self._rng.randrange(10**6), self._rng
        if self._stolen:
            with suppress(SaysoError):
                rng.choice(self._abuses())(change)
        elif self._honest and rng.random() < 0.3:
            change.write(
                [change.replica.signer.sign("owner", time_us, kinds.Tombstone(rng.choice(self._honest), True))]
            )
        else:
            body = codec.pack_body(Content(f"Backdated {rng.getrandbits(64):x}"), rng.randbytes(codec.SALT_BYTES))
            change.write([change.replica.signer.sign("owner", time_us, kinds.Cell(), body)])
        self._signed += (header.id for header in change.written)

    def _abuses(self) -> list[Callable[[Change], object]]:
        rng, name = self._rng, self._host.name
        victim = rng.choice([each.name for each in self._cluster.hosts if each.name != name])
        root = rng.choice(["default", PRIVATE])
        return [
            lambda change: change.sign_as_admin(kinds.Policy("judges", (f"*@{name}",)), EPOCH_US + rng.randrange(99)),
            lambda change: change.sign_as_admin(kinds.Member(SigningKey(rng.randbytes(32)).public, "sybil")),
            lambda change: administration.remove(change, victim, False, force=True),
            lambda change: administration.distrust(change, victim, False),
            lambda change: erasures.forget_namespace(change, root, False),
            lambda change: privacy.set_holders(change, root, [name, victim] if root == PRIVATE else [name], True, ()),
        ]

    async def _as_the_founder(self, node: Operations) -> None:
        founder = self._cluster.founder
        try:
            if self._stolen and founder.admin is self._stolen:
                await node.replace_admin_key()
            if self._stolen:
                await node.retire_admin_key(self._stolen.public.hex())
            await node.remove(self._host.name, force=True)
        finally:
            self._ordering = None

    def _check(self, txn: Txn) -> str | None:
        signed = filter(None, (log.any_header(txn, each) for each in self._signed))
        if any(map(rules.load(txn).counts, signed)):
            return f"something counts that {self._host.name} signed after it was shut out"
        if any(standing.load(txn, each).status is Status.DISTRUSTED for each in self._honest or ()):
            is_distrusted = any(key == self._host.key.public for key, _ in rules.load(txn).ignored())
            return None if is_distrusted else f"a cell that the founder held from {self._host.name} does not stand"
        return None


def use_an_invitation_twice(cluster: Cluster, through: Host) -> None:
    """One machine goes to the founder, and at the same moment another goes to a different member."""
    founder, name = cluster.founder, f"guest-of-{through.name}"
    rng, keys = cluster.dice(name), list[bytes]()

    async def invite(node: Operations) -> None:
        key, diffs = await node._session.commit(partial(joining.invite, name=name, again=False, fleet=0, lasts_s=1e10))
        for seed in (founder, through):
            join(key, list(map(codec.parse, diffs)), seed)

    def join(key: SigningKey, diffs: list[Diff], seed: Host) -> None:
        address = f"{name}-{len(keys)}:7470"
        host = Host(
            cluster.world, name, SigningKey(rng.randbytes(32)), cluster.genesis.copy(), cluster.dice(address), address
        )
        joined = joining.join(cast("authority.Member", diffs[-1].header), key, host.key, host.wall_us())
        host.store.write(lambda txn: Change(host.replica(), txn).receive([*diffs, joined]))
        host.seeds = (seed.contact,)
        keys.append(host.key.public)
        cluster.guests.append(host)
        host.start()
        host.perform(lambda node: node.add(f"A note by a guest, {rng.getrandbits(64):x}"))

    def check(txn: Txn) -> str | None:
        return (
            "an invitation admitted two machines"
            if sum(bool(authority.name_of(txn, key)) for key in keys) > 1
            else None
        )

    cluster.checks.append(check)
    founder.perform(invite)
