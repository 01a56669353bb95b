"""Making a namespace private, and changing its holders."""

from collections.abc import Collection, Sequence

from sayso.node.memory import erasures, ids, keeping, views
from sayso.node.memory.replica import Change
from sayso.store import authority, cuts, epochs, keys, kinds, limits, log, orders, sealing
from sayso.store.diff import within
from sayso.store.epochs import Privacy
from sayso.store.errors import Invalid, NotFound, Refused
from sayso.store.tables import Txn

MAX_HOLDERS = 50  # Their copies of the secret share one header.


def set_holders(change: Change, namespace: str, nodes: Sequence[str], force: bool, present: Collection[bytes]) -> None:
    """`present` has the nodes that are known to be running."""
    txn = change.txn
    limits.check_namespace(namespace)
    change.admin()
    if not 1 <= len(nodes) <= MAX_HOLDERS:
        raise Invalid(f"a private namespace has from 1 to {MAX_HOLDERS} holders")
    holders = dict(ids.node(txn, each, lambda key: authority.bar_on(txn, key) is None) for each in nodes)
    for key, name in holders.items():
        if (key, name) not in authority.members(txn, key) or not keys.is_usable(key):
            raise Refused(f"{name} is not a member of the cluster", "not_a_member")
        if change.rules.is_in_a_fleet(name):
            raise Refused(f"{name} is in a fleet, whose nodes come and go, so it cannot be a holder", "in_a_fleet")
    now = next((each for each in epochs.every(txn) if each.root == namespace), None)
    for other in epochs.every(txn) if now is None else ():
        if within(namespace, other.root) or within(other.root, namespace):
            raise Refused(f"{other.root!r} is private already, and one cannot lie within another", "nested")
    if now and not force:
        _require_a_reader(txn, now, holders.keys())
    running = [key for key in holders if key in present]
    if not (
        force
        or (now and holders.keys() >= set(now.holders))
        or (running and not (now and _closed_to(txn, now, running)))
    ):
        raise Refused(
            f"no holder that could read all of {namespace!r} is connected, and one that is lost for good would take "
            "it along: start one, or add --force",
            "last_holder",
        )
    if not now or set(now.holders) != holders.keys() or keeping.problem_with(txn, now) or epochs.undone(txn, now):
        _begin_an_epoch(change, namespace, holders, _unended(txn, namespace))


def release(change: Change, namespace: str) -> None:
    """An epoch with no holders, for the nodes on which it has lapsed."""
    txn = change.txn
    if not orders.of(txn, kinds.Private, namespace):
        raise NotFound(f"{namespace[:80]!r} has never been private")
    if (now := epochs.over(txn, namespace)) and now.root == namespace and not epochs.has_lapsed(txn, now):
        raise Refused("only a namespace that a retired admin key made private can be made public again", "private")
    _begin_an_epoch(change, namespace, (), _unended(txn, namespace))


def drop_holder(change: Change, key: bytes, force: bool) -> None:
    """From every namespace. A last holder stays listed, so that its backup can still read."""
    txn = change.txn
    for privacy in [each for each in epochs.every(txn) if key in each.holders]:
        others = [
            each for each in privacy.holders if each != key and authority.name_of(txn, each) and keys.is_usable(each)
        ]
        if not force:
            _require_a_reader(txn, privacy, others)
        if others and len(privacy.epochs) == 1 and not epochs.has_lapsed(txn, privacy):
            _begin_an_epoch(change, privacy.root, others, privacy.epochs)


def require_readable(txn: Txn, key: bytes, namespace: str) -> None:
    keeping.require_holder(txn, key, epochs.over(txn, namespace), "read")


