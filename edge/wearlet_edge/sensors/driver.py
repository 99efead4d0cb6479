"""What a driver and a simulated sensor must offer. Neither knows how packets travel."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from wearlet_edge.files.table import Column
from wearlet_edge.signal.samples import Samples, Signal

if TYPE_CHECKING:
    from bleak import BleakClient


class Packet(NamedTuple):
    """One notification. `arrival_s` is on the host's steady clock."""

    characteristic: str
    data: bytes
    arrival_s: float


@dataclass
class LinkCounts:
    """Totals over all connections to one sensor."""

    packets: int = 0
    malformed: int = 0
    lost_samples: int = 0
    samples: int = 0
    connections: int = 0
    battery_percent: int | None = None


class Driver(ABC):
    """Speaks one sensor's protocol for one connection.

    `streams` lists what the sensor can send, as groups of columns that are sampled together.
    """

    name: ClassVar[str]
    service: str
    streams: Sequence[Sequence[Column]]
    needs_pairing = False
    first_data_s = 0.0

    def __init__(self, counts: LinkCounts) -> None:
        self.counts = counts

    @abstractmethod
    def characteristics(self, wanted: Collection[int]) -> list[str]:
        """Return the characteristics that carry these streams."""

    async def start(self, client: "BleakClient", wanted: Collection[int], rate_hz: float) -> None:  # noqa: B027
        """Make the sensor send these streams, at `rate_hz` or the nearest rate that it has."""

    async def stop(self, client: "BleakClient") -> None:  # noqa: B027
        """End the streams, for sensors that would otherwise stay on."""

    @abstractmethod
    def decode(self, packets: Sequence[Packet]) -> dict[int, Samples]:
        """Return samples by stream, on the host's clock. Count and drop what is malformed."""


class Twin(ABC):
    """A simulated sensor without a transport: writes go in, notifications come out.

    `characteristics` gives the GATT properties of each, by UUID.
    """

    service: str
    characteristics: dict[str, list[str]]
    samples_per_packet: int

    def connect(self) -> None:  # noqa: B027
        """Forget what the last connection asked for."""

    def read(self, characteristic: str) -> bytes:
        """Answer a read."""
        return b""

    def write(self, characteristic: str, data: bytes) -> list[tuple[str, bytes]]:
        """Take a write; return the notifications that answer it."""
        return []

    @property
    def streaming(self) -> bool:
        """Whether the gateway has asked for data."""
        return True

    @abstractmethod
    def encode(self, first: int, values: Signal) -> list[tuple[str, bytes]]:
        """Return the notifications for one packet's samples, the first being number `first`."""
