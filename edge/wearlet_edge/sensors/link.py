"""Keep one sensor connected and streaming."""

import asyncio
import contextlib
import logging
import math
import time
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from typing import Literal, NamedTuple

import numpy as np
from bleak import BleakClient
from bleak.exc import BleakError

from wearlet_edge.errors import RecordingError, SensorError
from wearlet_edge.files.matching import Offer, match_channels
from wearlet_edge.recipe import Recipe
from wearlet_edge.sensors.config import SensorConfig
from wearlet_edge.sensors.driver import Driver, LinkCounts, Packet
from wearlet_edge.sensors.drivers.registry import driver_named, drivers
from wearlet_edge.sensors.drivers.standard import BATTERY_LEVEL
from wearlet_edge.sensors.inbox import Inbox
from wearlet_edge.sensors.radio import (
    LINK_ERRORS,
    STOP_TIMEOUT_S,
    Connection,
    NotAdvertisingError,
    Radio,
)
from wearlet_edge.signal.samples import Samples, Times

# BlueZ can leave any call unanswered, for instance while it waits for a pairing agent.
SET_UP_TIMEOUT_S = 30.0
# A dead bluetoothd leaves the link looking connected, so silence is the only sign.
SILENCE_S = 5.0
FIRST_BACK_OFF_S, LONGEST_BACK_OFF_S = 0.05, 10.0

