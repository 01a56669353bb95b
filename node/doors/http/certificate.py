"""The API's certificate. It is not the cluster's, since browsers and many clients cannot verify Ed25519."""

import ipaddress
import socket
import ssl
from datetime import UTC, datetime
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from sayso.node.runtime import addresses
from sayso.node.runtime.directory import Directory
from sayso.node.runtime.settings import ApiSettings
from sayso.store.errors import Invalid, Unavailable, os_errors_as
from sayso.store.files import write_privately


def files(directory: Directory, settings: ApiSettings, host: str) -> tuple[Path, Path] | None:
    """The certificate and its key, or None for plain HTTP."""
    wanted = bool(settings.certificate) or not addresses.is_loopback(host)
    if settings.tls == "off" or (settings.tls == "auto" and not wanted):
        return None
    if settings.certificate:
        certificate, key = (directory.path / Path(name).expanduser() for name in (settings.certificate, settings.key))
    else:
        certificate, key = directory.api_certificate, directory.api_key
        named = {*settings.names, *([] if addresses.is_wildcard(host) else [host])}
        if not (key.exists() and {_alternative(name) for name in named} <= _names_in(certificate) != set()):
            _make(certificate, key, {*named, "localhost", "::1", socket.gethostname(), *addresses.of_this_machine()})
    return certificate, key


def context(certificate: Path, key: Path) -> ssl.SSLContext:
    made = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    made.set_alpn_protocols(["http/1.1"])
    with os_errors_as(Unavailable, f"cannot use {certificate} and {key} for TLS"):
        made.load_cert_chain(certificate, key, password="")
    return made


def _alternative(name: str) -> x509.GeneralName:
    if addresses.is_ip(name):
        return x509.IPAddress(ipaddress.ip_address(name))
    try:
        return x509.DNSName(name.encode("idna").decode())
    except UnicodeError:
        raise Invalid(f"{name!r} is not a host name") from None


def _names_in(certificate: Path) -> set[x509.GeneralName]:
    try:
        parsed = x509.load_pem_x509_certificate(certificate.read_bytes())
        return set(parsed.extensions.get_extension_for_class(x509.SubjectAlternativeName).value)
    except (OSError, ValueError, x509.ExtensionNotFound):
        return set()


def _make(certificate: Path, key: Path, names: set[str]) -> None:
    private = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "sayso API")])
    made = (
        x509.CertificateBuilder(subject, subject, private.public_key(), x509.random_serial_number())
        .not_valid_before(datetime(2000, 1, 1, tzinfo=UTC))
        .not_valid_after(datetime(9999, 12, 31, tzinfo=UTC))
        .add_extension(x509.SubjectAlternativeName([_alternative(name) for name in sorted(names)]), critical=False)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(private, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    certificate.unlink(missing_ok=True)  # So that a crash cannot leave it beside another key.
    write_privately(key, private.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
    write_privately(certificate, made.public_bytes(pem))
