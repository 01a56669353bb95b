"""Runs the sweep every few hours. The last run's time is stored, so restarts do not put the next one off."""

import logging
import random

import trio

from sayso.node.backend import Backend, Session
from sayso.node.inquiry import sweeping
from sayso.node.memory.reading import Reader, moment
from sayso.store.diff import time_at
from sayso.store.errors import Unavailable
from sayso.store.tables import Table

logger = logging.getLogger("sayso")

LONGEST_NAP_S = 600.0  # The steady clock stands still while a laptop sleeps, so the wall clock is asked this often.


async def run(backend: Backend, every_hours: float) -> None:
    session, detector, every_s = Session(backend), backend.models.detector, every_hours * 3600
    if detector is None or not every_s:
        return

    def since_the_last_s(reader: Reader) -> float:
        """Before the first sweep, since the oldest cell."""
        last, oldest = sweeping.progress(reader.txn).last, reader.txn.first(Table.CELLS)
        since = last.at if last else moment(time_at(oldest) if oldest else reader.now_us)
        return abs((moment(reader.now_us) - since).total_seconds())

    while True:
        # Nodes that start together do not all nominate one pair at once.
        await trio.sleep(min(every_s, LONGEST_NAP_S) * random.uniform(0.5, 1))
        try:
            if await session.view(since_the_last_s) >= every_s and (found := await sweeping.sweep(session, detector)):
                logger.info("the sweep nominated %d pair(s): see `sayso review`", len(found))
        except Unavailable:
            logger.warning("the sweep was cut short, since a model or the disk failed: `sayso scan` shows why")
