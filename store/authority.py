"""Who may sign what, worked out from the Member diffs alone. Each step depends only on those before it:

    retirements -> admin keys -> removals and invitations -> nodes

Every stored retirement counts, since `intake` refuses one that would be void, or would make another so. No rule over a
set that held both of two rivals could be safe: whoever has the root key can forge a history as good as the true one.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from enum import StrEnum
from hashlib import sha256

from sayso.store import cuts, kinds, log
from sayso.store.cuts import ADMIN, INVITATION, NODE
from sayso.store.diff import POSITION_BYTES, Header, id_at
from sayso.store.keys import cluster_id, verify
from sayso.store.tables import Table, Txn, add_number, get_number, replace_rows

Member = Header[kinds.Member]

FLEET_DIGITS = 12
_GRANTS = {"admit": NODE, "invite": INVITATION, "appoint": ADMIN}


class Bar(StrEnum):
    REMOVED = "removed"
    SURPLUS = "surplus"  # More nodes joined than its invitation admits.
    UNAUTHORISED = "unauthorised"  # Its admission is void.


def record(txn: Txn, member: Member) -> bool:
    """Index a stored diff. Returns whether `refresh` must follow, which for most admissions it need not."""
    facts, role = member.payload, _GRANTS.get(member.payload.action)
    is_news = txn.first(Table.MEMBERS, facts.key) is None
    txn.put(Table.MEMBERS, facts.key + member.position, granted_by(facts))
    if role == NODE:
        row = facts.key + facts.name.encode()
        txn.put(Table.ADMITTED, row, min(txn.get(Table.ADMITTED, row) or member.position, member.position))
    plain = role == NODE and is_news and not vouches(facts) and txn.get(Table.CUTS, cuts.signatory(member)) is None
    if cuts.role_of(member) != INVITATION:
        return not plain
    is_mended = txn.get(Table.JOINS, member.signer + member.position) is not None
    txn.put(Table.JOINS, member.signer + member.position)
    joined, invite = add_number(txn, Table.JOINS, member.signer, not is_mended), invitation(txn, member.signer)
    return not (plain and invite and joined <= (invite.payload.fleet or 1) and _fits(invite.payload, facts))


def refresh(txn: Txn) -> set[bytes]:
    """Returns the signatories whose cuts have changed."""
    members = every(txn)
    for member in members:
        _enter_the_list(txn, member)
    in_force, orders = _admin_keys(txn, members)
    sanctions = {each.payload.key: each for each in orders if each.payload.action in ("remove", "restore")}
    removals = {key: each for key, each in sanctions.items() if each.payload.action == "remove"}
    for order in orders:
        if order.payload.action == "revoke" and cuts.lists(txn, order.id):
            in_force[INVITATION + order.payload.key].append(order.id)
    joined, surplus = _joins(txn, members, orders, in_force)
    granted = {granted_by(each.payload) for each in (*orders, *joined) if not vouches(each.payload)}
    granted.update(ADMIN + each.signer for each in members if cuts.is_by_root(each))
    known = {granted_by(each.payload) for each in members if each.payload.action in _GRANTS}
    nodes = {who: who[1:33] for who in known if who.startswith(NODE)}
    for who, key in nodes.items():
        if key in removals and cuts.lists(txn, removals[key].id):
            in_force[who].append(removals[key].id)
    strangers = set(nodes.values()) - {key for who, key in nodes.items() if who in granted}
    barred = {key: Bar.SURPLUS if key in surplus else Bar.UNAUTHORISED for key in strangers}
    barred |= dict.fromkeys(removals, Bar.REMOVED)
    replace_rows(txn, Table.BARRED, {key: why.encode() for key, why in barred.items()})
    rows = {who: b"".join(ids) for who, ids in in_force.items()} | dict.fromkeys(known - granted, b"")
    return replace_rows(txn, Table.CUTS, rows)


def has_its_list(txn: Txn, member: Member) -> bool:
    return member.payload.held is None or parts_of(txn, member) is not None


def parts_of(txn: Txn, cut: Member) -> list[Header[kinds.Held]] | None:
    """Earliest first. None if any is missing."""
    parts, part_id = [], cut.payload.held
    while part_id:
        if (part := log.header(txn, part_id, kinds.Held)) is None:
            return None
        parts.append(part)
        part_id = part.payload.earlier
    return parts[::-1]


def is_a_rival(txn: Txn, new: Member) -> bool:
    """Of a retirement whose list is here: whether, with it, some retirement would be void."""
    if not is_a_retirement(new):
        return False
    members, standing = [*every(txn), new], {each for part in parts_of(txn, new) or () for each in part.payload.ids}
    _, orders = _admin_keys(txn, members, {new.id: standing})
    return any(is_a_retirement(each) for each in set(members).difference(orders))


def vouches(facts: kinds.Member) -> bool:
    """It shields a join from later uses of the token. To release 1, which knows no joins, it is an admission."""
    return facts.action == "admit" and facts.inviter is not None


def is_a_retirement(member: Member) -> bool:
    return member.payload.action == "retire" and member.payload.held is not None


def every(txn: Txn, key: bytes = b"") -> list[Member]:
    """The Member diffs, or those about one key. Earliest first."""
    return _held(txn, (row[32:] for row, _ in txn.scan(Table.MEMBERS, key)))


def counting(txn: Txn, *actions: str, key: bytes = b"") -> list[Member]:
    return [each for each in every(txn, key) if each.payload.action in actions and not cuts.is_void(txn, each)]


def grants_of(txn: Txn, who: bytes) -> list[bytes]:
    """The positions of the diffs, void or not, that make a key this signatory."""
    return [row[32:] for row, granted in txn.scan(Table.MEMBERS, who[1:33]) if granted == who]


def first_admission(txn: Txn, who: bytes) -> bytes:
    """The position of a node's."""
    return txn.get(Table.ADMITTED, who[1:]) or b""


