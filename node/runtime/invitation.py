"""The token that lets a node join. It holds the node's private key, so the founder need not be up when it is used."""

import base64
import binascii
from hashlib import sha256
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from sayso.gossip.wire import Contacts
from sayso.node.memory.replica import Change
from sayso.node.runtime import tls
from sayso.store import codec, intake, kinds, limits, log
from sayso.store.errors import Invalid, Refused
from sayso.store.keys import SigningKey, cluster_id

_PREFIX = "sayso1"
_CHECK_BYTES = 4


class Invitation(Struct, frozen=True, array_like=True):
    seed: Annotated[bytes, Meta(min_length=32, max_length=32)]
    certificate: bytes
    authority: bytes
    admission: bytes  # The Member diff.
    seeds: Contacts

    @property
    def name(self) -> str:
        return tls.subject_of(self.certificate)[1]


def issue(admin: SigningKey, key: SigningKey, name: str, admission: bytes, seeds: Contacts) -> Invitation:
    certificate, authority = tls.certificates(admin, name, key.public)
    return Invitation(key.seed, certificate, authority, admission, seeds)


def found(name: str, time_us: int) -> tuple[Invitation, SigningKey]:
    """A new cluster: its admin key, and the founder's invitation to itself."""
    admin, key = SigningKey.generate(), SigningKey.generate()
    signer = codec.Signer(cluster_id(admin.public), admin, codec.ADMIN)
    admission = signer.sign(codec.ADMIN, time_us, kinds.Member(key.public, name))
    return issue(admin, key, name, codec.encode(admission), ()), admin


def encode(invitation: Invitation) -> str:
    data = msgspec.msgpack.encode(invitation)
    return _PREFIX + base64.urlsafe_b64encode(data + sha256(data).digest()[:_CHECK_BYTES]).decode().rstrip("=")


def decode(token: str) -> Invitation:
    token = "".join(token.split())  # Mail and chat programs wrap long lines.
    if not token.startswith(_PREFIX):
        raise Invalid(f"that is not an invitation: the token that `sayso invite` prints starts with {_PREFIX}")
    damaged = Invalid("the invitation is cut short or changed: copy the whole of it again")
    try:
        raw = base64.urlsafe_b64decode(token.removeprefix(_PREFIX) + "==")
        data = raw[:-_CHECK_BYTES]
        if sha256(data).digest()[:_CHECK_BYTES] != raw[-_CHECK_BYTES:]:
            raise damaged
        invitation = msgspec.msgpack.decode(data, type=Invitation)
        admission = codec.parse(invitation.admission)
        codec.verify(admission)
        tls.check_chain(invitation.certificate, invitation.authority)
        key, name = tls.subject_of(invitation.certificate)
        admin_key, _ = tls.subject_of(invitation.authority)
    except (ValueError, IndexError, RecursionError, binascii.Error, codec.BadDiff):
        raise damaged from None
    admits = admission.header.signer == admin_key and admission.header.payload == kinds.Member(key, name)
    if not admits or SigningKey(invitation.seed).public != key:
        raise damaged
    return invitation


def admit(change: Change, name: str, again: bool) -> Invitation:
    limits.check_node_name(name)
    if name == codec.ADMIN:
        raise Invalid(f"{name!r} is the name of the admin key: choose another")
    if not again and any(name == member for _, member in intake.members(change.txn)):
        raise Refused(
            f"a node named {name} was already invited: choose another name, or invite it --again to replace a lost "
            "token or machine",
            "name_taken",
        )
    key = SigningKey(change.replica.random_bytes(32))
    admission = log.load(change.txn, change.sign_as_admin(kinds.Member(key.public, name)).id)
    assert admission is not None
    admin = change.replica.admin_key()
    if admin is None:
        raise Refused("the admin key was taken away in the middle of that: put it back", "no_admin_key")
    return issue(admin, key, name, codec.encode(admission), ())
