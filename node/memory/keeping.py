"""The form in which this node keeps a body: readable if it holds the namespace, and otherwise closed to its key.

Anyone can wrap, so a node that ceases to be a holder loses no body, and can still relay it.
"""

from collections.abc import Iterator
from typing import NamedTuple

from sayso.store import authority, codec, epochs, intake, keyring, kinds, limits, log, orders, sealing
from sayso.store.diff import AnyHeader, CellHeader, Content, Seal
from sayso.store.epochs import Privacy
from sayso.store.errors import Forbidden, Refused, TooLarge
from sayso.store.keys import SigningKey
from sayso.store.tables import Txn

HOLDER, HISTORY = b"sayso holder ", b"sayso history "  # Contexts of encryption, each before the epoch's public key.
KEYS_A_DIFF = 100


class Sealer(NamedTuple):
    seal: Seal
    secret: bytes
    namespace: str


def sealer_for(txn: Txn, key: bytes, payload: kinds.Known) -> Sealer | None:
    """None if the body may be plain. Raises if it may not, and this node cannot seal it."""
    if isinstance(payload, kinds.Cell):
        privacy, namespace = epochs.over(txn, payload.namespace), payload.namespace
    else:
        every = set(filter(None, (epochs.of(txn, cell) for cell in log.reasoned_about(txn, payload))))
        if len(every) > 1:
            raise Refused("the cells are in two private namespaces, so no reason can be kept with both: give none")
        privacy = next(iter(every), None)
        namespace = privacy.root if privacy else ""
    if privacy is None:
        return None
    root, secret = privacy.root, keyring.secret_of(txn, privacy.epochs[0])
    require_holder(txn, key, privacy, "write to")
    if (problem := problem_with(txn, privacy)) or not secret:
        cause = problem or "this node's copy of its key is faulty"
        raise Refused(f"{root!r} takes no writes, since {cause}: run `sayso private` to set its holders", "holders")
    place = sealing.blind(secret, root, namespace)
    if len(place.encode()) > limits.MAX_PLACE_BYTES:
        raise TooLarge(f"the namespace has too many levels beneath the private {root!r}: any 14 will fit")
    return Sealer(Seal(root, privacy.epochs[0], place), secret, namespace)


def require_holder(txn: Txn, key: bytes, privacy: Privacy | None, act: str) -> None:
    if privacy and key not in privacy.holders:
        names = ", ".join(sorted({name for each in privacy.holders for _, name in authority.members(txn, each)}))
        raise Forbidden(f"{privacy.root!r} is private to {names or 'other nodes'}, so this node cannot {act} it")


def problem_with(txn: Txn, privacy: Privacy) -> str | None:
    if epochs.has_lapsed(txn, privacy):
        return "the admin key that made it private has been retired"
    if len(privacy.epochs) > 1:
        return "two admins have changed its holders at once"
    return "a holder is no longer a member" if any(authority.bar_on(txn, key) for key in privacy.holders) else None


def secrets_by_root(txn: Txn) -> dict[str, list[bytes]]:
    """Those in the keyring."""
    found: dict[str, list[bytes]] = {}
    for epoch in orders.of(txn, kinds.Private):
        if secret := keyring.secret_of(txn, epoch.id):
            found.setdefault(epoch.payload.namespace, []).append(secret)
    return found


def secrets_open_to(txn: Txn, key: SigningKey) -> dict[bytes, bytes]:
    """By epoch. Each is checked against its epoch's public key, so it does not matter who handed it on."""
    found: dict[bytes, bytes] = {}

    def learn(epoch_id: bytes, secret: bytes | None) -> None:
        epoch = log.header(txn, epoch_id, kinds.Private) if epoch_id not in found else None
        if epoch and secret and len(secret) == 32 and sealing.public_of(secret) == epoch.payload.public:
            found[epoch_id] = secret
            waiting.append(epoch)

    waiting: list[epochs.Epoch] = []
    for epoch in orders.of(txn, kinds.Private):
        if encrypted := dict(epoch.payload.holders).get(key.public):
            learn(epoch.id, sealing.decrypt(key.for_decrypting, encrypted, HOLDER + epoch.payload.public))
    while waiting:
        epoch = waiting.pop()
        for keys in orders.of(txn, kinds.Keys, epoch.id):
            secrets = sealing.decrypt(found[epoch.id], keys.payload.secrets, HISTORY + epoch.payload.public) or b""
            for number, earlier in enumerate(keys.payload.epochs):
                learn(earlier, secrets[32 * number : 32 * (number + 1)])
    return found