def is_known(txn: Txn, who: bytes) -> bool:
    if who.startswith(NODE):
        return bool(first_admission(txn, who))
    return bool(grants_of(txn, who))


def problem_with_admin(txn: Txn, cluster: bytes, key: bytes) -> str | None:
    if cluster_id(key) != cluster and not is_known(txn, ADMIN + key):
        return "is of another cluster, or so new that this node has not heard of it"
    return "has been retired" if txn.get(Table.CUTS, ADMIN + key) is not None else None


def invitation(txn: Txn, key: bytes) -> Member | None:
    return next(iter(counting(txn, "invite", key=key)), None)


def joins(txn: Txn, invitation_key: bytes) -> list[Member]:
    return _held(txn, (row[32:] for row, _ in txn.scan(Table.JOINS, invitation_key) if row[32:]))


def used_invitations(txn: Txn) -> Iterator[bytes]:
    start = b""
    while key := next((row[:32] for row, _ in txn.scan(Table.JOINS, start=start or None)), None):
        yield key
        start = key + b"\xff"


def count_joins(txn: Txn, invitation_key: bytes) -> int:
    return get_number(txn, Table.JOINS, invitation_key)


def acceptance(invitation_key: bytes) -> bytes:
    """What a machine signs, so that nobody can join under another's key."""
    return b"sayso join " + invitation_key


def is_a_true_join(txn: Txn, join: Member) -> bool:
    """Whether it has the name that an invitation, void or not, gives its key, and that key's signature."""
    facts, invites = join.payload, (each.payload for each in every(txn, join.signer) if each.payload.action == "invite")
    return any(_fits(each, facts) for each in invites) and verify(
        facts.key, facts.accepted or b"", acceptance(join.signer)
    )


def name_under(invite: kinds.Member, node_key: bytes) -> str:
    """A fleet node cannot choose its name, and so cannot write as another."""
    return f"{invite.name}-{sha256(node_key).hexdigest()[:FLEET_DIGITS]}" if invite.fleet else invite.name


def fleet_of(name: str) -> str | None:
    """The prefix, if the name has the form of a fleet node's."""
    prefix, _, digits = name.rpartition("-")
    return prefix if len(digits) == FLEET_DIGITS and not digits.strip("0123456789abcdef") else None


def barred(txn: Txn) -> dict[bytes, Bar]:
    return {key: Bar(why.decode()) for key, why in txn.scan(Table.BARRED)}


def bar_on(txn: Txn, key: bytes) -> Bar | None:
    return Bar(why.decode()) if (why := txn.get(Table.BARRED, key)) else None


