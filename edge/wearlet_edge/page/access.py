"""Who may reach the page: tokens, host names, and the certificate for the home network."""

import datetime
import ipaddress
import secrets
import socket
import ssl
from pathlib import Path

from wearlet_edge.atomic import write_atomically
from wearlet_edge.bundle import digest
from wearlet_edge.wearers.store import WearerStore

LOOPBACK_NAMES = {"localhost", "127.0.0.1", "::1"}
CERTIFICATE_DAYS = 3650


def token_of(store: WearerStore, wearer_id: int, *, renew: bool) -> str:
    """Return a wearer's token. It is kept, so that a bookmark outlasts a restart."""
    with store.database.transaction(write=True) as db:
        insert = f"INSERT OR {'REPLACE' if renew else 'IGNORE'} INTO tokens VALUES (?, ?)"
        db.execute(insert, [wearer_id, secrets.token_urlsafe(24)])
        return str(
            db.execute("SELECT token FROM tokens WHERE wearer = ?", [wearer_id]).fetchone()[0]
        )


def own_names() -> set[str]:
    """Return the names that this machine goes by on a home network."""
    name = socket.gethostname().lower()
    return {name, f"{name}.local"}


def lan_address() -> str:
    """Return the address by which a phone can reach this machine."""
    import ifaddr

    addresses = [
        ipaddress.ip_address(ip.ip)
        for adapter in ifaddr.get_adapters()
        if not adapter.name.startswith(("docker", "br-", "veth", "virbr"))
        for ip in adapter.ips
        if isinstance(ip.ip, str)
    ]
    reachable = [str(a) for a in addresses if not (a.is_loopback or a.is_link_local)]
    return reachable[0] if reachable else f"{socket.gethostname().lower()}.local"


def _new_certificate() -> bytes:
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "wearlet gateway")])
    names = [x509.DNSName(name) for name in sorted(own_names() | {"localhost"}) if name.isascii()]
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
    return private + certificate.public_bytes(pem)


def tls_context(home: Path) -> tuple[ssl.SSLContext, str]:
    """Return the server's TLS settings and its certificate's SHA-256, making one if there is none."""
    path = home / "page.pem"
    if not path.exists():
        write_atomically(path, _new_certificate(), mode=0o600)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path)
    begin, end = ssl.PEM_HEADER, ssl.PEM_FOOTER
    pem = begin + path.read_text().partition(begin)[2].partition(end)[0] + end
    return context, digest(ssl.PEM_cert_to_DER_cert(pem))
