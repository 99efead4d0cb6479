"""A bleak backend straight on a simulated sensor: no radio and no D-Bus."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from bleak import BleakClient
from bleak.backends.characteristic import BleakGATTCharacteristic
from bleak.backends.client import BaseBleakClient, NotifyCallback
from bleak.backends.service import BleakGATTService, BleakGATTServiceCollection
from bleak.exc import BleakError

from wearlet_edge.sensors.devices import Device
from wearlet_edge.sensors.driver import Twin
from wearlet_edge.sensors.drivers.standard import BATTERY_LEVEL
from wearlet_edge.sensors.radio import Connection, DropCallback, SensorTest
from wearlet_edge.signal.samples import Block, Signal

NAME = "the simulated sensor"
MTU = 247
# A recording's long pauses are not waited out.
LONGEST_PAUSE_S = 1.0


class PlayedPacket(NamedTuple):
    """What a twin senses at once: `values` from sample number `first` on, the last at `time_s`."""

    time_s: float
    first: int
    values: Signal


def in_packets(blocks: Iterable[Block], rate_hz: float, per_packet: int) -> Iterator[PlayedPacket]:
    """Cut conditioned signal into packets. The last before a gap may be short."""
    zero_s: float | None = None
    held: Signal = np.empty((0, 0), np.float32)
    run_start_s, run_first, sent = 0.0, 0, 0

    def packet(values: Signal) -> PlayedPacket:
        last_s = run_start_s + (sent + len(values) - 1) / rate_hz
        return PlayedPacket(last_s, run_first + sent, values)

    for block in blocks:
        if zero_s is None or block.fresh:
            if len(held):
                yield packet(held)
            run_start_s = block.start_s(rate_hz)
            if zero_s is None:
                zero_s = run_start_s
            run_first = round((run_start_s - zero_s) * rate_hz)
            held, sent = block.values, 0
        else:
            held = np.concatenate([held, block.values])
        while len(held) >= per_packet:
            yield packet(held[:per_packet])
            held, sent = held[per_packet:], sent + per_packet
    if len(held):
        yield packet(held)


class SimulatedRadio:
    """Plays conditioned signal through a twin, once. Its clock is the recording's own.

    With `on_wall_clock`, the times that users see begin at the present.
    """

    real = False

    def __init__(
        self, twin: Twin, blocks: Iterable[Block], speed: float, on_wall_clock: bool = False
    ) -> None:
        self.speed = speed
        self.ended = False
        self.twin = twin
        self._packets = in_packets(blocks, twin.recipe.rate_hz, twin.samples_per_packet)
        self._now_s: float | None = None
        self._sent_at_s = 0.0
        self._on_wall_clock = on_wall_clock
        self._offset_s: float | None = None
        self._failure: Exception | None = None

    def now_s(self) -> float:
        if self._failure:
            raise self._failure
        return self._now_s or 0.0

    def shown_s(self, steady_s: float) -> float:
        if self._on_wall_clock and self._offset_s is None and self._now_s is not None:
            self._offset_s = time.time() - self._now_s
        return steady_s + (self._offset_s or 0.0)

    def since_s(self, steady_s: float) -> float:
        played_s = (self._now_s or 0.0) - steady_s
        return played_s / self.speed + time.monotonic() - self._sent_at_s

    @contextlib.asynccontextmanager
    async def connection(
        self, on_drop: DropCallback, is_sensor: SensorTest
    ) -> AsyncIterator[Connection]:
        async with BleakClient(NAME, on_drop, backend=SimulatedBackend, radio=self) as client:
            yield Connection(client, Device(NAME, ""))

    async def keep_to(self, device: Device) -> None:
        """There is no other device."""

    def pass_over(self, device: Device) -> None:
        """There is no other device."""

    def close(self) -> None:
        """No one else can want this sensor."""

    async def play(self, notify: Callable[[str, bytes], None]) -> None:
        """Send each packet when it is due."""
        loop = asyncio.get_running_loop()
        due_s = loop.time()
        try:
            for time_s, first, values in self._packets:
                if self._now_s is not None:
                    longest_s = LONGEST_PAUSE_S + 1 / self.speed
                    due_s += min(max(time_s - self._now_s, 0) / self.speed, longest_s)
                await asyncio.sleep(due_s - loop.time())
                self._now_s, self._sent_at_s = time_s, time.monotonic()
                for characteristic, data in self.twin.encode(first, values):
                    notify(characteristic, data)
        except Exception as error:  # a bad row of the file: the link must hear of it
            self._failure = error
        self.ended = True


class SimulatedBackend(BaseBleakClient):
    """As much of GATT as a driver needs."""

    def __init__(self, address: Any, radio: SimulatedRadio, **options: Any) -> None:
        super().__init__(address, **options)
        self._radio = radio
        self._callbacks: dict[str, NotifyCallback] = {}
        self._player: asyncio.Task[None] | None = None

    @property
    def mtu_size(self) -> int:
        return MTU

    @property
    def is_connected(self) -> bool:
        return self.services is not None

    async def connect(self, pair: bool, **kwargs: Any) -> None:
        twin = self._radio.twin
        twin.connect()
        self.services = BleakGATTServiceCollection()
        service = BleakGATTService(None, 0, twin.service)
        self.services.add_service(service)
        for handle, (uuid, properties) in enumerate(twin.characteristics.items(), 1):
            flags: Any = properties
            self.services.add_characteristic(
                BleakGATTCharacteristic(None, handle, uuid, flags, lambda: MTU - 3, service)
            )

    async def disconnect(self) -> None:
        self.services = None
        if self._player:
            self._player.cancel()
            await asyncio.wait([self._player])

    async def pair(self, *args: Any, **kwargs: Any) -> None:
        """A simulated sensor accepts anyone."""

    async def unpair(self) -> None:
        """A simulated sensor keeps no bond."""

    async def read_gatt_char(
        self, characteristic: BleakGATTCharacteristic, **kwargs: Any
    ) -> bytearray:
        return bytearray(self._radio.twin.read(characteristic.uuid))

    async def write_gatt_char(
        self, characteristic: BleakGATTCharacteristic, data: Any, response: bool
    ) -> None:
        for reply in self._radio.twin.write(characteristic.uuid, bytes(data)):
            self._notify(*reply)
        self._play_if_asked()

    async def read_gatt_descriptor(self, descriptor: Any, **kwargs: Any) -> bytearray:
        raise BleakError("a simulated sensor has no descriptors")

    async def write_gatt_descriptor(self, descriptor: Any, data: Any) -> None:
        raise BleakError("a simulated sensor has no descriptors")

    async def start_notify(
        self, characteristic: BleakGATTCharacteristic, callback: NotifyCallback, **kwargs: Any
    ) -> None:
        self._callbacks[characteristic.uuid] = callback
        if characteristic.uuid != BATTERY_LEVEL:
            self._play_if_asked()

    async def stop_notify(self, characteristic: BleakGATTCharacteristic) -> None:
        self._callbacks.pop(characteristic.uuid, None)

    def _play_if_asked(self) -> None:
        if self._player is None and self._radio.twin.streaming:
            self._player = asyncio.create_task(self._radio.play(self._notify))
            self._player.add_done_callback(self._drop)

    def _drop(self, player: "asyncio.Task[None]") -> None:
        if self._disconnected_callback:
            self._disconnected_callback()

    def _notify(self, characteristic: str, data: bytes) -> None:
        if callback := self._callbacks.get(characteristic):
            callback(bytearray(data))
