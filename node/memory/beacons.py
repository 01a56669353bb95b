"""Agents' standing interests. `matching.py` puts each new cell to them."""

from hashlib import sha256

import msgspec

from sayso.node.memory import ids, views
from sayso.node.memory.access import Access
from sayso.node.memory.replica import Change
from sayso.node.memory.views import datetime_of
from sayso.store import inbox, limits
from sayso.store.errors import TooLarge
from sayso.store.tables import Txn

MAX_BEACONS = 100  # For one agent. Every new cell is matched against each.
MAX_INTEREST_BYTES = 1024


def add(change: Change, agent: str, interest: str, namespace: str | None, min_similarity: float) -> views.Beacon:
    """The same words and namespace again change only the similarity."""
    limits.check_size("the interest", interest, MAX_INTEREST_BYTES)
    if namespace is not None:
        change.access.require(namespace)
    beacon_id = sha256(f"{agent}\0{namespace or ''}\0{interest}".encode()).digest()
    held = {each.id: each for each in every(change.txn, agent)}
    earlier = held.pop(beacon_id.hex(), None)
    if len(held) >= MAX_BEACONS:
        raise TooLarge(f"{agent} has {MAX_BEACONS} beacons, which is the limit: remove one")
    beacon = views.Beacon(
        id=beacon_id.hex(),
        agent=agent,
        interest=interest,
        namespace=namespace,
        min_similarity=min_similarity,
        created_at=earlier.created_at if earlier else datetime_of(change.now_us),
    )
    inbox.save_beacon(change.txn, agent, beacon_id, msgspec.json.encode(beacon))
    return beacon


def every(txn: Txn, agent: str | None = None) -> list[views.Beacon]:
    held = (msgspec.json.decode(row, type=views.Beacon) for row in inbox.beacons(txn, agent))
    return sorted(held, key=lambda each: each.created_at)


def visible(txn: Txn, agent: str, access: Access) -> list[views.Beacon]:
    """A beacon with no namespace covers every namespace, so a limited token cannot see it."""
    return [each for each in every(txn, agent) if access.covers(each.namespace or "")]


def remove(txn: Txn, agent: str, prefix: str, access: Access) -> views.Beacon:
    beacon = ids.one_of(visible(txn, agent, access), "beacon", prefix)
    inbox.remove_beacon(txn, agent, bytes.fromhex(beacon.id))
    return beacon
