"""Signs a Promoted diff for each of this node's own cells whose gate has opened."""

from contextlib import suppress

import trio

from sayso.node.background.checker import Checker
from sayso.node.background.committer import Committer
from sayso.node.memory import backing
from sayso.node.memory.replica import NODE_AGENT, Change, Replica
from sayso.store import log
from sayso.store.database import Database
from sayso.store.errors import Unavailable
from sayso.store.tables import Table, Txn
from sayso.trust import promotion, rules

RECHECK_S = 60.0  # A gate also opens, with no commit, when the cell on the other side of a dispute expires.


class Promoter:
    def __init__(self, replica: Replica, database: Database, committer: Committer, checker: Checker) -> None:
        self._replica = replica
        self._database = database
        self._committer = committer
        self._checker = checker

    async def run(self) -> None:
        while True:
            committed, started = self._committer.next_commit(), trio.current_time()
            with suppress(Unavailable):
                await self.promote_what_is_due()
            await trio.sleep(pause_s(trio.current_time() - started))
            with trio.move_on_after(RECHECK_S):
                await committed.wait()

    async def promote_what_is_due(self) -> None:
        with self._database.read() as txn:
            if txn.first(Table.ELIGIBLE, self._replica.signer.key.public) is None:
                return
        if ready := await trio.to_thread.run_sync(self._due):
            await self._checker.caught_up()  # A cell that is here, and not yet checked, may be about to dispute them.
            await self._committer.commit(lambda change: promote_all(change, ready))

    def _due(self) -> list[bytes]:
        with self._database.read() as txn:
            return due(txn, self._replica)


def pause_s(spent_s: float) -> float:
    """Cells that the gate keeps refusing are looked at after every commit, so hold that to a tenth of the time."""
    return min(max(0.05, 10 * spent_s), 5.0)


def due(txn: Txn, replica: Replica) -> list[bytes]:
    in_force, now_us = rules.load(txn), replica.wall_us()
    eligible = (log.cell(txn, key[32:]) for key, _ in txn.scan(Table.ELIGIBLE, replica.signer.key.public))
    # A distrusted node's Promoted diffs do not count, so signing one would leave the cell due for ever.
    if (replica.signer.key.public, NODE_AGENT) in in_force.distrusted:
        return []
    return [cell.id for cell in eligible if promotion.gate(txn, in_force.policy, cell, now_us) is None]


def promote_all(change: Change, cell_ids: list[bytes]) -> None:
    for cell_id in cell_ids:
        backing.promote(change, log.cell(change.txn, cell_id), NODE_AGENT)
