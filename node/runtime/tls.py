"""Certificates for mutual TLS 1.3. The admin key is the cluster's authority, and a node's own key is in its leaf."""

import ssl
from datetime import UTC, datetime

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import Encoding
from cryptography.x509.oid import NameOID

from sayso.node.runtime.directory import Directory
from sayso.store.errors import Unavailable
from sayso.store.keys import SigningKey, cluster_id

# So wide that no wrong clock can cut a node off. A node's access ends by its removal, not by expiry.
_VALID_FROM, _VALID_UNTIL = datetime(1950, 1, 1, tzinfo=UTC), datetime(9999, 12, 31, tzinfo=UTC)


def certificates(admin: SigningKey, name: str, key: bytes) -> tuple[bytes, bytes]:
    """A node's, and its authority's."""
    authority = _issue(admin, _authority_name(admin), admin.public, authority=True)
    return _issue(admin, name, key, authority=False), authority


def subject_of(certificate: bytes) -> tuple[bytes, str]:
    """The key and the name that a certificate vouches for."""
    parsed = x509.load_der_x509_certificate(certificate)
    key = parsed.public_key()
    if not isinstance(key, Ed25519PublicKey):
        raise ValueError("the certificate's key is not Ed25519")
    return key.public_bytes_raw(), str(parsed.subject.get_attributes_for_oid(NameOID.COMMON_NAME)[0].value)


def check_chain(certificate: bytes, authority: bytes) -> None:
    """Raises ValueError unless the authority signed both its own certificate and the other."""
    try:
        issuer = x509.load_der_x509_certificate(authority)
        issuer.verify_directly_issued_by(issuer)
        x509.load_der_x509_certificate(certificate).verify_directly_issued_by(issuer)
    except (x509.InvalidVersion, InvalidSignature, UnsupportedAlgorithm, TypeError, Warning) as error:
        raise ValueError(str(error)) from None


def context(directory: Directory, authority: bytes, *, server: bool) -> ssl.SSLContext:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if server else ssl.PROTOCOL_TLS_CLIENT)
    tls.minimum_version = ssl.TLSVersion.TLSv1_3
    tls.check_hostname = False  # A node is known by its key, which the caller compares with the one it meant to dial.
    tls.verify_mode = ssl.CERT_REQUIRED
    tls.load_verify_locations(cadata=authority)
    try:
        tls.load_cert_chain(directory.node_certificate, directory.node_key)
    except OSError:
        raise Unavailable(f"{directory.node_certificate} is missing or damaged: restore it from a backup") from None
    if server:
        tls.num_tickets = 0
    return tls


def _authority_name(admin: SigningKey) -> str:
    return f"sayso {cluster_id(admin.public).hex()}"


def _issue(admin: SigningKey, name: str, key: bytes, *, authority: bool) -> bytes:
    def named(text: str) -> x509.Name:
        return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])

    return (
        x509.CertificateBuilder()
        .subject_name(named(name))
        .issuer_name(named(_authority_name(admin)))
        .public_key(Ed25519PublicKey.from_public_bytes(key))
        .serial_number(int.from_bytes(key[:8]) + 1)
        .not_valid_before(_VALID_FROM)
        .not_valid_after(_VALID_UNTIL)
        .add_extension(x509.BasicConstraints(ca=authority, path_length=0 if authority else None), critical=True)
        .sign(admin.private, None)
        .public_bytes(Encoding.DER)
    )
