"""What a node signs unasked once it has heard an order: old keys for new holders, admissions, and confirmations."""

import math
from functools import partial
from itertools import chain

from sayso.node.core.context import Context
from sayso.node.core.driver import Event
from sayso.node.memory import erasures, joining, keeping
from sayso.node.memory.replica import NODE_AGENT, Change
from sayso.store import authority, cuts, epochs, kinds
from sayso.store.diff import AnyHeader

RETRY_S = 5.0

_ORDERS = (kinds.Member.kind, kinds.Private.kind, kinds.Keys.kind, kinds.Purge.kind)


class Duties:
    def __init__(self, context: Context) -> None:
        self._context, self._driver, self._key = context, context.driver, context.replica.key.public
        self._ordered, self._heard = Event(), Event()
        self._busy = 0
        self.owes_a_purge = False  # It needs an admin key.

    @property
    def idle(self) -> bool:
        return not (self._busy or self._ordered.is_set or self._heard.is_set)

    def start(self) -> None:
        self._ordered.set()
        self._heard.set()
        self._driver.start(self._sign_for_ever)
        self._driver.start(self._confirm_for_ever)

    def on_commit(self, changes: list[Change]) -> None:
        received = [header for change in changes for header in change.received]
        if any(map(_is_an_order, chain(received, *(change.written for change in changes)))):
            self._ordered.set()
            self._heard.set()
        elif earliest := min((each.position for each in received if each.kind == kinds.Cell.kind), default=None):
            with self._context.store.read() as txn:
                if cuts.has_purges(txn) and epochs.exist(txn) and erasures.has_purges_after(txn, earliest):
                    self._heard.set()

    async def _sign_for_ever(self) -> None:
        """The admin key may be on a drive that is plugged in later, and no diff tells of that."""
        awaits_the_key = False
        while True:
            await self._driver.wait(self._heard, RETRY_S if awaits_the_key else math.inf)
            if not (self._heard.is_set or self._driver.describe().admin_key):
                continue
            self._heard, self._busy = Event(), self._busy + 1
            with self._context.store.read() as txn:
                may_have_any = epochs.exist(txn) or any(joining.countersignatures_due(txn, self._key))
            owes_an_admission, self.owes_a_purge = await self._context.keep(_sign) if may_have_any else (False, False)
            awaits_the_key = (owes_an_admission or self.owes_a_purge) and not self._driver.describe().admin_key
            self._busy -= 1

    async def _confirm_for_ever(self) -> None:
        """Only once the file is rewritten, since until then its free pages hold the words."""
        while True:
            await self._driver.wait(self._ordered)
            self._ordered, self._busy = Event(), self._busy + 1
            with self._context.store.read() as txn:
                due = erasures.unconfirmed(txn, self._key)
            while due and not await self._driver.erase_remnants():
                await self._driver.wait(None, RETRY_S)
            if due:
                await self._context.keep(partial(_confirm, due))
            self._busy -= 1


def _is_an_order(header: AnyHeader) -> bool:
    """A fleet's joins are many, and call for nothing."""
    facts = header.payload
    is_a_worker = isinstance(facts, kinds.Member) and facts.accepted and authority.fleet_of(facts.name)
    return header.kind in _ORDERS and not is_a_worker


def _sign(change: Change) -> tuple[bool, bool]:
    """Returns whether any admission, and whether any purge, awaits an admin key."""
    txn, replica = change.txn, change.replica
    for keys in list(keeping.keys_to_hand_on(txn, replica.key, replica.encrypt)):
        change.sign(NODE_AGENT, keys)
    admissions, purges = (
        list(joining.countersignatures_due(txn, replica.key.public)),
        list(erasures.belated_purges(txn)),
    )
    if (admissions or purges) and change.is_admin():
        for admission in admissions:
            change.sign_as_admin(admission)
        for time_us, place in sorted({(it.time_us, each.place) for each, it in purges if _may_extend(change, it)}):
            change.sign_as_admin(kinds.Purge(place), time_us)
        return False, any(erasures.belated_purges(txn))
    return bool(admissions), bool(purges)


def _may_extend(change: Change, order: AnyHeader) -> bool:
    """Not another key's, which may be a thief's and yet prove void, unless its retirement has let it stand."""
    return order.signer == change.admin().key.public or bool(cuts.in_force(change.txn, cuts.signatory(order)))


def _confirm(order_ids: list[bytes], change: Change) -> None:
    change.sign_all([(NODE_AGENT, kinds.Erased(each), None) for each in order_ids])
