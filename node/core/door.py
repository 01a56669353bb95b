"""Who is let into gossip. TLS shows only that the other end holds a key, and the diffs say whether that is a member's.

Any other caller is told nothing but why it is turned away. It may first offer a **proof**, such as its join.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from sayso.gossip import mesh, wire
from sayso.gossip.effects import Step
from sayso.gossip.protocol import Gossip
from sayso.gossip.wire import MAX_FRAME_BYTES, MAX_PROOF, Frame, Proof
from sayso.node.core.context import Context
from sayso.node.core.driver import Event, Lane
from sayso.node.memory import joining
from sayso.store import authority, codec, cuts
from sayso.store.errors import Refused, Unavailable
from sayso.store.tables import Txn

MAX_WAITING = 128  # Strangers at once. The oldest gives way, so idle ones cannot lock others out.
PATIENCE_S = 10.0
WELCOME = "welcome"

_ASK_FOR_PROOF = (mesh.BARRED, joining.STRANGER, joining.REMOVED, joining.USED, joining.EXPIRED, joining.REVOKED)


@dataclass
class Caller:
    link: int
    key: bytes
    name: str  # As its certificate has it.
    host: str
    dialled: str | None
    vouched: bool  # The root key signed its certificate.
    has_knocked: bool = False
    decided: Event = field(default_factory=Event)


class Knock(NamedTuple):
    caller: Caller
    proof: Proof


class Door:
    def __init__(
        self, context: Context, gossip: Gossip, seeds: frozenset[bytes], carry_out: Callable[[Step], None]
    ) -> None:
        self.cut_off: frozenset[bytes] = frozenset()  # Not even a proof passes between this node and these.
        self.rivals: set[bytes] = set()  # Peers that hold a retirement which this node refuses.
        self._context, self._driver, self._store = context, context.driver, context.store
        self._gossip, self._mesh = gossip, gossip.mesh
        self._seeds = seeds
        self._carry_out = carry_out
        self._waiting: dict[int, Caller] = {}
        self._inside: dict[int, Caller] = {}

    def on_connected(self, caller: Caller) -> None:
        if caller.dialled:
            was_refused = self._mesh.membership.problem(caller.key) in _ASK_FOR_PROOF
            with self._store.read() as txn:
                proof = joining.proof_of(txn, self._mesh.own.key, was_refused=was_refused)
            if proof:
                self._send(caller, proof)
        if self._let_in(caller):
            return
        if caller.dialled:
            self._close(caller, joining.STRANGER)
            self._carry_out(self._gossip.on_dial_failed(caller.key, joining.STRANGER, self._driver.now()))
            return
        self._waiting[caller.link] = caller
        self._driver.start(partial(self._give_up_on, caller))
        if len(self._waiting) > MAX_WAITING:
            self._close(next(iter(self._waiting.values())), joining.STRANGER)

    def on_closed(self, link: int) -> None:
        self._inside.pop(link, None)
        if caller := self._waiting.pop(link, None):
            caller.decided.set()

    def screens(self, link: int, frame: bytes) -> Knock | bool:
        """False for a frame that is gossip's."""
        proof, caller = wire.proof_in(frame), self._waiting.get(link) or self._inside.get(link)
        if proof and caller and not (caller.has_knocked or caller.key in self.cut_off):
            caller.has_knocked = True
            is_needed = proof.joining or caller.dialled or link in self._waiting
            return Knock(caller, proof) if is_needed else True
        if caller and link in self._waiting:
            with self._store.read() as txn:
                self._close(caller, mesh.BARRED if authority.bar_on(txn, caller.key) else joining.STRANGER)
            return True
        return False

    async def answer(self, knock: Knock) -> None:
        caller, proof = knock
        diffs, refusal = [], None
        for data in proof.proof:
            with suppress(codec.BadDiff):
                diffs.append(codec.parse(data))
        is_an_old_token = (
            proof.joining and caller.vouched and all(cuts.role_of(each.header) != cuts.INVITATION for each in diffs)
        )
        try:
            if is_an_old_token and await self._has_run_before(caller.key):
                raise Refused(joining.USED)
            await self._context.commits.commit(partial(joining.take_proof, key=caller.key, diffs=diffs))
        except Refused as error:
            refusal = str(error)
        except Unavailable:
            refusal = "cannot write"
        if refusal == joining.RIVAL:
            self.note_rival(caller.key)
        if caller.link not in self._waiting and caller.link not in self._mesh.links:
            return
        if refusal == joining.REMOVED:
            with self._store.read() as txn:
                self._send(caller, joining.farewell_to(txn, caller.key))
        if proof.joining or (caller.link in self._waiting and (refusal or not self._let_in(caller))):
            self._close(caller, refusal or WELCOME)

    def note_rival(self, key: bytes) -> None:
        """Only a member's word counts, or any stranger could raise the alarm."""
        with self._store.read() as txn:
            if any(authority.admitted(txn, key)):
                self.rivals.add(key)

    def turn_out_strangers(self) -> None:
        """Call when members change: the root key's word may no longer do."""
        self._inside = {link: each for link, each in self._inside.items() if link in self._mesh.links}
        with self._store.read() as txn:
            unwelcome = [each for each in self._inside.values() if self._name_of(txn, each) is None]
        for caller in unwelcome:
            self._close(caller, joining.STRANGER)

    def _let_in(self, caller: Caller) -> bool:
        with self._store.read() as txn:
            name = self._name_of(txn, caller)
        if name and caller.key in self.rivals:
            self._close(caller, joining.RIVAL)
        elif name:
            self.on_closed(caller.link)
            if len(self._inside) > 2 * len(self._mesh.links) + 8:  # Not every driver reports a link that it closed.
                self._inside = {link: each for link, each in self._inside.items() if link in self._mesh.links}
            self._inside[caller.link] = caller
            now = self._driver.now()
            self._carry_out(self._gossip.on_connected(caller.link, caller.key, name, caller.host, caller.dialled, now))
        return bool(name)

    def _name_of(self, txn: Txn, caller: Caller) -> str | None:
        """A node that lacks diffs must be able to get them: from a seed, or from release 1, which has no proof."""
        if name := authority.name_of(txn, caller.key):
            return name
        is_retired = bool(cuts.in_force(txn, cuts.ADMIN + self._context.replica.root_key))
        is_trusted = caller.key in self._seeds or (caller.vouched and not is_retired)
        return caller.name if is_trusted and not authority.bar_on(txn, caller.key) else None

    async def _has_run_before(self, key: bytes) -> bool:
        """A token of release 1 holds its node's own key, so this stops a second use of one, and not a theft."""

        def look() -> bool:
            with self._store.read() as txn:
                return joining.has_signed(txn, key)

        return self._mesh.membership.knows(key) or await self._driver.run(Lane.READ, look)

    async def _give_up_on(self, caller: Caller) -> None:
        await self._driver.wait(caller.decided, PATIENCE_S)
        if caller.link in self._waiting:
            self._close(caller, joining.STRANGER)

    def _send(self, caller: Caller, diffs: list[bytes]) -> None:
        frame = wire.encode(Proof(diffs))
        if len(diffs) <= MAX_PROOF and len(frame) <= MAX_FRAME_BYTES:
            self._carry_out(Step(send=[(caller.link, frame)]))

    def _close(self, caller: Caller, reason: str) -> None:
        self.on_closed(caller.link)
        if caller.link in self._mesh.links:
            self._carry_out(self._gossip.turn_away(caller.link, reason, self._driver.now()))
        else:
            self._context.metrics.links_refused.inc(reason != WELCOME)
            self._carry_out(Step(send=[(caller.link, wire.encode(Frame(bye=reason)))], close=[caller.link]))
