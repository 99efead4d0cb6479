"""A fleet's keys: one file for the coordinator, and one for each gateway."""

import re
from pathlib import Path

import msgspec
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from msgspec import Struct

from wearlet_edge.atomic import write_atomically
from wearlet_edge.certificates import new_certificate
from wearlet_edge.errors import FleetError

FORMAT_VERSION = 1
MAX_GATEWAYS = 10_000
MAX_KEY_BYTES = 1 << 16
COORDINATOR = "coordinator.key"
LOOPBACK = "127.0.0.1"


class Key(Struct, frozen=True):
    """Where the coordinator is, its certificate, and the holder's own private key."""

    format_version: int
    host: str
    port: int
    certificate: str
    private_key: str


def read_key(path: Path) -> Key:
    """Read a coordinator's or a gateway's file."""
    try:
        with path.open("rb") as file:
            key = msgspec.json.decode(file.read(MAX_KEY_BYTES), type=Key)
    except (OSError, ValueError, RecursionError, msgspec.MsgspecError) as error:
        raise FleetError(f"{path} is not a key from `wearlet fleet keys`: {error}") from error
    if key.format_version > FORMAT_VERSION:
        raise FleetError(f"{path} has a newer format. Upgrade wearlet")
    return key


def admitted(folder: Path) -> list[Path]:
    """Return the public keys of the gateways that may join."""
    return sorted(folder.glob("gateway-*.pub"))


def make_keys(folder: Path, host: str, port: int, gateways: int) -> list[Path]:
    """Make the coordinator's key if there is none, add keys for more gateways, and return those."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9.-]{0,252}", host):
        raise FleetError(f"'{host}' is not a host name or an IPv4 address")
    if len(admitted(folder)) + gateways > MAX_GATEWAYS:
        raise FleetError(f"a fleet can have {MAX_GATEWAYS} gateways")
    if not (folder / COORDINATOR).exists():
        private, certificate = new_certificate("wearlet fleet", {host, LOOPBACK})
        key = Key(FORMAT_VERSION, host, port, certificate.decode(), private.decode())
        write_atomically(folder / COORDINATOR, msgspec.json.encode(key), mode=0o600)
    key = read_key(folder / COORDINATOR)
    if (key.host, key.port) != (host, port):
        raise FleetError(f"the keys in {folder} are for {key.host}, port {key.port}")
    numbers = (re.fullmatch(r"gateway-(\d+)", path.stem) for path in folder.iterdir())
    last = max((int(found[1]) for found in numbers if found), default=0)
    paths = [folder / f"gateway-{last + 1 + count}.key" for count in range(gateways)]
    pem = serialization.Encoding.PEM
    for path in paths:
        own = ec.generate_private_key(ec.SECP384R1())
        private = own.private_bytes(
            pem, serialization.PrivateFormat.OpenSSH, serialization.NoEncryption()
        )
        public = own.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo)
        gateway = msgspec.structs.replace(key, private_key=private.decode())
        write_atomically(path, msgspec.json.encode(gateway), mode=0o600)
        write_atomically(path.with_suffix(".pub"), public)
    return paths