def keyring_changes(txn: Txn, key: SigningKey) -> Iterator[tuple[str, bytes, bytes]]:
    """A root, an epoch, and the secret to keep for it, which is empty on a node that is no longer a holder."""
    kept = keyring.every(txn)
    for epoch_id, secret in secrets_open_to(txn, key).items():
        epoch = log.header(txn, epoch_id, kinds.Private)
        assert epoch
        wanted = secret if may_read(epochs.over(txn, epoch.payload.namespace), key.public) else b""
        if kept.get(epoch_id) != wanted:
            yield epoch.payload.namespace, epoch_id, wanted


def keys_to_hand_on(txn: Txn, key: SigningKey, encrypt: sealing.Encrypt) -> Iterator[kinds.Keys]:
    """Only to an epoch that came after them, or a holder that was dropped would get what was written since."""
    known = secrets_open_to(txn, key) if keyring.every(txn) else {}
    for privacy in epochs.every(txn) if known else ():
        epoch = log.header(txn, privacy.epochs[0], kinds.Private)
        assert epoch
        own = (keys.payload for keys in orders.of(txn, kinds.Keys, epoch.id) if keys.signer == key.public)
        due = sorted((epochs.ended_by(txn, [epoch]) & known.keys()).difference(*(each.epochs for each in own)))
        for at in range(0, len(due) if problem_with(txn, privacy) is None else 0, KEYS_A_DIFF):
            some = tuple(due[at : at + KEYS_A_DIFF])
            secrets = b"".join(known[each] for each in some)
            yield kinds.Keys(epoch.id, some, encrypt(privacy.public, secrets, HISTORY + privacy.public))


def may_read(privacy: Privacy | None, key: bytes) -> bool:
    return privacy is None or key in privacy.holders


def conform(txn: Txn, key: bytes, encrypt: sealing.Encrypt, header: AnyHeader, body: bytes) -> bytes | None:
    """Put a stored body in the right form, and return that. None if it proves false, and must be fetched again."""
    is_wrapped = codec.is_wrapped(header, body)
    privacy = epochs.of(txn, header)
    if privacy is None or key in privacy.holders:
        return _unwrap(txn, header, body) if is_wrapped else body
    closed_by = sealing.wrapped_to(body) if is_wrapped else header.seal and header.seal.epoch
    if not closed_by or (closed_by != privacy.epochs[0] and keyring.could_open(txn, closed_by)):
        if is_wrapped and intake.needs_mending(txn, header.id):
            return body  # Another layer would hide that it is closed to a void epoch, and must be fetched again.
        body = sealing.wrap(encrypt, privacy.epochs[0], privacy.public, header.id, body)
        log.erase_body(txn, header)
        log.replace_body(txn, header, body)
    return body


def read(txn: Txn, cell: CellHeader, body: bytes) -> tuple[CellHeader, Content] | None:
    """With its true namespace. None if this node cannot read it."""
    if codec.is_wrapped(cell, body):
        return None
    if cell.seal is None:
        return cell, codec.unpack_body(body)
    opened = keyring.opened(txn, cell, body)
    return opened and (keyring.moved_to(cell, opened[0]), opened[1])


def _unwrap(txn: Txn, header: AnyHeader, body: bytes) -> bytes | None:
    """Each node that could open it when it ceased to be a holder has added a layer."""
    inner: bytes | None = body
    while inner and codec.is_wrapped(header, inner):
        if (secret := keyring.secret_of(txn, sealing.wrapped_to(inner) or b"")) is None:
            return body
        inner = sealing.unwrap(secret, header.id, inner)
    if inner and codec.is_the_body(header, inner):
        log.replace_body(txn, header, inner)
        return inner
    log.erase_body(txn, header)
    return None
