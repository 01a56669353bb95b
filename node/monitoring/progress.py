"""How far a node is behind its peers, by the counts in their heartbeats. It is shown, and nothing acts on it."""

import logging

import trio

from sayso.gossip.mesh import Mesh
from sayso.node.monitoring import pace
from sayso.store.database import Database
from sayso.store.tables import Table, Txn

logger = logging.getLogger("sayso")

FAR_BEHIND = 1000  # Fewer diffs than this may only be on their way.
LOOK_S = 1.0
LINE_S = 10.0
STUCK_LINE_S = 300.0


def behind(mesh: Mesh, txn: Txn) -> int:
    """The least that it lacks: it may also hold diffs that the peer does not."""
    fullest = max((link.summary.count for link in mesh.peers.values() if link.summary), default=0)
    return max(0, fullest - txn.count(Table.HEADERS))


async def report(mesh: Mesh, database: Database) -> None:
    def look() -> tuple[int, int]:
        with database.read() as txn:
            return txn.count(Table.HEADERS), behind(mesh, txn)

    while True:
        await trio.sleep(LOOK_S)
        held, lacking = look()
        if lacking < FAR_BEHIND:
            continue
        rate, said_at, said = pace.Pace(), -STUCK_LINE_S, -1
        began = trio.current_time()
        while lacking:
            elapsed_s = trio.current_time() - began
            time_left = rate.time_left(lacking, elapsed_s)
            if elapsed_s - said_at >= (LINE_S if held != said and lacking >= FAR_BEHIND else STUCK_LINE_S):
                logger.info("catching up: %s%s", pace.catching_up(held, lacking), time_left)
                said_at, said = elapsed_s, held
            await trio.sleep(LOOK_S)
            held, lacking = look()
        if any(link.summary for link in mesh.peers.values()):
            logger.info("caught up with the linked peers, at %s diffs", f"{held:,}")
