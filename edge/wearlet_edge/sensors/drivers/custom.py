"""Home-built boards, on a characteristic of their own or on Nordic UART."""

import re
from collections.abc import Collection, Sequence

import numpy as np
from bleak.uuids import normalize_uuid_str
from msgspec.structs import replace

from wearlet_edge.errors import SensorError
from wearlet_edge.files.table import Column
from wearlet_edge.names import split_unit
from wearlet_edge.recipe import Recipe
from wearlet_edge.sensors.clock import SensorClock
from wearlet_edge.sensors.config import Layout, SensorConfig
from wearlet_edge.sensors.driver import Driver, LinkCounts, Notification, Packet, Twin
from wearlet_edge.signal.samples import Samples, Signal

SERVICE = "8f1d0001-5b7a-4c3e-9d62-7e0a4b1c2f35"
CHARACTERISTIC = "8f1d0002-5b7a-4c3e-9d62-7e0a4b1c2f35"
UART_SERVICE = "6e400001-b5a3-f393-e0a9-e50e24dcca9e"
UART_CHARACTERISTIC = "6e400003-b5a3-f393-e0a9-e50e24dcca9e"
# What fits a notification at the usual largest MTU, and at the smallest.
PAYLOAD_BYTES, SMALLEST_PAYLOAD_BYTES = 244, 20
SIMULATED_PACKETS_PER_S = 25
# A sensor that has sent this many packets or lines, none of them readable, has another layout.
PATIENCE = 20
_FLOAT = np.dtype(np.float32)
MAX_LINE_BYTES = 4096


def _dtype(layout: Layout) -> np.dtype:
    dtype = np.dtype("float32" if layout.format == "text" else layout.format).newbyteorder("<")
    return _FLOAT if dtype == _FLOAT else dtype


class CustomTwin(Twin):
    """A board that sends what `CustomDriver` reads."""

    service = SERVICE

    def __init__(self, recipe: Recipe, config: SensorConfig) -> None:
        super().__init__(recipe, config)
        self._board = self._reader(recipe, config)
        layout = self._board.layout
        self.characteristics = {self._board.marker: ["notify"]}
        room = (PAYLOAD_BYTES - layout.counter_bytes) // (
            _dtype(layout).itemsize * len(layout.channels)
        )
        self.samples_per_packet = max(min(round(recipe.rate_hz / SIMULATED_PACKETS_PER_S), room), 1)

    def _reader(self, recipe: Recipe, config: SensorConfig) -> "CustomDriver":
        return CustomDriver(recipe, config, LinkCounts())

    def encode(self, first: int, values: Signal) -> list[Notification]:
        layout, uuid, dtype = self._board.layout, self._board.marker, _dtype(self._board.layout)
        if self._board.has_own_channels:
            values = self.picked(values, self._board.streams[0])
        steps, wrap = values / np.array(layout.scale, np.float32), 256**layout.counter_bytes
        if layout.format == "text":
            rows = [[(first + i) % wrap] * (wrap > 1) + row for i, row in enumerate(steps.tolist())]
            text = "".join(",".join(f"{n:.10g}" for n in row) + "\r\n" for row in rows).encode()
            size = SMALLEST_PAYLOAD_BYTES
            return [(uuid, text[start : start + size]) for start in range(0, len(text), size)]
        if dtype.kind != "f":
            steps = np.clip(np.rint(steps), np.iinfo(dtype).min, np.iinfo(dtype).max)
        counter = (first % wrap).to_bytes(layout.counter_bytes, "little")
        return [(uuid, counter + steps.astype(dtype).tobytes())]


