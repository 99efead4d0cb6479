"""Polar H10 and Verity Sense, through Polar's measurement data service."""

import asyncio
import struct
from collections.abc import Collection, Sequence

import numpy as np
from bleak import BleakClient

from wearlet_edge.errors import LinkLostError, SensorError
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
from wearlet_edge.sensors.drivers import polar_frames as pmd
from wearlet_edge.signal.samples import Samples, Signal

SERVICE, CONTROL, DATA = (f"fb005c8{digit}-02e7-f387-1cad-8acd2d8df0c8" for digit in "012")
LIST_SETTINGS, START, STOP = 1, 2, 3
FEATURES, REPLY = 0x0F, 0xF0
UNSUPPORTED, ALREADY_IN_STATE, BAD_RATE, BAD_MTU = 3, 6, 8, 10
STATUSES = {
    UNSUPPORTED: "it is not supported",
    BAD_RATE: "the rate is not supported",
    BAD_MTU: "the link's MTU is too small",
    12: "the sensor is in the wrong mode",
    13: "the sensor is on its charger",
}
COLUMNS = {
    pmd.ECG: [Column("ecg", "uV")],
    pmd.PPG: [Column(name, "count") for name in ("ppg", "ppg_2", "ppg_3", "ambient")],
    pmd.ACC: triad("acc", "mg"),
    pmd.GYRO: triad("gyro", "deg/s"),
}
# Some Verity firmware lists this rate for PPG, but sends at the other.
PHANTOM_PPG_HZ, REAL_PPG_HZ = 135, 55


class PolarTwin(Twin):
    """Has what the H10 and the Verity Sense have between them, at the played rate."""

    service = SERVICE
    characteristics = {CONTROL: ["read", "write", "indicate"], DATA: ["notify"]}  # noqa: RUF012
    samples_per_packet = 12
    # The frame type and the factor of each measurement.
    FORMATS = {  # noqa: RUF012
        pmd.ECG: (0, 1.0),
        pmd.PPG: (pmd.COMPRESSED, 1.0),
        pmd.ACC: (pmd.COMPRESSED, 2.44e-4),
        pmd.GYRO: (pmd.COMPRESSED, 0.07),
    }
    EPOCH_NS = 599_616_000 * 10**9  # an H10 wakes up on the first day of 2019

    def __init__(self, recipe: Recipe, config: SensorConfig) -> None:
        super().__init__(recipe, config)
        self.rates_hz = {kind: [round(recipe.rate_hz)] for kind in COLUMNS}
        # Like the real one, it streams on through a disconnection until it is told to stop.
        self.started: dict[int, pmd.Settings] = {}

    def read(self, characteristic: str) -> bytes:
        return bytes([FEATURES, sum(1 << kind for kind in self.rates_hz), 0])

    def write(self, characteristic: str, data: bytes) -> list[Notification]:
        command, kind = data[:2]
        status, parameters = 0, b""
        if kind not in self.rates_hz:
            status = UNSUPPORTED
        elif command == LIST_SETTINGS:
            rates: list[float] = list(self.rates_hz[kind])
            parameters = pmd.pack_settings(
                {pmd.RATE: rates, pmd.RESOLUTION: [16], pmd.RANGE: [2, 4, 8]}
            )
        elif (command == START) == (kind in self.started):
            status = ALREADY_IN_STATE
        elif command == START:
            self.started[kind] = pmd.parse_settings(data[2:])
            parameters = pmd.pack_settings({pmd.FACTOR: [self.FORMATS[kind][1]]})
        else:
            del self.started[kind]
        head = bytes([REPLY, command, kind, status])
        parts = [b"\1" + parameters[:4], b"\0" + parameters[4:]]
        return [(CONTROL, head + part) for part in ([b""] if status else parts)]

    @property
    def streaming(self) -> bool:
        return bool(self.started)

    def encode(self, first: int, values: Signal) -> list[Notification]:
        stamp_ns = self.EPOCH_NS + round((first + len(values) - 1) / self.recipe.rate_hz * 1e9)
        frames = []
        for kind in self.started:
            frame, factor = self.FORMATS[kind]
            steps = self.picked(values, COLUMNS[kind]) / (factor * (1000 if kind == pmd.ACC else 1))
            payload = pmd.encode_payload(kind, frame, np.rint(steps).astype(np.int64))
            frames.append((DATA, pmd.HEADER.pack(kind, stamp_ns, frame) + payload))
        return frames


