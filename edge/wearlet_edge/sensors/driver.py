"""What a driver and a simulated sensor must offer. Neither knows how packets travel."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np

from wearlet_edge import units
from wearlet_edge.errors import SensorError
from wearlet_edge.files.table import Column
from wearlet_edge.names import canonical
from wearlet_edge.recipe import Recipe
from wearlet_edge.sensors.config import SensorConfig
from wearlet_edge.signal.conditioner import LOWEST_RATE_SHARE
from wearlet_edge.signal.samples import Samples, Signal

if TYPE_CHECKING:
    from bleak import BleakClient

Notification = tuple[str, bytes]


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


def triad(sensor: str, unit: str) -> list[Column]:
    """Return the columns of an x, y, z sensor."""
    return [Column(f"{sensor}_{axis}", unit) for axis in "xyz"]


def nearest_rate(offered_hz: Sequence[int], wanted_hz: float, what: str) -> int:
    """Return the lowest rate that gives what is wanted, or else the highest if that will do."""
    rate_hz = min(
        (rate for rate in offered_hz if rate >= 0.95 * wanted_hz), default=max(offered_hz)
    )
    if rate_hz < LOWEST_RATE_SHARE * wanted_hz:
        raise SensorError(
            f"its {what} runs at up to {rate_hz} Hz, but the recipe needs {wanted_hz:g} Hz"
        )
    return rate_hz


class Twin(ABC):
    """A simulated sensor without a transport: writes go in, notifications come out.

    It plays signal with the recipe's channels, units and rate. `characteristics` gives the GATT
    properties of each, by UUID.
    """

    service: str
    characteristics: dict[str, list[str]]
    samples_per_packet: int

    def __init__(self, recipe: Recipe, config: SensorConfig) -> None:
        self.recipe = recipe
        self.connect()

    def connect(self) -> None:  # noqa: B027
        """Forget what the last connection asked for."""

    def read(self, characteristic: str) -> bytes:
        """Answer a read."""
        return b""

    def write(self, characteristic: str, data: bytes) -> list[Notification]:
        """Take a write; return the notifications that answer it."""
        return []

    @property
    def streaming(self) -> bool:
        """Whether the gateway has asked for data."""
        return True

    @abstractmethod
    def encode(self, first: int, values: Signal) -> list[Notification]:
        """Return the notifications for one packet's samples, the first being number `first`."""

    def picked(self, values: Signal, columns: Sequence[Column]) -> np.ndarray:
        """Return the played signal as these columns, in their units; zero for those it lacks."""
        result = np.zeros((len(values), len(columns)))
        for index, (name, unit) in enumerate(self.recipe.channels.items()):
            for place, column in enumerate(columns):
                if canonical(name).endswith(canonical(column.name)):
                    result[:, place] = values[:, index] * (
                        units.factor(unit, column.unit or unit) or 1
                    )
        return result


class Driver(ABC):
    """Speaks one sensor's protocol for one connection.

    A device is this driver's if it has the characteristic `marker`. `streams` lists what it can
    send, as groups of columns that are sampled together.
    """

    name: ClassVar[str]
    twin: ClassVar[type[Twin]]
    service: ClassVar[str]
    marker: str
    streams: Sequence[Sequence[Column]]
    needs_pairing = False
    # How much longer than usual the first data may take.
    first_data_s = 0.0

    def __init__(self, recipe: Recipe, config: SensorConfig, counts: LinkCounts) -> None:
        self.recipe = recipe
        self.counts = counts

    async def probe(self, client: "BleakClient") -> None:  # noqa: B027
        """Narrow `streams` to what this very device has."""

    @abstractmethod
    def characteristics(self, wanted: Collection[int]) -> list[str]:
        """Return the characteristics that carry these streams."""

    async def start(self, client: "BleakClient", wanted: Collection[int]) -> None:  # noqa: B027
        """Make the sensor send these streams, at the recipe's rate or the nearest that it has."""

    async def stop(self, client: "BleakClient") -> None:  # noqa: B027
        """End the streams, for sensors that would otherwise stay on."""

    @abstractmethod
    def decode(self, packets: Sequence[Packet]) -> dict[int, Samples]:
        """Return samples by stream, on the host's clock. Count and drop what is malformed."""