def admitted(txn: Txn, key: bytes = b"") -> Iterator[tuple[bytes, str]]:
    """Every node key and name that any stored diff admits."""
    return ((row[:32], row[32:].decode()) for row, _ in txn.scan(Table.ADMITTED, key))


def members(txn: Txn, key: bytes = b"") -> Iterator[tuple[bytes, str]]:
    """Those that may link and write now."""
    found = (each for each in admitted(txn, key) if txn.get(Table.CUTS, NODE + each[0] + each[1].encode()) is None)
    return (each for each in found if bar_on(txn, each[0]) is None)


def names(txn: Txn) -> dict[bytes, str]:
    """Of every key that a stored diff admits. A member's is the one that counts."""
    return dict(admitted(txn)) | (dict(members(txn)) if txn.count(Table.CUTS) else {})


def name_of(txn: Txn, key: bytes) -> str | None:
    """None unless the key is a member's."""
    return next((name for _, name in members(txn, key)), None)


def _admin_keys(
    txn: Txn, members: list[Member], unstored: dict[bytes, set[bytes]] | None = None
) -> tuple[defaultdict[bytes, list[bytes]], list[Member]]:
    """The retirements, by signatory; and the diffs of admin keys that count."""
    lists, retired = unstored or {}, defaultdict[bytes, list[bytes]](list)
    for each in filter(is_a_retirement, members):
        if each.id in lists or cuts.lists(txn, each.id):
            retired[ADMIN + each.payload.key].append(each.id)

    def is_uncut(member: Member) -> bool:
        ids = retired.get(ADMIN + member.signer, ())
        return all(member.id in lists[each] if each in lists else cuts.lists(txn, each, member.id) for each in ids)

    uncut = [each for each in members if cuts.role_of(each) == ADMIN and is_uncut(each)]
    appointments = [each for each in uncut if each.payload.action == "appoint"]
    keys = {each.signer for each in uncut if cuts.is_by_root(each)}
    while more := {each.payload.key for each in appointments if each.signer in keys} - keys:
        keys |= more
    return retired, [each for each in uncut if each.signer in keys]


def _joins(
    txn: Txn, members: list[Member], orders: list[Member], revoked: dict[bytes, list[bytes]]
) -> tuple[list[Member], set[bytes]]:
    """The joins that count, and the keys that are too many. Nothing shows which of two for one name is honest."""
    invites = {each.payload.key: each.payload for each in reversed(orders) if each.payload.action == "invite"}
    used = defaultdict[bytes, dict[bytes, Member]](dict)
    for each in members:
        invite = invites.get(each.signer) if cuts.role_of(each) == INVITATION else None
        stands = all(cuts.lists(txn, cut_id, each.id) for cut_id in revoked.get(INVITATION + each.signer, ()))
        if invite and stands and _fits(invite, each.payload):
            used[each.signer].setdefault(each.payload.key, each)
    vouched_for = {each.payload.key for each in orders if vouches(each.payload)}
    joined, surplus = list[Member](), set[bytes]()
    for key, by_node in used.items():
        room = invites[key].fleet or int(len(by_node) == 1)
        shielded = vouched_for & by_node.keys()  # Two, if the inviter was restored from a backup in between.
        beyond = set(list(by_node)[room:]) - (shielded if len(shielded) == 1 else set())
        joined += (each for node, each in by_node.items() if node not in beyond)
        surplus |= beyond
    return joined, surplus


def _fits(invite: kinds.Member, join: kinds.Member) -> bool:
    return join.name == name_under(invite, join.key)


def granted_by(facts: kinds.Member) -> bytes:
    """The signatory that it makes, if any."""
    role = _GRANTS.get(facts.action, b"")
    return role and role + facts.key + (facts.name.encode() if role == NODE else b"")


def _enter_the_list(txn: Txn, cut: Member) -> None:
    """A node of release 1 stores a cut without waiting for its list, which may then come after its upgrade."""
    if cut.payload.held and not cuts.lists(txn, cut.id) and (parts := parts_of(txn, cut)):
        for diff_id in (b"", *(each for part in parts for each in part.payload.ids)):
            txn.put(Table.LISTED, cut.id + diff_id)


def _held(txn: Txn, positions: Iterable[bytes]) -> list[Member]:
    found = (log.header(txn, id_at(each[-POSITION_BYTES:]), kinds.Member) for each in sorted(positions))
    return [each for each in found if each]
