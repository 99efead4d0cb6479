"""The Bluetooth SIG's heart rate and battery services."""

import itertools
import math
import struct
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from bleak import BleakClient
from bleak.uuids import normalize_uuid_16

from wearlet_edge.files.table import Column
from wearlet_edge.recipe import Recipe
from wearlet_edge.sensors.config import SensorConfig
from wearlet_edge.sensors.driver import Driver, LinkCounts, Notification, Packet, Twin, nearest_rate
from wearlet_edge.signal.samples import Samples, Signal

SERVICE = normalize_uuid_16(0x180D)
MEASUREMENT = normalize_uuid_16(0x2A37)
BATTERY_LEVEL = normalize_uuid_16(0x2A19)
WIDE_RATE, CONTACT, CONTACT_SUPPORTED, HAS_ENERGY, HAS_INTERVALS = 0x01, 0x02, 0x04, 0x08, 0x10
TICKS_PER_S = 1024
RATE, INTERVALS = 0, 1
STREAMS = ([Column("heart_rate", "bpm")], [Column("rr", "ms")])
# A notification holds the beats of the last second. If the sum of the intervals puts its last beat
# further than this from its arrival, notifications were lost.
LONGEST_BEAT_DELAY_S = 1.3
# Beats that would lie in the future are drawn back by at most this share of their intervals.
BEAT_SLEW_SHARE = 0.02


class HeartRate(NamedTuple):
    """`contact` is None where the sensor cannot tell. The oldest interval comes first."""

    bpm: int
    contact: bool | None
    intervals_ms: list[float]


def parse_heart_rate(data: bytes) -> HeartRate:
    """Read a measurement. Raises ValueError if it is cut short."""
    flags = data[0] if data else 0
    rate_end = 3 if flags & WIDE_RATE else 2
    energy_end = rate_end + 2 if flags & HAS_ENERGY else rate_end
    intervals = data[energy_end:] if flags & HAS_INTERVALS else b""
    if len(data) < energy_end or len(intervals) % 2:
        raise ValueError("the measurement is cut short")
    return HeartRate(
        int.from_bytes(data[1:rate_end], "little"),
        bool(flags & CONTACT) if flags & CONTACT_SUPPORTED else None,
        [1000 * ticks / TICKS_PER_S for (ticks,) in struct.iter_unpack("<H", intervals)],
    )


class HeartRateTwin(Twin):
    """A strap that notifies once a second, with the intervals of the beats since the last time."""

    service = SERVICE
    characteristics = {MEASUREMENT: ["notify"], BATTERY_LEVEL: ["read", "notify"]}  # noqa: RUF012
    samples_per_packet = 1
    SHORTEST_INTERVAL_S = 0.25
    MOST_INTERVALS = 9

    def connect(self) -> None:
        self.has_a_pulse = self.plays([*STREAMS[RATE], *STREAMS[INTERVALS]])
        self._notified_s = self._last_beat_s = -math.inf
        self._waiting_ms: list[float] = []

    def read(self, characteristic: str) -> bytes:
        return bytes([87])

    def encode(self, first: int, values: Signal) -> list[Notification]:
        now_s = first / self.recipe.rate_hz
        if self.recipe.has_intervals:
            return self._encode_beats(now_s, self.picked(values, STREAMS[INTERVALS])[:, 0])
        if now_s < self._notified_s + 1:
            return []
        bpm, interval_ms = self.picked(values, [*STREAMS[RATE], *STREAMS[INTERVALS]])[0]
        interval_s = interval_ms / 1000 if interval_ms else 60 / max(bpm, 1)
        interval_s = min(max(interval_s, self.SHORTEST_INTERVAL_S), 60)
        if now_s > self._notified_s + 2:
            self._last_beat_s = now_s - interval_s
        self._notified_s = now_s
        beats = min(int((now_s - self._last_beat_s) / interval_s + 1e-9), self.MOST_INTERVALS)
        self._last_beat_s += beats * interval_s
        return [_measurement(bpm or 60 / interval_s, [interval_s] * beats)]

    def _encode_beats(self, now_s: float, samples_ms: np.ndarray) -> list[Notification]:
        """Send the recording's very beats."""
        self._waiting_ms += samples_ms[samples_ms > 0].tolist()
        if now_s < self._notified_s + 1:
            return []
        intervals_s = [interval_ms / 1000 for interval_ms in self._waiting_ms]
        self._notified_s, self._waiting_ms = now_s, []
        return [_measurement(60 / intervals_s[-1] if intervals_s else 60, intervals_s)]


