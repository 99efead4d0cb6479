"""The Myo armband: eight EMG channels and an IMU."""

from collections.abc import Collection, Sequence

import numpy as np
from bleak import BleakClient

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

SERVICE, COMMAND, IMU_DATA, *EMG_DATA = (
    f"d506{code}-a904-deb9-4748-2c7f4a124842"
    for code in ("0001", "0401", "0402", "0105", "0205", "0305", "0405")
)
EMG, IMU = 0, 1
RATES_HZ = (200, 50)
STREAMS = (
    [Column(f"emg_{n}", "count") for n in range(1, 9)],
    triad("acc", "g") + triad("gyro", "deg/s"),
)
IMU_STEPS = np.repeat(np.array([1 / 2048, 1 / 16], np.float32), 3)
SET_MODE, SET_SLEEP = b"\x01\x03", b"\x09\x01"
FILTERED_EMG, IMU_ON = 2, 1


class MyoTwin(Twin):
    """Sends EMG if the recipe is for EMG, and motion otherwise."""

    service = SERVICE
    characteristics = {COMMAND: ["write"], **{uuid: ["notify"] for uuid in (IMU_DATA, *EMG_DATA)}}  # noqa: RUF012

    def __init__(self, recipe: Recipe, config: SensorConfig) -> None:
        super().__init__(recipe, config)
        self.samples_per_packet = 1 if recipe.triads() else 2

    def connect(self) -> None:
        self.mode = bytes(3)

    def write(self, characteristic: str, data: bytes) -> list[Notification]:
        self.mode = data[2:] if data.startswith(SET_MODE) else self.mode
        return []

    @property
    def streaming(self) -> bool:
        return any(self.mode)

    def encode(self, first: int, values: Signal) -> list[Notification]:
        if self.mode[EMG]:
            steps = np.clip(np.rint(self.picked(values, STREAMS[EMG])), -128, 127)
            return [(EMG_DATA[first // 2 % 4], steps.astype(np.int8).tobytes())] * (
                len(values) == 2
            )
        steps = np.clip(np.rint(self.picked(values, STREAMS[IMU]) / IMU_STEPS), -32768, 32767)
        return [(IMU_DATA, bytes(8) + row.astype("<i2").tobytes()) for row in steps]


class MyoDriver(Driver):
    """Packets have no stamps. EMG rotates through four characteristics, which shows a loss."""

    name = "myo"
    twin = MyoTwin
    service = SERVICE
    marker = COMMAND
    streams = STREAMS

    def __init__(self, recipe: Recipe, config: SensorConfig, counts: LinkCounts) -> None:
        super().__init__(recipe, config, counts)
        self._clocks = {
            stream: SensorClock(rate_hz, counts) for stream, rate_hz in enumerate(RATES_HZ)
        }
        self._sent = [0, 0]
        self._turn: int | None = None

    def characteristics(self, wanted: Collection[int]) -> list[str]:
        return EMG_DATA * (EMG in wanted) + [IMU_DATA] * (IMU in wanted)

    async def start(self, client: BleakClient, wanted: Collection[int]) -> None:
        for stream in wanted:
            nearest_rate([RATES_HZ[stream]], self.recipe.rate_hz, STREAMS[stream][0].name)
        mode = bytes([FILTERED_EMG * (EMG in wanted), IMU_ON * (IMU in wanted), 0])
        for command in (SET_SLEEP + b"\1", SET_MODE + mode):
            await client.write_gatt_char(COMMAND, command, response=True)

    async def stop(self, client: BleakClient) -> None:
        for command in (SET_MODE + bytes(3), SET_SLEEP + b"\0"):
            await client.write_gatt_char(COMMAND, command, response=True)

    def decode(self, packets: Sequence[Packet]) -> dict[int, Samples]:
        timed = Timed(self._clocks)
        for characteristic, data, arrival_s in packets:
            stream = IMU if characteristic == IMU_DATA else EMG
            if len(data) != (20 if stream == IMU else 16):
                self.counts.malformed += 1
                continue
            if stream == IMU:
                values = np.frombuffer(data, "<i2", offset=8)[None] * IMU_STEPS
            else:
                values = np.frombuffer(data, np.int8).reshape(2, 8).astype(np.float32)
                turn = EMG_DATA.index(characteristic)
                self._sent[EMG] += 0 if self._turn is None else 2 * ((turn - self._turn - 1) % 4)
                self._turn = turn
            self._sent[stream] += len(values)
            timed.add(stream, values, self._sent[stream] / RATES_HZ[stream], arrival_s)
        return timed.samples()
