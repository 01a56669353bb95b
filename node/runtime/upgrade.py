"""Brings a data directory of format 1 up to date, before its node starts. A crash at any point loses nothing."""

import logging
from functools import partial

from sayso.node.runtime.directory import Directory
from sayso.store import vectors
from sayso.store.database import Database
from sayso.store.errors import SaysoError

logger = logging.getLogger("sayso")


def run(directory: Directory, database: Database) -> None:
    """In many commits, so that each reuses the pages that the last one freed, and little free space is needed."""
    directory.raise_format()
    with database.read() as txn:
        if vectors.is_up_to_date(txn):
            return
    logger.info("converting the stored vectors to 16 bits")
    start: bytes | None = b""
    while start is not None:
        start = database.write(partial(vectors.convert_some, start=start))
    try:
        database.compact()
    except SaysoError as error:
        logger.warning("the database will shrink once you run `sayso compact`: %s", error)
