"""Who a node is: set up once, by founding or joining, and read from the data directory ever after."""

import os
import re
import socket
import ssl
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import msgspec
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from msgspec import Struct

from sayso.gossip.wire import Contacts
from sayso.node.memory.replica import Replica
from sayso.node.runtime import invitation, tls
from sayso.node.runtime.directory import FORMAT, Directory
from sayso.node.runtime.invitation import Invitation
from sayso.store import limits
from sayso.store.errors import Invalid, NotFound, Refused, Unavailable
from sayso.store.files import write_privately
from sayso.store.keys import SigningKey


class _Manifest(Struct, frozen=True):
    format: int
    name: str
    authority: bytes
    admission: bytes
    seeds: Contacts


@dataclass(frozen=True)
class Identity:
    name: str
    key: SigningKey
    authority: bytes
    admin_public: bytes
    admission: bytes
    seeds: Contacts


def load(directory: Directory) -> Identity | None:
    fields = directory.read_manifest()
    if fields is None:
        return None
    try:
        manifest = msgspec.convert(fields, _Manifest)
        admin_public, _ = tls.subject_of(manifest.authority)
    except ValueError as error:
        raise Unavailable(f"{directory.manifest} is damaged ({error}): restore it from a backup") from None
    try:
        if os.access(directory.admin_key, os.R_OK):  # Only administration needs the key.
            admin_key(directory, admin_public)
    except Refused as error:
        raise Unavailable(str(error)) from None
    key = _read_key(directory.node_key)
    return Identity(manifest.name, key, manifest.authority, admin_public, manifest.admission, manifest.seeds)


def require(directory: Directory) -> Identity:
    if own := load(directory):
        return own
    raise NotFound(f"{directory.path} is not a node's data directory: name one with --dir")


def admin_key(directory: Directory, public: bytes) -> SigningKey | None:
    """Read at each use and never kept, so that it can be taken away and brought back while the node runs."""
    if not holds_admin_key(directory):
        if directory.admin_key.is_symlink():
            place = directory.admin_key.readlink()
            raise Refused(f"that needs the admin key, which is out of reach at {place}", "no_admin_key")
        return None
    try:
        key = _read_key(directory.admin_key)
    except Unavailable as error:
        raise Refused(str(error), "no_admin_key") from None
    if key.public != public:
        raise Refused(f"{directory.admin_key} is the admin key of another cluster: move it away", "no_admin_key")
    return key


def replica_of(directory: Directory, own: Identity, wall_us: Callable[[], int]) -> Replica:
    admin = partial(admin_key, directory, own.admin_public)
    return Replica(own.name, own.key, own.admin_public, admin, wall_us, os.urandom)


def holds_admin_key(directory: Directory) -> bool:
    """False also if admin.key is a link to a drive that is unplugged, or to a file that cannot be reached."""
    return os.path.exists(directory.admin_key)  # noqa: PTH110 - Path.exists raises where this says no.


def check_request(
    directory: Directory, existing: Identity | None, name: str | None, invited: Invitation | None
) -> None:
    """Starting again with the flags of the first start is fine. Asking to be another node is not."""
    if name is not None:
        limits.check_node_name(name)
    if existing and invited and invited.seed != existing.key.seed:
        raise Invalid(
            f"{directory.path} already belongs to the node {existing.name!r}: "
            "start it without the invitation; or, to leave its cluster and take its cells along, add --bring-cells"
        )
    actual = existing or invited
    if actual and name is not None and name != actual.name:
        holder = f"the node in {directory.path} is named" if existing else "the invitation is for a node named"
        raise Invalid(f"{holder} {actual.name!r}, not {name!r}: leave the name out")


def create(directory: Directory, name: str | None, invited: Invitation | None, time_us: int) -> Identity:
    """The manifest is written last, so a crash on the way leaves a directory that still counts as empty."""
    admin = None
    if invited is None:
        # An admin key with no node key is not left from a crash, since the node key is written first.
        if os.path.lexists(directory.admin_key) and not directory.node_key.exists():
            raise Refused(
                f"{directory.admin_key} is the admin key of a cluster, and founding one would overwrite it: "
                "join that cluster with --join, or move the key away"
            )
        invited, admin = invitation.found(name or _host_name(), time_us)
    _write_key(directory.node_key, SigningKey(invited.seed))
    if admin:
        _write_key(directory.admin_key, admin)
    write_privately(directory.node_certificate, ssl.DER_cert_to_PEM_cert(invited.certificate).encode())
    manifest = _Manifest(FORMAT, invited.name, invited.authority, invited.admission, invited.seeds)
    write_privately(directory.manifest, msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")
    return require(directory)


def _host_name() -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "-", socket.gethostname().partition(".")[0]).strip("_-")[:63] or "node"


def _write_key(path: Path, key: SigningKey) -> None:
    pem = key.private.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    write_privately(path, pem)


def _read_key(path: Path) -> SigningKey:
    try:
        key = serialization.load_pem_private_key(path.read_bytes(), password=None)
    except PermissionError:
        raise Unavailable(f"cannot read {path}: it must belong to the user who runs the node") from None
    except (OSError, ValueError, TypeError):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise Unavailable(f"{path} is missing or damaged: restore it from a backup")
    return SigningKey(key.private_bytes_raw())