class PolarDriver(Driver):
    """A stream's number is Polar's code for the measurement."""

    name = "polar"
    twin = PolarTwin
    service = SERVICE
    marker = CONTROL
    needs_pairing = True
    first_data_s = 35.0  # an H10 has been seen to start half a minute late

    def __init__(self, recipe: Recipe, config: SensorConfig, counts: LinkCounts) -> None:
        super().__init__(recipe, config, counts)
        self.streams = [COLUMNS.get(kind, []) for kind in range(max(COLUMNS) + 1)]
        self._replies: asyncio.Queue[bytes] = asyncio.Queue(16)
        self._running: dict[int, tuple[float, SensorClock]] = {}

    async def probe(self, client: BleakClient) -> None:
        mask = (await client.read_gatt_char(CONTROL) + b"\0\0")[1]
        self.streams = [
            columns if mask >> kind & 1 else [] for kind, columns in enumerate(self.streams)
        ]

    def characteristics(self, wanted: Collection[int]) -> list[str]:
        return [DATA]

    def _on_reply(self, _: object, data: bytearray) -> None:
        if len(data) >= 4 and data[0] == REPLY and not self._replies.full():
            self._replies.put_nowait(bytes(data))

    async def _command(self, client: BleakClient, *command: int) -> tuple[int, bytes]:
        await client.write_gatt_char(CONTROL, bytes(command), response=True)
        parameters = b""
        while True:
            reply = await self._replies.get()
            if tuple(reply[1:3]) == command[:2]:
                parameters += reply[5:]
                if reply[3] or not any(reply[4:5]):
                    return reply[3], parameters

    async def _settings(self, client: BleakClient, *command: int) -> pmd.Settings:
        status, parameters = await self._command(client, *command)
        if status == ALREADY_IN_STATE:  # left running by a process that died
            await self._command(client, STOP, command[1])
            status, parameters = await self._command(client, *command)
        if status:
            reason = STATUSES.get(status, f"status {status}")
            problem = f"it will not send {COLUMNS[command[1]][0].name}: {reason}"
            raise LinkLostError(problem) if status == BAD_MTU else SensorError(problem)
        try:
            return pmd.parse_settings(parameters)
        except ValueError as error:
            raise SensorError(str(error)) from error

    async def start(self, client: BleakClient, wanted: Collection[int]) -> None:
        await client.start_notify(CONTROL, self._on_reply)
        for kind in wanted:
            offered = await self._settings(client, LIST_SETTINGS, kind)
            if not offered.get(pmd.RATE):
                raise SensorError(f"it lists no rate for {COLUMNS[kind][0].name}")
            rate_hz = nearest_rate(
                [*map(int, offered[pmd.RATE])], self.recipe.rate_hz, COLUMNS[kind][0].name
            )
            keys = pmd.RESOLUTION, pmd.RANGE, pmd.CHANNELS
            chosen: pmd.Settings = {
                pmd.RATE: [rate_hz],
                **{key: [max(offered[key])] for key in keys if offered.get(key)},
            }
            started = await self._settings(client, START, kind, *pmd.pack_settings(chosen))
            rate_hz = REAL_PPG_HZ if (kind, rate_hz) == (pmd.PPG, PHANTOM_PPG_HZ) else rate_hz
            self._running[kind] = (
                (started.get(pmd.FACTOR) or [1.0])[0],
                SensorClock(rate_hz, self.counts),
            )

    async def stop(self, client: BleakClient) -> None:
        for kind in self._running:
            await self._command(client, STOP, kind)

    def decode(self, packets: Sequence[Packet]) -> dict[int, Samples]:
        timed = Timed({kind: clock for kind, (_, clock) in self._running.items()})
        for _, data, arrival_s in packets:
            try:
                kind, stamp_ns, frame = pmd.HEADER.unpack_from(data)
                if (kind := kind & 0x3F) in self._running:
                    values = pmd.decode_payload(
                        kind, frame, data[pmd.HEADER.size :], self._running[kind][0]
                    )
                    timed.add(kind, values, stamp_ns / 1e9, arrival_s)
            except (ValueError, struct.error):
                self.counts.malformed += 1
        return timed.samples()
