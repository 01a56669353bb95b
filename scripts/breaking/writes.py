"""Continuous writes of every kind, with a receipt for each that is acknowledged."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from random import Random

from breaking.cluster import Cluster
from breaking.nodes import Node, Receipt
from sayso.store.errors import NotFound, Refused, Unavailable


@contextmanager
def writing(cluster: Cluster, rng: Random, per_second: float) -> Iterator[None]:
    stop = threading.Event()

    def keep_writing(node: Node, own: Random) -> None:
        for number in count():
            if stop.wait(own.expovariate(per_second / len(cluster.nodes))):
                return
            remote = node.remote
            try:
                write(cluster, node, own, f"note {number} of {node.name}")
            except Unavailable as error:
                if remote and node.remote is remote:
                    cluster.surprises.append(f"{node.name} was up, and failed a write: {error}")
            except (NotFound, Refused):
                pass  # The cell to confirm has not reached this node, or is retracted.
            except Exception as error:
                cluster.surprises.append(f"{node.name} failed a write: {error!r}")

    threads = [threading.Thread(target=keep_writing, args=(node, Random(rng.random()))) for node in cluster.nodes]
    for thread in threads:
        thread.start()
    try:
        yield
    except BaseException:
        cluster.close()  # A writer may be waiting on a node that hangs.
        raise
    finally:
        stop.set()
        for thread in threads:
            thread.join()


def write(cluster: Cluster, node: Node, rng: Random, text: str) -> None:
    recent, draw = rng.choice(cluster.nodes).receipts[-50:], rng.random()
    if recent and draw < 0.15:
        cell, agent = rng.choice(recent), rng.choice(("ana", "ben"))
        node.call("confirm", cell_id=cell.id, agent=agent)
        node.receipts.append(Receipt(cell.id, cell.text, backer=f"{agent}@{node.name}"))
    elif recent and draw < 0.2:
        cell = rng.choice(recent)
        node.call("retract", cell_id=cell.id)
        node.receipts.append(Receipt(cell.id, cell.text, retracted=True))
    elif draw > 0.95:
        texts = [f"{text}, part {part}" for part in range(25)]
        written = node.call("add_many", drafts=[{"text": each} for each in texts])
        node.receipts += [Receipt(cell["id"], each) for cell, each in zip(written, texts, strict=True)]
    else:
        node.add(text)
