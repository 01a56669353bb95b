"""`forget --ns`, and which nodes have confirmed that their files are rid of what an order took away."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import datetime
from itertools import groupby

from sayso.node.memory import keeping, views
from sayso.node.memory.replica import Change
from sayso.node.memory.views import datetime_of
from sayso.store import authority, cuts, epochs, keyring, kinds, limits, log, orders, sealing
from sayso.store.diff import Header, position_of, with_parents, within
from sayso.store.errors import Refused
from sayso.store.tables import Txn
from sayso.trust import rules


def forget_namespace(change: Change, namespace: str, dry_run: bool) -> tuple[datetime, int]:
    """Returns the time of its purges, and how many cells they take from this node."""
    txn, places, time_us = change.txn, _places_of(change.txn, namespace), change.tick()
    change.admin()
    cells = [cell for cell in orders.cells_within(txn, *places) if not cuts.is_forgotten(txn, cell)]
    for place in () if dry_run else places:
        change.sign_as_admin(kinds.Purge(place), time_us)
    for cell in () if dry_run else cells:
        if cell.time_us >= time_us:  # Its writer's clock was ahead.
            change.sign_as_admin(kinds.Tombstone(cell.id, True))
    return datetime_of(time_us), len(cells)


def belated_purges(txn: Txn) -> Iterator[tuple[kinds.Purge, Header[kinds.Purge]]]:
    """For cells that name a purged namespace in a form that its purges did not. Each with the purge that it extends."""
    if not cuts.has_purges(txn):
        return
    paths, secrets = keyring.paths(txn), keeping.secrets_by_root(txn)
    for root in sorted(secrets):
        for place, first in orders.places_within(txn, root).items():
            for named, namespace in zip(with_parents(place), with_parents(paths.get(place, place)), strict=True):
                for purge in (
                    each for form in (namespace, *_blinded(secrets, namespace)) for each in _purges(txn, form)
                ):
                    if first < position_of(purge.time_us) and _last_purge_us(txn, [named]) < purge.time_us:
                        yield kinds.Purge(named), purge


def is_purged(txn: Txn, namespace: str, time_us: int) -> bool:
    """Whether a cell written there at that time would be, as far as this node can read."""
    if not cuts.has_purges(txn):
        return False
    forms = [namespace, *_blinded(keeping.secrets_by_root(txn), namespace)]
    return _last_purge_us(txn, [place for form in forms for place in with_parents(form)]) > time_us


def has_purges_after(txn: Txn, position: bytes) -> bool:
    return any(each > position for each in orders.positions(txn, kinds.Purge))


def every(txn: Txn, namespace: str | None, present: Collection[bytes]) -> list[views.Erasure]:
    """Latest first. While this node has a cell that awaits a belated purge, no node has finished."""
    forms = () if namespace is None else (namespace, *_places_of(txn, namespace))
    purges = [each for each in _purges(txn, b"") if not forms or any(_overlap(each.payload.place, it) for it in forms)]
    unfinished, found = {purge.time_us for _, purge in belated_purges(txn)}, []
    for time_us, run in groupby(reversed(purges), key=lambda each: each.time_us):
        first, *others = run
        privacy = epochs.over(txn, place := first.payload.place)
        name = f"{privacy.root}/…" if privacy and privacy.root != place else place
        nodes = progress(txn, [each.id for each in (first, *others)], present)
        if time_us in unfinished:
            nodes |= {"confirmed": [], "outstanding": sorted(nodes["confirmed"] + nodes["outstanding"])}
        found.append(
            views.Erasure(namespace=forms[0] if place in forms else name, at=datetime_of(time_us), cells=None, **nodes)
        )
    return found


def progress(txn: Txn, order_ids: Iterable[bytes], present: Collection[bytes]) -> dict[str, list[str]]:
    """Of the nodes that had joined by then. A fleet node that is not `present` is taken to have left."""
    nodes, in_force = {"confirmed": set[str](), "outstanding": set[str](), "gone": set[str]()}, rules.load(txn)
    confirmations = [(log.place(txn, each), _confirmers(txn, each)) for each in order_ids]
    names = authority.names(txn)
    uses = Counter(names.values())
    for key, name in names.items():
        owed = [key in signers for position, signers in confirmations if _is_asked(txn, key, position)]
        has_left = authority.bar_on(txn, key) or (in_force.is_in_a_fleet(name) and key not in present)
        if owed:
            name += f":{key.hex()[:8]}" if has_left and uses[name] > 1 else ""
            nodes["confirmed" if all(owed) else "gone" if has_left else "outstanding"].add(name)
    return {state: sorted(names) for state, names in nodes.items()}


def unconfirmed(txn: Txn, key: bytes) -> list[bytes]:
    """The ids of the orders that this node has yet to confirm, less any that a cell here has so far escaped."""
    ids = [*(each.id for each in _purges(txn, b"")), *(each for it in epochs.every(txn) for each in it.epochs)]
    if not (ids and authority.name_of(txn, key)):
        return []
    due = [each for each in ids if _is_asked(txn, key, log.place(txn, each)) and key not in _confirmers(txn, each)]
    escaped = {purge.id for _, purge in belated_purges(txn)} if due else set()
    return [each for each in due if each not in escaped]


def _is_asked(txn: Txn, key: bytes, position: bytes) -> bool:
    """A fleet node that joined afterwards is not, or each would confirm every order that there has ever been."""
    name = next((name for _, name in authority.admitted(txn, key)), "")
    return not rules.load(txn).is_in_a_fleet(name) or authority.every(txn, key)[0].position < position


def _confirmers(txn: Txn, order_id: bytes) -> set[bytes]:
    return {each.signer for each in orders.of(txn, kinds.Erased, order_id) if not cuts.is_void(txn, each)}


def _purges(txn: Txn, place: str | bytes) -> list[Header[kinds.Purge]]:
    return [each for each in orders.of(txn, kinds.Purge, place) if not cuts.is_void(txn, each)]


def _overlap(one: str, other: str) -> bool:
    return within(one, other) or within(other, one)


def _last_purge_us(txn: Txn, places: Iterable[str]) -> int:
    return max((each.time_us for place in places for each in _purges(txn, place)), default=0)


def _blinded(secrets: Mapping[str, list[bytes]], namespace: str) -> list[str]:
    """Its name in each epoch of any root above it, whether or not that root is still private."""
    roots = (root for root in with_parents(namespace) if root != namespace)
    return [sealing.blind(secret, root, namespace) for root in roots for secret in secrets.get(root, ())]


def _places_of(txn: Txn, namespace: str) -> list[str]:
    """Beneath a private root, its own name is among them only if some header shows that already."""
    limits.check_namespace(namespace)
    privacy, secrets = epochs.over(txn, namespace), keeping.secrets_by_root(txn)
    is_hidden = privacy and privacy.root != namespace
    if privacy and is_hidden and privacy.root not in secrets:
        remedy = "run that on one, which needs an admin key to erase"
        raise Refused(f"only a holder of {privacy.root!r} knows what lies beneath it: {remedy}", "private")
    for place in (blinded := _blinded(secrets, namespace)):
        limits.check_namespace(place, limits.MAX_PLACE_BYTES)
    return blinded + [namespace] * bool(not is_hidden or orders.places_within(txn, namespace))