def _measurement(bpm: float, intervals_s: list[float]) -> Notification:
    flags = CONTACT | CONTACT_SUPPORTED | (HAS_INTERVALS if intervals_s else 0)
    ticks = [min(round(interval_s * TICKS_PER_S), 0xFFFF) for interval_s in intervals_s]
    rate = int(np.clip(round(bpm), 0, 255))
    return MEASUREMENT, struct.pack(f"<BB{len(ticks)}H", flags, rate, *ticks)


class HeartRateDriver(Driver):
    """Gives the rate at each notification's arrival, and each interval at the beat that ends it.

    Without skin contact, and in a notification that has no interval, the value is missing.
    """

    name = "heart-rate"
    twin = HeartRateTwin
    service = SERVICE
    marker = MEASUREMENT
    streams = STREAMS
    packet_interval_s = 1.0

    def __init__(self, recipe: Recipe, config: SensorConfig, counts: LinkCounts) -> None:
        super().__init__(recipe, config, counts)
        self._last_beat_s: float | None = None

    def characteristics(self, wanted: Collection[int]) -> list[str]:
        return [MEASUREMENT]

    async def start(self, client: BleakClient, wanted: Collection[int]) -> None:
        if not self.recipe.has_intervals:
            nearest_rate([1], self.recipe.rate_hz, "heart rate")

    def decode(self, packets: Sequence[Packet]) -> dict[int, Samples]:
        rates: list[tuple[float, float]] = []
        intervals: list[tuple[float, float]] = []
        for _, data, arrival_s in packets:
            try:
                bpm, contact, intervals_ms = parse_heart_rate(data)
            except ValueError:
                self.counts.malformed += 1
                continue
            self.counts.samples += max(len(intervals_ms), 1)
            is_worn = contact is not False and bpm > 0
            rates.append((arrival_s, bpm if is_worn else math.nan))
            if is_worn and any(intervals_ms):
                beats_s = self._beat_times_s(intervals_ms, arrival_s)
                intervals += zip(beats_s, intervals_ms, strict=True)
            else:
                intervals.append((arrival_s, math.nan))
        return {RATE: _samples(rates), INTERVALS: _samples(intervals)} if rates else {}

    def _beat_times_s(self, intervals_ms: list[float], arrival_s: float) -> list[float]:
        """Lay the intervals end to end after the last beat, as long as that fits the arrival."""
        offsets_s = [offset_ms / 1000 for offset_ms in itertools.accumulate(intervals_ms)]
        total_s = offsets_s[-1]
        start_s = arrival_s - total_s
        if self._last_beat_s is not None:
            delay_s = start_s - self._last_beat_s
            if delay_s > LONGEST_BEAT_DELAY_S:
                self.counts.lost_samples += round(delay_s * len(offsets_s) / total_s)
            elif delay_s >= 0:
                start_s = self._last_beat_s
            else:
                start_s = max(start_s, self._last_beat_s - BEAT_SLEW_SHARE * offsets_s[0])
        self._last_beat_s = start_s + total_s
        return [start_s + offset_s for offset_s in offsets_s]


def _samples(rows: list[tuple[float, float]]) -> Samples:
    table = np.array(rows)
    return Samples(table[:, 0], table[:, 1:].astype(np.float32))
