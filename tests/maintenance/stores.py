"""A store to operate on, and ways to look at it and to spoil it."""

import threading
from contextlib import closing, contextmanager, suppress
from itertools import count

from sayso import Draft, Unavailable
from sayso.store import snapshot
from sayso.store.database import Database
from sayso.store.tables import Table
from tests.support.cluster import running_cluster

FORGOTTEN = "zebracanary"
KEPT = "The orders database must use Postgres"


async def tell_a_story(root):
    async with running_cluster(root) as cluster:
        ana, ben = await cluster.start_all("ana", "ben")
        first = await ana.add(KEPT, agent="ana", key="orders", tags=["db"])
        secret = await ana.add(f"The password is {FORGOTTEN}", namespace="secrets", key=FORGOTTEN, tags=[FORGOTTEN])
        await ana.add_many([Draft(f"Service {n} listens on port {8000 + n}", namespace="ports") for n in range(20)])
        await cluster.settle()
        await ben.add("The orders database must not use Postgres", agent="ben")
        theirs = await ben.add("Deploys go out on Tuesdays", agent="ben")
        await cluster.settle()
        for agent in ("cy", "di"):
            await ana.confirm(theirs.id, agent=agent)
        await ana.link(theirs.id, "needs", first.id)
        await ana.retract((await ana.add("Backups never run")).id, reason="They do")
        await ana.forget(secret.id)
        await ana.set_policy({"trust.tie_limit": 3})
        await ana.create_token("worker")
        await ana.add_beacon("ports", agent="worker")
        await cluster.settle()


def rows(directory, tables=Table):
    with snapshot.of(directory / "data.mdb") as txn:
        return {table: list(txn.scan(table)) for table in tables}


def contents(directory):
    """LMDB's table of readers aside."""
    return {path.name: path.read_bytes() for path in directory.iterdir() if path.name != "data.mdb-lock"}


def spoil(directory, work):
    with closing(Database(directory / "data.mdb")) as database:
        database.write(work)


def flipped(data, at):
    changed = bytearray(data)
    changed[at] ^= 1
    return bytes(changed)


@contextmanager
def writing_to(process, writers=3):
    """Yields the ids that the node has acknowledged so far."""
    acknowledged, numbers, done = [], count(), threading.Event()

    def write():
        with suppress(Unavailable):
            while not done.is_set():
                acknowledged.append(process.call("add", text=f"note {next(numbers)} of {id(done)}")["id"])

    threads = [threading.Thread(target=write) for _ in range(writers)]
    for thread in threads:
        thread.start()
    try:
        yield acknowledged
    finally:
        done.set()
        for thread in threads:
            thread.join()
