"""Self-signed certificates, for servers that have no public name."""

import datetime
import ipaddress
from collections.abc import Iterable

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

CERTIFICATE_DAYS = 3650


def _subject_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def new_certificate(title: str, hosts: Iterable[str]) -> tuple[bytes, bytes]:
    """Return a private key and its certificate for these names and addresses, as PEM."""
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, title)])
    names = [_subject_name(host) for host in sorted(hosts) if host.isascii()]
    # A Pi may not know the date yet, so the certificate begins in the past whatever it says.
    start = datetime.datetime(2025, 1, 1, tzinfo=datetime.UTC)
    end = max(start, datetime.datetime.now(datetime.UTC)) + datetime.timedelta(CERTIFICATE_DAYS)
    builder = x509.CertificateBuilder(
        subject, subject, key.public_key(), x509.random_serial_number(), start, end
    )
    certificate = builder.add_extension(x509.SubjectAlternativeName(names), False).sign(
        key, hashes.SHA256()
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return private, certificate.public_bytes(pem)