class CustomDriver(Driver):
    """Reads the `Layout` that the user states."""

    name = "custom"
    twin = CustomTwin
    service = SERVICE
    marker = CHARACTERISTIC

    def __init__(self, recipe: Recipe, config: SensorConfig, counts: LinkCounts) -> None:
        super().__init__(recipe, config, counts)
        self.layout = layout = self._layout(config.layout_for(recipe))
        self.has_own_channels = bool(config.layout.channels)
        self.marker = normalize_uuid_str(layout.characteristic or self.marker)
        self.streams = [[Column(*split_unit(channel)) for channel in layout.channels]]
        self._rate_hz = layout.rate_hz or recipe.rate_hz
        self._dtype, self._header = _dtype(layout), layout.counter_bytes
        self._row_bytes = self._dtype.itemsize * len(layout.channels)
        self._scale = None if layout.scale == 1 else np.array(layout.scale, np.float32)
        wrap_s = 256**self._header / self._rate_hz if self._header else None
        self._clock = SensorClock(self._rate_hz, counts, wrap_s)
        self._received = self._rejected = 0
        self._partial_line: bytes | None = None

    def _layout(self, layout: Layout) -> Layout:
        return layout

    def characteristics(self, wanted: Collection[int]) -> list[str]:
        return [self.marker]

    def decode(self, packets: Sequence[Packet]) -> dict[int, Samples]:
        if self.layout.format == "text":
            packets = [line for packet in packets for line in self._lines_as_packets(packet)]
        header, stamps, bodies = self._header, [], []
        for _, data, arrival_s in packets:
            count, spare = divmod(len(data) - header, self._row_bytes)
            if spare or count < 1:
                cut = " A small MTU cuts packets to 20 bytes." * (
                    len(data) == SMALLEST_PAYLOAD_BYTES
                )
                self._reject(
                    f"its packets have {len(data)} bytes, but the layout needs {header} and then "
                    f"{self._row_bytes} per sample.{cut}"
                )
                continue
            first = int.from_bytes(data[:header], "little") if header else self._received
            self._received += count
            stamps.append(((first + count - 1) / self._rate_hz, count, arrival_s))
            bodies.append(data[header:])
        if not bodies:
            return {}
        body = b"".join(bodies)
        values: Signal = np.ndarray(
            (len(body) // self._row_bytes, len(self.streams[0])), self._dtype, body
        )
        if self._dtype is not _FLOAT:
            values = values.astype(np.float32)
        if self._scale is not None:
            with np.errstate(all="ignore"):
                values = values * self._scale
        return {0: Samples(self._clock.times(stamps), values)}

    def _lines_as_packets(self, packet: Packet) -> list[Packet]:
        """Text is a stream without framing, and we may have joined it in mid-line."""
        *lines, rest = ((self._partial_line or b"") + packet.data).split(b"\n")
        if self._partial_line is None and not lines:
            return []
        lines = lines[self._partial_line is None :]
        self._partial_line = rest[-MAX_LINE_BYTES:]
        packets, counted = [], self._header > 0
        for line in filter(bytes.strip, lines):
            try:
                numbers = [float(cell) for cell in re.split(rb"[,;\s]+", line.strip())]
                if len(numbers) != counted + len(self.layout.channels):
                    raise ValueError
                counter = (int(numbers[0]) % 256**self._header).to_bytes(self._header, "little")
                with np.errstate(over="ignore"):
                    body = np.array(numbers[counted:], self._dtype).tobytes()
                packets.append(packet._replace(data=counter + body))
            except (ValueError, OverflowError):
                self._reject(
                    f"its lines read {line[:60]!r}, but the layout needs {'a counter and ' * counted}"
                    f"{len(self.layout.channels)} numbers."
                )
        return packets

    def _reject(self, problem: str) -> None:
        self.counts.malformed += 1
        self._rejected += 1
        if self._rejected >= PATIENCE and not self._received:
            raise SensorError(f"{problem} Describe the board with --sensor")


class UartTwin(CustomTwin):
    """A board that prints lines."""

    service = UART_SERVICE

    def _reader(self, recipe: Recipe, config: SensorConfig) -> CustomDriver:
        return UartDriver(recipe, config, LinkCounts())


class UartDriver(CustomDriver):
    """Nordic UART is a byte stream, which only text can frame."""

    name = "uart"
    twin = UartTwin
    service = UART_SERVICE
    marker = UART_CHARACTERISTIC

    def _layout(self, layout: Layout) -> Layout:
        return replace(layout, format="text")
