"""Asks peers again for diffs that are damaged, and for bodies that a void order has taken. Any read may find one."""

from typing import Literal

from sayso.node.core.context import Context
from sayso.node.core.driver import Lane
from sayso.node.core.peers import Peers
from sayso.store import intake, log

AGAIN_S = 0.5
EAGER_ROUNDS, SELDOM = 20, 10  # After so many in vain, only every tenth asks: no peer may have a copy.
MAX_ASKED = 256  # Of one peer at a time.
MAX_LOGGED = 20


class Mending:
    def __init__(self, context: Context, peers: Peers) -> None:
        self.under_way = False
        self._context, self._driver, self._peers = context, context.driver, peers
        with context.store.read() as txn:
            self._damaged = txn.damaged
        self._logged: set[bytes] = set()

    def stir(self) -> None:
        if self._damaged and not self.under_way:
            self.under_way = True
            self._driver.start(self._ask_until_mended)

    async def _ask_until_mended(self) -> None:
        try:
            left = in_vain = 0
            while self._damaged:
                left, in_vain = len(self._damaged), in_vain + 1 if left == len(self._damaged) else 0
                if in_vain < EAGER_ROUNDS or in_vain % SELDOM == 0:
                    positions = await self._driver.run(Lane.PREPARE, self._still_damaged)
                    self._peers.carry_out(self._peers.gossip.ask_again(positions, self._driver.now()))
                await self._driver.wait(None, AGAIN_S if positions else 0)
        finally:
            self.under_way = False

    def _still_damaged(self) -> list[bytes]:
        positions, suspects = [], sorted(self._damaged.copy())
        with self._context.store.read() as txn:
            for diff_id in self._context.rng.sample(suspects, min(len(suspects), MAX_ASKED)):
                position = log.position_of(txn, diff_id)
                if position and intake.needs_mending(txn, diff_id, signature=True):
                    positions.append(position)
                    if diff_id not in self._logged and len(self._logged) < MAX_LOGGED:
                        self._log("warning", diff_id, "is damaged, so peers are asked for it")
                        self._logged.add(diff_id)
                    continue
                self._damaged.discard(diff_id)
                if diff_id in self._logged:
                    self._log("info", diff_id, "is no longer damaged")
                    self._logged.remove(diff_id)
        return positions

    def _log(self, level: Literal["info", "warning"], diff_id: bytes, news: str) -> None:
        self._driver.log(level, f"the stored diff {diff_id.hex()[:8]} {news}")
