"""What a node does unasked, beside the backlog: it promotes cells, matches beacons, sweeps, and probes a full disk."""

import math

from sayso.detect.detector import Detector
from sayso.detect.settings import ScanSettings
from sayso.node.core.checker import Checker
from sayso.node.core.context import Context
from sayso.node.core.waiters import Turns
from sayso.node.memory import backing, inboxes, sweeping
from sayso.node.memory.replica import NODE_AGENT, Change
from sayso.node.memory.session import Session
from sayso.store import log
from sayso.store.errors import Unavailable
from sayso.store.tables import Txn
from sayso.trust import promotion

RECHECK_S = 60.0  # A gate also opens, with no commit, when the cell on the other side of a dispute expires.
PAUSE_S = 0.05  # Between two rounds of a chore, so that a stream of writes does not pay for one at each commit.
RETRY_S = 2.0
PROBE_S = 1.0
LONGEST_NAP_S = 600.0  # The steady clock stands still while a laptop sleeps, so the wall clock is asked this often.


class Chores:
    def __init__(self, context: Context, checker: Checker, session: Session, scan: ScanSettings) -> None:
        self.sweeping = Turns(context.driver)
        self._context = context
        self._driver, self._waiters = context.driver, context.waiters
        self._checker = checker
        self._session = session
        self._scan = scan
        self._look_s = 0.0  # What the last search for promotions took.

    def start(self) -> None:
        for chore in (self._promote_for_ever, self._match_for_ever, self._sweep_for_ever, self._probe_for_ever):
            self._driver.start(chore)

    async def promote_what_is_due(self, timeout_s: float) -> bool:
        """Returns whether that was done in time."""
        replica = self._context.replica

        def promote_all(change: Change) -> None:
            for cell_id in due:
                backing.promote(change, log.cell(change.txn, cell_id), NODE_AGENT)

        with self._context.store.read() as txn:
            if not self._has_eligible_cells(txn):
                return True
        started = self._driver.now()
        due = await self._session.view(lambda reader: backing.due_for_promotion(reader.txn, replica))
        self._look_s = self._driver.now() - started
        if due:
            # A cell that is here, and not yet checked, may be about to dispute them.
            if not await self._checker.caught_up(timeout_s):
                return False
            await self._session.commit(promote_all)
        return True

    async def sweep(self, session: Session, detector: Detector) -> list[bytes]:
        """One at a time. Returns the ids of the pairs that it nominated."""
        await self.sweeping.take()
        try:
            return await sweeping.sweep(session, detector, self._scan.max_pairs)
        finally:
            self.sweeping.give_back()

    def _has_eligible_cells(self, txn: Txn) -> bool:
        return promotion.has_eligible(txn, self._context.replica.signer.key.public)

    async def _promote_for_ever(self) -> None:
        while True:
            await self._waiters.until(self._has_eligible_cells)
            committed = self._waiters.next_commit
            try:
                await self.promote_what_is_due(math.inf)
            except Unavailable:
                await self._driver.wait(None, RETRY_S)
                continue
            # Cells that the gate keeps refusing are looked at after every commit, so hold that to a tenth of the time.
            await self._driver.wait(None, min(max(PAUSE_S, 10 * self._look_s), 5.0))
            await self._driver.wait(committed, RECHECK_S)

    async def _match_for_ever(self) -> None:
        matcher = inboxes.Matcher(self._session, self._context.replica.signer.node)
        while True:
            await self._waiters.until(inboxes.has_unmatched_cells)
            try:
                if await matcher.match_a_batch() < inboxes.MATCH_BATCH:
                    await self._driver.wait(None, PAUSE_S)
            except Unavailable:
                await self._driver.wait(None, RETRY_S)

    async def _sweep_for_ever(self) -> None:
        """The last sweep's time is stored, so restarts do not put the next one off."""
        detector, every_s = self._context.models.detector, self._scan.every_hours * 3600
        while detector and every_s:
            # Nodes that start together do not all nominate one pair at once.
            await self._driver.wait(None, min(every_s, LONGEST_NAP_S) * self._context.rng.uniform(0.5, 1))
            try:
                is_due = await self._session.view(sweeping.since_the_last_s) >= every_s
                if is_due and (found := await self.sweep(self._session, detector)):
                    self._driver.log("info", f"the sweep nominated {len(found)} pair(s): see `sayso review`")
            except Unavailable:
                cause = "since a model or the disk failed: `sayso scan` shows why"
                self._driver.log("warning", f"the sweep was cut short, {cause}")

    async def _probe_for_ever(self) -> None:
        commits = self._context.commits
        while True:
            await self._waiters.until(lambda _: commits.problem)
            await self._driver.wait(None, PROBE_S)
            await commits.probe_the_disk()
            self._waiters.wake()
