"""Lines in the log while a node catches up with its peers."""

import logging

import trio

from sayso.node.core import pace
from sayso.node.core.peers import Peers
from sayso.store import log
from sayso.store.database import Database

logger = logging.getLogger("sayso")

LOOK_S = 1.0
LINE_S = 10.0
STUCK_LINE_S = 300.0


async def report(peers: Peers, database: Database) -> None:
    def look() -> tuple[int, int]:
        with database.read() as txn:
            return log.count(txn), peers.behind(txn)

    while True:
        await trio.sleep(LOOK_S)
        held, lacking = look()
        if lacking < pace.FAR_BEHIND:
            continue
        rate, said_at, said = pace.Pace(), -STUCK_LINE_S, -1
        began = trio.current_time()
        while lacking:
            elapsed_s = trio.current_time() - began
            time_left = rate.time_left(lacking, elapsed_s)
            if elapsed_s - said_at >= (LINE_S if held != said and lacking >= pace.FAR_BEHIND else STUCK_LINE_S):
                logger.info("catching up: %s%s", pace.catching_up(held, lacking), time_left)
                said_at, said = elapsed_s, held
            await trio.sleep(LOOK_S)
            held, lacking = look()
        if any(link.summary for link in peers.gossip.mesh.peers.values()):
            logger.info("caught up with the linked peers, at %s diffs", f"{held:,}")
