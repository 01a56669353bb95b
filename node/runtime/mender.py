"""Finds damaged diffs, and asks peers for them again.

Any read may find one. A patrol checks the rest, so that damage is found while a peer still has a sound copy.
"""

import logging
import random
import time

import trio

from sayso.node.core.peers import Peers
from sayso.node.runtime import damage
from sayso.store import intake, log
from sayso.store.database import Database
from sayso.store.diff import id_at
from sayso.store.intake import unforgotten

logger = logging.getLogger("sayso")

LOOK_S = 0.5  # How often peers are asked for the diffs that are known to be damaged.
MAX_ASKED = 256  # Of one peer at a time.
PATROL_S, PATROL_EVERY_S = 0.1, 60.0  # A longer patrol finds damage sooner, and costs an idle node more.


class Mender:
    def __init__(self, database: Database, admin_key: bytes, peers: Peers) -> None:
        self._database = database
        self._admin_key = admin_key
        self._peers = peers
        self._logged: set[bytes] = set()

    def problem(self) -> str | None:
        with self._database.read() as txn:
            found = unforgotten(txn, self._database.damaged.copy())
        return f"{damage.described(found)}: {damage.MENDING}" if found else None

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._patrol)
            while True:
                await trio.sleep(LOOK_S)
                if self._database.damaged:
                    positions = await trio.to_thread.run_sync(self._still_damaged)
                    self._peers.carry_out(self._peers.gossip.ask_again(positions, trio.current_time()))

    def _still_damaged(self) -> list[bytes]:
        damaged, positions = self._database.damaged, []
        suspects = list(damaged.copy())
        with self._database.read() as txn:
            for diff_id in random.sample(suspects, min(len(suspects), MAX_ASKED)):
                position = log.position_of(txn, diff_id)
                if position and not intake.sound(txn, self._admin_key, diff_id, signature=True):
                    positions.append(position)
                    if diff_id not in self._logged:
                        logger.warning("the stored diff %s is damaged, so peers are asked for it", diff_id.hex()[:8])
                        self._logged.add(diff_id)
                    continue
                damaged.discard(diff_id)
                if diff_id in self._logged:
                    logger.info("the diff %s is no longer damaged", diff_id.hex()[:8])
                    self._logged.remove(diff_id)
        return positions

    async def _patrol(self) -> None:
        """Hashes are many times quicker to check than signatures, which wait for the second round."""
        start, signatures = b"", False
        while True:
            start = await trio.to_thread.run_sync(self._look_from, start, signatures)
            signatures |= not start
            await trio.sleep(PATROL_EVERY_S)

    def _look_from(self, start: bytes, signatures: bool) -> bytes:
        """Newest first. Returns where to go on, which is empty after the oldest."""
        deadline = time.thread_time() + PATROL_S
        with self._database.read() as txn:
            for position in log.positions(txn, start or None, reverse=True):
                intake.sound(txn, self._admin_key, id_at(position), signature=signatures)
                if time.thread_time() > deadline:
                    return position
        return b""
