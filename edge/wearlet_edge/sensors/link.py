"""Keep one sensor connected and streaming."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable
from typing import NamedTuple

from bleak import BleakClient
from bleak.backends.characteristic import BleakGATTCharacteristic
from bleak.exc import BleakError

from wearlet_edge.errors import SensorError
from wearlet_edge.files.matching import Offer, match_channels
from wearlet_edge.recipe import Recipe
from wearlet_edge.sensors.config import SensorConfig
from wearlet_edge.sensors.custom import CustomDriver
from wearlet_edge.sensors.driver import Driver, LinkCounts, Packet
from wearlet_edge.sensors.radio import NotFoundError, Radio
from wearlet_edge.signal.samples import Samples

# BlueZ can leave any call unanswered, for instance while it waits for a pairing agent.
GATT_TIMEOUT_S = 15.0
STOP_TIMEOUT_S = 2.0
# A dead bluetoothd leaves the link looking connected, so silence is the only sign.
SILENCE_S = 5.0
FIRST_BACK_OFF_S, LONGEST_BACK_OFF_S = 0.1, 30.0

log = logging.getLogger("wearlet")


class Route(NamedTuple):
    """Which columns of one of a driver's streams feed which channels, and by what factors."""

    columns: list[int]
    channels: list[str]
    factors: list[float]


class Link:
    """Connects, and reconnects after a drop or a silence. `drain` gives what has arrived.

    `recipe` holds just the channels that are wanted of this sensor.
    """

    def __init__(
        self, prefix: str, target: str, radio: Radio, config: SensorConfig, recipe: Recipe
    ) -> None:
        self.prefix, self.target, self.radio = prefix, target, radio
        self.counts = LinkCounts()
        self.routes: dict[int, Route] = {}
        self.state = "connecting"
        self.last_arrival_s = 0.0
        self._config, self._recipe = config, recipe
        self._driver: Driver | None = None
        self._inbox: list[Packet] = []
        self._lost = asyncio.Event()
        self._silent_at_s = 0.0

    async def run(self, on_change: Callable[["Link", str], None], *, patient: bool) -> None:
        """Stream until cancelled or a simulation ends. Unless `patient`, a first failure raises."""
        back_off_s = FIRST_BACK_OFF_S
        while not self.radio.ended:
            packets = self.counts.packets
            try:
                await self._stream(on_change)
                reason = "disconnected" if self.state == "streaming" else "silent"
            except (BleakError, OSError, EOFError, NotFoundError) as error:
                reason = str(error) or "a Bluetooth call timed out"
                if not (patient or self.counts.packets):
                    raise SensorError(f"cannot connect to {self.target}: {reason}") from error
            self.state = "ended" if self.radio.ended else "lost"
            on_change(self, reason)
            fruitless = self.counts.packets == packets
            if fruitless and not (patient or packets or self.radio.ended):
                raise SensorError(f"{self.target} connected, but sent no data")
            back_off_s = min(2 * back_off_s, LONGEST_BACK_OFF_S) if fruitless else FIRST_BACK_OFF_S
            if not self.radio.ended:
                await asyncio.sleep(back_off_s)

    async def _stream(self, on_change: Callable[["Link", str], None]) -> None:
        client = await self.radio.connect(self.target, lambda _: self._lost.set())
        # The callback also fires for failed attempts on the way to this connection.
        self._lost.clear()
        driver = None
        try:
            async with asyncio.timeout(GATT_TIMEOUT_S):
                driver = self._pick_driver(client)
                self.routes = self._route(driver)
                for characteristic in driver.characteristics(self.routes):
                    await client.start_notify(characteristic, self._on_packet)
                await driver.start(client, self.routes, self._recipe.rate_hz)
            self._driver, self.state = driver, "streaming"
            self._silent_at_s = time.monotonic() + SILENCE_S + driver.first_data_s
            self.counts.connections += 1
            on_change(self, driver.name)
            await self._lost.wait()
            on_change(self, "")  # lets the last packets be drained
        finally:
            self._driver = None
            self._inbox.clear()
            # Without a disconnect, even after a drop, bleak leaks a socket and doubles packets.
            stops = [driver.stop] if driver and client.is_connected else []
            for step in (*stops, BleakClient.disconnect):
                with contextlib.suppress(BleakError, OSError, EOFError, SensorError):
                    await asyncio.wait_for(step(client), STOP_TIMEOUT_S)

    def _pick_driver(self, client: BleakClient) -> Driver:
        layout = self._config.layout_for(self._recipe)
        if client.services.get_characteristic(layout.characteristic) is None:
            raise SensorError(f"{self.target} has no characteristic {layout.characteristic}")
        return CustomDriver(self.counts, layout)

    def _route(self, driver: Driver) -> dict[int, Route]:
        offers = [Offer(self.target, self.prefix, columns) for columns in driver.streams]
        routes: dict[int, Route] = {}
        for name, match in zip(
            self._recipe.channels, match_channels(self._recipe, offers), strict=True
        ):
            route = routes.setdefault(match.offer, Route([], [], []))
            route.columns.append(match.column)
            route.channels.append(name)
            route.factors.append(match.factor)
        return routes

    def _on_packet(self, characteristic: BleakGATTCharacteristic, data: bytearray) -> None:
        self._inbox.append(Packet(characteristic.uuid, bytes(data), self.radio.now_s()))

    def drain(self) -> dict[int, Samples]:
        """Return the wanted columns of what has arrived, by stream; notice a silence."""
        if self._driver is None:
            return {}
        packets, self._inbox = self._inbox, []
        try:
            streams = self._driver.decode(packets) if packets else {}
        except SensorError as error:
            raise SensorError(f"{self.target}: {error}") from error
        self.counts.packets += len(packets)
        if streams:
            self.last_arrival_s = packets[-1].arrival_s
            self._silent_at_s = time.monotonic() + SILENCE_S
        elif time.monotonic() > self._silent_at_s:
            self.state = "silent"
            self._lost.set()
        return {
            stream: Samples(time_s, values.take(self.routes[stream].columns, axis=1))
            for stream, (time_s, values) in streams.items()
            if stream in self.routes
        }