def only_narrows(txn: Txn, epoch_id: bytes, since_us: int) -> bool:
    """Whether an epoch adds no holder to those that its namespace had at that time, or else to its first."""
    epoch = log.header(txn, epoch_id, kinds.Private)
    assert epoch
    ended = epochs.ended_by(txn, [epoch])
    earlier = [each for each in orders.of(txn, kinds.Private, epoch.payload.namespace) if each.id in ended]
    then = [each for each in earlier if each.time_us < since_us][-1:] or earlier[:1]
    return all(dict(epoch.payload.holders).keys() <= dict(each.payload.holders).keys() for each in then)


def every(txn: Txn, own_key: bytes, present: Collection[bytes]) -> list[views.PrivateNamespace]:
    return [
        views.PrivateNamespace(
            namespace=each.root,
            nodes=_names(txn, each.holders),
            held_here=own_key in each.holders,
            awaiting_history=_names(txn, [key for key in each.holders if _closed_to(txn, each, [key])]),
            outstanding=erasures.progress(txn, each.epochs, present)["outstanding"],
            problem=keeping.problem_with(txn, each),
        )
        for each in epochs.every(txn)
    ]


def _unended(txn: Txn, namespace: str) -> tuple[bytes, ...]:
    """Void epochs too, so that what was sealed under one is handed on to the holders that an admin names."""
    earlier, now = orders.of(txn, kinds.Private, namespace), epochs.over(txn, namespace)
    ended = epochs.ended_by(txn, earlier)
    last = sorted((each for each in earlier if each.id not in ended), key=lambda each: cuts.is_void(txn, each))
    return tuple(dict.fromkeys([*(now.epochs if now else ()), *(each.id for each in last)]))[:32]


def _begin_an_epoch(change: Change, namespace: str, holders: Collection[bytes], after: tuple[bytes, ...]) -> None:
    """Only holders keep the secret."""
    replica = change.replica
    public = sealing.public_of(secret := replica.random_bytes(32))
    copies = ((key, replica.encrypt(keys.for_encrypting(key), secret, keeping.HOLDER + public)) for key in holders)
    change.sign_as_admin(kinds.Private(namespace, public, tuple(sorted(copies)), after))


def _require_a_reader(txn: Txn, privacy: Privacy, holders: Collection[bytes]) -> None:
    void = epochs.void(txn, privacy.root)
    cells = (cell for cell in orders.cells_within(txn, privacy.root) if not cuts.is_void(txn, cell)) if void else ()
    in_use = void & {cell.seal.epoch for cell in cells if cell.seal and not cuts.is_forgotten(txn, cell)}
    if _closed_to(txn, privacy, holders, in_use):
        readers = _names(txn, [key for key in privacy.holders if not _closed_to(txn, privacy, [key], in_use)])
        raise Refused(
            f"that would leave no holder that can read all of {privacy.root!r}: first add one, and let it meet "
            f"{' or '.join(readers) or 'an earlier holder'}, restored from a backup if need be; or add --force",
            "last_holder",
        )


def _closed_to(txn: Txn, privacy: Privacy, holders: Collection[bytes], void: Collection[bytes] = ()) -> set[bytes]:
    """Of the epochs that count, and these void ones, those whose secrets have been given to none of the nodes."""
    stored = orders.of(txn, kinds.Private, privacy.root)
    counting = (each.id for each in stored if each.payload.holders and not cuts.is_void(txn, each))
    closed = {*privacy.epochs, *counting, *void}
    ever = {key for each in stored if each.id in closed for key, _ in each.payload.holders}
    waiting = [each.id for each in stored if any(key in holders for key, _ in each.payload.holders)]
    opened = set(waiting)
    while waiting:
        said = orders.of(txn, kinds.Keys, waiting.pop())
        handed = (keys for keys in said if keys.signer in ever and not cuts.is_void(txn, keys))
        more = {each for keys in handed for each in keys.payload.epochs} - opened
        opened |= more
        waiting += more
    return closed - opened


def _names(txn: Txn, holders: Collection[bytes]) -> list[str]:
    found = (
        authority.name_of(txn, key) or next((name for _, name in authority.admitted(txn, key)), None) for key in holders
    )
    return sorted(set(filter(None, found)))
