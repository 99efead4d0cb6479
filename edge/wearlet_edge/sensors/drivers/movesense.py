"""Movesense, through its GATT sensor data protocol."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from bleak import BleakClient

from wearlet_edge.errors import SensorError
from wearlet_edge.files.table import Column
from wearlet_edge.recipe import Recipe
from wearlet_edge.sensors.clock import SensorClock, Timed
from wearlet_edge.sensors.config import SensorConfig
from wearlet_edge.sensors.driver import (
    Driver,
    LinkCounts,
    Notification,
    Packet,
    Twin,
    nearest_rate,
    triad,
)
from wearlet_edge.signal.samples import Samples, Signal

SERVICE, COMMAND, DATA = (
    f"3480{code}-7185-4d5d-b431-630e7050e8f0" for code in ("2252", "0001", "0002")
)
SUBSCRIBE, UNSUBSCRIBE = 1, 2
RESULT, FIRST_PART, SECOND_PART = 1, 2, 3
PART_BYTES = 150
STAMP_WRAP_S = 2**32 / 1000
MOTION_RATES_HZ = (13, 26, 52, 104, 208, 416, 833, 1666)


class Measurement(NamedTuple):
    """A resource that can be subscribed to. Its place in MEASUREMENTS is our reference byte."""

    path: str
    columns: list[Column]
    rates_hz: tuple[int, ...]
    dtype: str = "<f4"
    step: float = 1.0


MEASUREMENTS = (
    Measurement("/Meas/Acc", triad("acc", "m/s^2"), MOTION_RATES_HZ),
    Measurement("/Meas/Gyro", triad("gyro", "deg/s"), MOTION_RATES_HZ),
    Measurement("/Meas/Magn", triad("mag", "uT"), MOTION_RATES_HZ[:4]),
    Measurement(
        "/Meas/ECG", [Column("ecg", "uV")], (125, 128, 200, 250, 256, 500, 512), "<i4", 0.38147
    ),
)


class MovesenseTwin(Twin):
    """Sends at the played rate, whichever was asked for, in packets long enough to be split."""

    service = SERVICE
    characteristics = {COMMAND: ["write"], DATA: ["notify"]}  # noqa: RUF012
    samples_per_packet = 16

    def connect(self) -> None:
        self.subscribed: dict[int, str] = {}

    def write(self, characteristic: str, data: bytes) -> list[Notification]:
        if data[0] == SUBSCRIBE:
            self.subscribed[data[1]] = data[2:].decode()
        else:
            self.subscribed.pop(data[1], None)
        return []

    @property
    def streaming(self) -> bool:
        return bool(self.subscribed)

    def encode(self, first: int, values: Signal) -> list[Notification]:
        stamp = (round(1000 * first / self.recipe.rate_hz) % 2**32).to_bytes(4, "little")
        notifications = []
        for reference, path in self.subscribed.items():
            measurement = next(m for m in MEASUREMENTS if path.startswith(m.path))
            steps = self.picked(values, measurement.columns) / measurement.step
            payload = stamp + steps.astype(measurement.dtype).tobytes()
            for kind, part in (
                (FIRST_PART, payload[:PART_BYTES]),
                (SECOND_PART, payload[PART_BYTES:]),
            ):
                notifications += [(DATA, bytes([kind, reference]) + part)] * bool(part)
        return notifications


class MovesenseDriver(Driver):
    """Subscribes to each measurement by itself, so no payload mixes sensors."""

    name = "movesense"
    twin = MovesenseTwin
    service = SERVICE
    marker = DATA
    streams = tuple(measurement.columns for measurement in MEASUREMENTS)

    def __init__(self, recipe: Recipe, config: SensorConfig, counts: LinkCounts) -> None:
        super().__init__(recipe, config, counts)
        self._clocks: dict[int, SensorClock] = {}
        self._first_parts: dict[int, bytes] = {}

    def characteristics(self, wanted: Collection[int]) -> list[str]:
        return [DATA]

    async def start(self, client: BleakClient, wanted: Collection[int]) -> None:
        for stream in wanted:
            path, columns, rates_hz, *_ = MEASUREMENTS[stream]
            rate_hz = nearest_rate(rates_hz, self.recipe.rate_hz, columns[0].name)
            self._clocks[stream] = SensorClock(rate_hz, self.counts, STAMP_WRAP_S)
            command = bytes([SUBSCRIBE, stream + 1]) + f"{path}/{rate_hz}".encode()
            await client.write_gatt_char(COMMAND, command, response=True)

    async def stop(self, client: BleakClient) -> None:
        for stream in self._clocks:
            await client.write_gatt_char(COMMAND, bytes([UNSUBSCRIBE, stream + 1]), response=True)

    def _whole_payload(self, kind: int, stream: int, payload: bytes) -> bytes | None:
        """Return nothing for a first part; a lone second part gives what fails as malformed."""
        first = self._first_parts.pop(stream, b"")
        if kind == SECOND_PART:
            return first and first + payload
        self.counts.malformed += bool(first)
        # A whole payload is a multiple of four bytes long, so this length means that more follows.
        if len(payload) == PART_BYTES:
            self._first_parts[stream] = payload
            return None
        return payload

    def decode(self, packets: Sequence[Packet]) -> dict[int, Samples]:
        timed = Timed(self._clocks)
        for _, data, arrival_s in packets:
            if (
                len(data) < 4
                or data[0] not in (RESULT, FIRST_PART, SECOND_PART)
                or data[1] - 1 not in self._clocks
            ):
                self.counts.malformed += 1
                continue
            stream, measurement = data[1] - 1, MEASUREMENTS[data[1] - 1]
            if data[0] == RESULT:
                # The status is HTTP's. Firmwares differ in byte order; only one order is a status.
                status = min(int.from_bytes(data[2:4], "big"), int.from_bytes(data[2:4], "little"))
                if len(data) == 4 and 400 <= status < 600:
                    raise SensorError(f"it refused {measurement.path} with status {status}")
            elif (payload := self._whole_payload(data[0], stream, data[2:])) is not None:
                count, spare = divmod(len(payload) - 4, 4 * len(measurement.columns))
                if spare or count < 1:
                    self.counts.malformed += 1
                    continue
                steps = np.frombuffer(payload, measurement.dtype, offset=4).reshape(count, -1)
                values = (
                    steps.astype(np.float32)
                    if measurement.step == 1
                    else (steps * measurement.step).astype(np.float32)
                )
                first_s = int.from_bytes(payload[:4], "little") / 1000
                timed.add(
                    stream, values, first_s + (count - 1) * self._clocks[stream].period_s, arrival_s
                )
        return timed.samples()
