"""The Bluetooth SIG's heart rate and battery services."""

import struct
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from bleak import BleakClient
from bleak.uuids import normalize_uuid_16

from wearlet_edge.files.table import Column
from wearlet_edge.sensors.driver import Driver, Notification, Packet, Twin, nearest_rate
from wearlet_edge.signal.samples import Samples, Signal

SERVICE, MEASUREMENT, BATTERY_LEVEL = map(normalize_uuid_16, (0x180D, 0x2A37, 0x2A19))
WIDE_RATE, CONTACT, CONTACT_SUPPORTED, HAS_ENERGY, HAS_INTERVALS = (1 << bit for bit in range(5))
STREAMS = ([Column("heart_rate", "bpm")], [Column("rr", "ms")])
TICKS_PER_S = 1024


class HeartRate(NamedTuple):
    """`contact` is None where the sensor cannot tell."""

    bpm: int
    contact: bool | None
    intervals_ms: list[float]


def parse_heart_rate(data: bytes) -> HeartRate:
    """Read a measurement. Raises ValueError."""
    flags = data[0] if data else 0
    fixed = struct.Struct(
        "<x" + ("H" if flags & WIDE_RATE else "B") + "2x" * bool(flags & HAS_ENERGY)
    )
    rest = data[fixed.size :] if flags & HAS_INTERVALS else b""
    if len(data) < fixed.size or len(rest) % 2:
        raise ValueError("the measurement is cut short")
    return HeartRate(
        fixed.unpack_from(data)[0],
        bool(flags & CONTACT) if flags & CONTACT_SUPPORTED else None,
        [1000 * ticks / TICKS_PER_S for (ticks,) in struct.iter_unpack("<H", rest)],
    )


class HeartRateTwin(Twin):
    """A strap with a battery."""

    service = SERVICE
    characteristics = {MEASUREMENT: ["notify"], BATTERY_LEVEL: ["read", "notify"]}  # noqa: RUF012
    samples_per_packet = 1

    def read(self, characteristic: str) -> bytes:
        return bytes([87])

    def encode(self, first: int, values: Signal) -> list[Notification]:
        bpm, interval_ms = np.clip(self.picked(values, [*STREAMS[0], *STREAMS[1]])[0], 0, 60_000)
        flags = WIDE_RATE | CONTACT | CONTACT_SUPPORTED | HAS_INTERVALS
        return [
            (
                MEASUREMENT,
                struct.pack("<BHH", flags, round(bpm), round(interval_ms * TICKS_PER_S / 1000)),
            )
        ]


class HeartRateDriver(Driver):
    """About a measurement a second, timed by its arrival. Without skin contact it is missing."""

    name = "heart-rate"
    twin = HeartRateTwin
    service = SERVICE
    marker = MEASUREMENT
    streams = STREAMS

    def characteristics(self, wanted: Collection[int]) -> list[str]:
        return [MEASUREMENT]

    async def start(self, client: BleakClient, wanted: Collection[int]) -> None:
        nearest_rate([1], self.recipe.rate_hz, "heart rate")

    def decode(self, packets: Sequence[Packet]) -> dict[int, Samples]:
        rows = []
        for _, data, arrival_s in packets:
            try:
                bpm, contact, intervals_ms = parse_heart_rate(data)
            except ValueError:
                self.counts.malformed += 1
                continue
            sound = contact is not False and bpm > 0
            rows.append(
                [
                    arrival_s,
                    bpm if sound else np.nan,
                    intervals_ms[-1] if sound and intervals_ms else np.nan,
                ]
            )
        self.counts.samples += len(rows)
        table = np.array(rows).reshape(-1, 3)
        return {
            s: Samples(table[:, 0], table[:, s + 1 : s + 2].astype(np.float32))
            for s in (0, 1)
            if rows
        }
