"""Home-built boards: samples packed into one characteristic, in a layout that the user states."""

from collections.abc import Collection, Sequence
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta, Struct

from wearlet_edge.errors import SensorError
from wearlet_edge.files.table import Column
from wearlet_edge.names import split_unit
from wearlet_edge.sensors.clock import SensorClock
from wearlet_edge.sensors.driver import Driver, LinkCounts, Packet, Twin
from wearlet_edge.signal.samples import Samples, Signal

SERVICE = "8f1d0001-5b7a-4c3e-9d62-7e0a4b1c2f35"
CHARACTERISTIC = "8f1d0002-5b7a-4c3e-9d62-7e0a4b1c2f35"
# What fits a notification at the usual largest MTU of 247.
PAYLOAD_BYTES = 244
# A sensor that has sent this many packets, none of them readable, has another layout.
PATIENCE_PACKETS = 20


class Layout(Struct, frozen=True, forbid_unknown_fields=True):
    """A packet is a little-endian counter of its first sample, then one or more samples.

    `channels` and `rate_hz` default to the recipe's. `scale` is the size of one step, for all
    channels or for each.
    """

    channels: list[str] = []
    rate_hz: Annotated[float, Meta(gt=0, le=100_000)] | None = None
    characteristic: str = CHARACTERISTIC
    format: Literal["float32", "int32", "uint32", "int16", "uint16", "int8", "uint8"] = "float32"
    counter: Literal["uint32", "uint16", "uint8", "none"] = "uint32"
    scale: float | list[float] = 1.0

    def __post_init__(self) -> None:
        if isinstance(self.scale, list) and len(self.scale) != len(self.channels):
            raise ValueError("scale must be one number, or one per entry of channels")

    @property
    def counter_bytes(self) -> int:
        """The size of the counter."""
        return 0 if self.counter == "none" else np.dtype(self.counter).itemsize

    @property
    def dtype(self) -> np.dtype:
        """The type of one value."""
        return np.dtype(self.format).newbyteorder("<")


class CustomDriver(Driver):
    """Reads a `Layout` whose channels and rate are filled in."""

    name = "custom"
    service = SERVICE

    def __init__(self, counts: LinkCounts, layout: Layout) -> None:
        super().__init__(counts)
        assert layout.rate_hz
        self.streams = [[Column(*split_unit(channel)) for channel in layout.channels]]
        self._layout = layout
        self._rate_hz = layout.rate_hz
        self._dtype = layout.dtype
        self._header = layout.counter_bytes
        self._row_bytes = layout.dtype.itemsize * len(layout.channels)
        self._scale = np.array(layout.scale, np.float32)
        wrap_s = 256**self._header / layout.rate_hz if self._header else None
        self._clock = SensorClock(layout.rate_hz, counts, wrap_s)
        self._received = self._rejected = 0

    def characteristics(self, wanted: Collection[int]) -> list[str]:
        return [self._layout.characteristic]

    def decode(self, packets: Sequence[Packet]) -> dict[int, Samples]:
        header, stamps, bodies = self._header, [], []
        for _, data, arrival_s in packets:
            count, spare = divmod(len(data) - header, self._row_bytes)
            if spare or count < 1:
                self._reject(data)
                continue
            first = int.from_bytes(data[:header], "little") if header else self._received
            self._received += count
            stamps.append(((first + count - 1) / self._rate_hz, count, arrival_s))
            bodies.append(data[header:])
        if not bodies:
            return {}
        values = np.frombuffer(b"".join(bodies), self._dtype).reshape(-1, len(self.streams[0]))
        with np.errstate(all="ignore"):
            return {
                0: Samples(self._clock.times(stamps), np.multiply(values, self._scale, dtype="f4"))
            }

    def _reject(self, data: bytes) -> None:
        self.counts.malformed += 1
        self._rejected += 1
        if self._rejected >= PATIENCE_PACKETS and not self._received:
            cut = " Packets of 20 bytes are often cut short by a small MTU." * (len(data) == 20)
            raise SensorError(
                f"its packets have {len(data)} bytes, but the layout needs {self._header} and then "
                f"{self._row_bytes} per sample. Describe the board with --sensor.{cut}"
            )


class CustomTwin(Twin):
    """A board that sends what `CustomDriver` reads."""

    service = SERVICE

    def __init__(self, layout: Layout, samples_per_packet: int) -> None:
        self._layout = layout
        self.characteristics = {layout.characteristic: ["notify"]}
        room = (PAYLOAD_BYTES - layout.counter_bytes) // (
            layout.dtype.itemsize * len(layout.channels)
        )
        self.samples_per_packet = max(min(samples_per_packet, room), 1)

    def encode(self, first: int, values: Signal) -> list[tuple[str, bytes]]:
        layout = self._layout
        steps = values / np.array(layout.scale, np.float32)
        if layout.dtype.kind != "f":
            steps = np.clip(np.rint(steps), np.iinfo(layout.dtype).min, np.iinfo(layout.dtype).max)
        counter = (first % 256**layout.counter_bytes).to_bytes(layout.counter_bytes, "little")
        return [(layout.characteristic, counter + steps.astype(layout.dtype).tobytes())]