State = Literal["connecting", "streaming", "lost", "ended"]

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
        self.state: State = "connecting"
        self.detail = ""
        self.last_arrival_s = 0.0
        self._config, self._recipe = config, recipe
        self._named_driver = driver_named(config.driver) if config.driver else None
        self._open: tuple[Driver, Inbox] | None = None
        self._lost = asyncio.Event()
        self._silent_at_s: dict[int, float] = {}
        self._fell_silent = False
        self._drained: tuple[list[Packet], Times] | None = None

    async def run(self, on_change: Callable[["Link", bool], None], *, patient: bool) -> None:
        """Stream until cancelled or a simulation ends. Unless `patient`, a first failure raises.

        `on_change` is told whether the state changed, or only the last packets should be drained.
        """
        back_off_s = FIRST_BACK_OFF_S
        async with AsyncExitStack() as claims:
            while not self.radio.ended:
                packets, scanned = self.counts.packets, False
                try:
                    await self._stream(claims, on_change)
                    detail = "it fell silent" if self._fell_silent else "it disconnected"
                except LINK_ERRORS as error:
                    detail = str(error) or "a Bluetooth call timed out"
                    scanned = isinstance(error, NotAdvertisingError)
                if not (patient or self.counts.packets or self.radio.ended):
                    raise SensorError(f"no data from {self.target}: {detail}")
                self._change("ended" if self.radio.ended else "lost", detail, on_change)
                fruitless = self.counts.packets == packets and not scanned
                back_off_s = (
                    min(2 * back_off_s, LONGEST_BACK_OFF_S) if fruitless else FIRST_BACK_OFF_S
                )
                await asyncio.sleep(0 if self.radio.ended else back_off_s)

    def _change(self, state: State, detail: str, on_change: Callable[["Link", bool], None]) -> None:
        changed = (state, detail) != (self.state, self.detail)
        self.state, self.detail = state, detail
        on_change(self, changed)

    async def _stream(
        self, claims: AsyncExitStack, on_change: Callable[["Link", bool], None]
    ) -> None:
        async with AsyncExitStack() as stack:
            connecting = self.radio.connection(self.target, claims, lambda _: self._lost.set())
            connection = await stack.enter_async_context(connecting)
            # The callback also fires for failed attempts on the way to this connection.
            self._lost.clear()
            self._fell_silent = False
            inbox = stack.enter_context(contextlib.closing(Inbox(self.radio.now_s)))
            try:
                async with asyncio.timeout(SET_UP_TIMEOUT_S):
                    driver = await self._set_up(connection, inbox, stack)
            except SensorError as error:
                raise type(error)(f"{self.target}: {error}") from error
            self._open = driver, inbox
            stack.callback(setattr, self, "_open", None)
            self._silent_at_s = dict.fromkeys(
                self.routes, time.monotonic() + SILENCE_S + driver.first_data_s
            )
            self.counts.connections += 1
            self._change("streaming", f"{driver.name} driver", on_change)
            await self._lost.wait()
            on_change(self, False)

    async def _set_up(self, connection: Connection, inbox: Inbox, stack: AsyncExitStack) -> Driver:
        client, bluez, _ = connection
        refusals = []
        for kind in [self._named_driver] if self._named_driver else drivers():
            driver = kind(self._recipe, self._config, self.counts)
            if client.services.get_characteristic(driver.marker):
                if driver.needs_pairing or self._config.pair:
                    await self._pair(connection)
                await driver.probe(client)
                try:
                    self.routes = self._route(driver)
                    break
                except RecordingError:
                    refusals += [column.name for stream in driver.streams for column in stream]
        else:
            raise SensorError(
                f"it offers {', '.join(refusals)}, but the recipe needs {', '.join(self._recipe.channels)}"
                if refusals
                else "no driver knows it. For a board of your own, name its characteristic with --sensor"
            )
        await self._watch_battery(client)
        for uuid in driver.characteristics(self.routes):
            characteristic = client.services.get_characteristic(uuid)
            quiet = not self._config.wake_per_packet
            if (
                bluez
                and characteristic
                and quiet
                and (source := await bluez.acquire_notify(characteristic.obj[0]))
            ):
                inbox.add_socket(uuid, source)
            else:
                await client.start_notify(uuid, inbox.on_packet)

        async def stop() -> None:
            with contextlib.suppress(*LINK_ERRORS, SensorError):
                if client.is_connected:
                    await asyncio.wait_for(driver.stop(client), STOP_TIMEOUT_S)

        stack.push_async_callback(stop)
        await driver.start(client, self.routes)
        return driver

    async def _pair(self, connection: Connection) -> None:
        client, bluez, path = connection
        try:
            async with bluez.pairing_agent(path) if bluez else contextlib.nullcontext():
                await client.pair()
        except (BleakError, NotImplementedError) as error:
            # Many such sensors stream unpaired, and macOS pairs by itself.
            if self._config.pair and isinstance(error, BleakError):
                raise
            log.debug("%s did not pair: %s", self.target, error)

    async def _watch_battery(self, client: BleakClient) -> None:
        def note(_: object, data: bytearray) -> None:
            self.counts.battery_percent = min(data[0], 100) if data else None

        with contextlib.suppress(BleakError):  # it has none, or does not notify
            note(None, await client.read_gatt_char(BATTERY_LEVEL))
            await client.start_notify(BATTERY_LEVEL, note)

    def _route(self, driver: Driver) -> dict[int, Route]:
        turned = [[self._config.turned(column) for column in stream] for stream in driver.streams]
        offers = [
            Offer(self.target, self.prefix, [column for column, _ in stream]) for stream in turned
        ]
        routes: dict[int, Route] = {}
        for name, match in zip(
            self._recipe.channels, match_channels(self._recipe, offers), strict=True
        ):
            route = routes.setdefault(match.offer, Route([], [], []))
            route.columns.append(match.column)
            route.channels.append(name)
            route.factors.append(match.factor * turned[match.offer][match.column][1])
        return routes

    def waited_s(self, sample_s: float) -> float:
        """Return how long ago, in real time, the packet with a sample of the last drain arrived."""
        if not self._drained:
            return float("inf")
        packets, time_s = self._drained
        share = (np.searchsorted(time_s, sample_s - 1e-6) + 1) / len(time_s)
        packet = packets[min(math.ceil(share * len(packets) - 1e-9), len(packets)) - 1]
        return self.radio.since_s(packet.arrival_s)

    def drain(self) -> Sequence[tuple[int, Samples]]:
        """Return the wanted columns of what has arrived, by stream; notice a silent stream."""
        if self._open is None:
            return ()
        driver, inbox = self._open
        drained, now_s = [], time.monotonic()
        if packets := inbox.drain():
            self.counts.packets += len(packets)
            self.last_arrival_s = packets[-1].arrival_s
            try:
                decoded = driver.decode(packets)
            except SensorError as error:
                raise SensorError(f"{self.target}: {error}") from error
            for stream, (time_s, values) in decoded.items():
                if route := self.routes.get(stream):
                    self._silent_at_s[stream], self._drained = now_s + SILENCE_S, (packets, time_s)
                    if route.columns != [*range(values.shape[1])]:
                        values = values.take(route.columns, axis=1)
                    drained.append((stream, Samples(time_s, values)))
        if self.radio.real and now_s > min(self._silent_at_s.values()):
            self._fell_silent = True
            self._lost.set()
        return drained
