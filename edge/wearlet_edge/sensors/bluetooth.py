"""Find, claim and connect a real sensor, and never another device."""

import asyncio
import contextlib
import os
import socket
import sys
import time
from collections.abc import AsyncIterator, Collection, Iterable
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING

from bleak import BleakClient
from bleak.backends.device import BLEDevice
from bleak.exc import BleakError
from bleak.uuids import normalize_uuid_16

from wearlet_edge.errors import LinkLostError, SensorError
from wearlet_edge.sensors.devices import Device, DeviceMemory, listed
from wearlet_edge.sensors.pacing import Alarm
from wearlet_edge.sensors.radio import (
    LINK_ERRORS,
    STOP_TIMEOUT_S,
    Connection,
    DropCallback,
    NotAdvertisingError,
    SensorTest,
)
from wearlet_edge.sensors.scanner import SharedScanner, Sighting, unavailable

if TYPE_CHECKING:
    from wearlet_edge.sensors.bluez import BlueZ, ConnectedDevice

SCAN_S = 10.0
# After the first match by name, listen this long for a second device that matches too.
RIVAL_SCAN_S = 2.0
CONNECT_TIMEOUT_S = 45.0
# A device that matched by name but was no sensor is left alone this long. It may be reflashed.
PASS_OVER_S = 600.0
# Mice and keyboards offer the human interface service.
INPUT_DEVICE_SERVICE = normalize_uuid_16(0x1812)


class Adapter:
    """The host's adapter, which all links of a process share. They connect in turn."""

    def __init__(self) -> None:
        self.scanner = SharedScanner()
        self.turn = asyncio.Lock()
        self.passed_over_until_s: dict[str, float] = {}
        self.awaited: set[Alarm] = set()


class _Search:
    """Sorts the devices that answer to a target into candidates and those that must be left alone.

    `own` is the device that was used for this target before, if there was one.
    """

    def __init__(self, target: str, own: Device | None, passed_over: Collection[str]) -> None:
        self.target, self.own = target, own
        self.candidates: dict[Device, Sighting | ConnectedDevice] = {}
        self.strangers: set[Device] = set()
        self.no_sensors: set[Device] = set()
        self._passed_over = passed_over

    def is_certain(self, device: Device) -> bool:
        """Tell whether no other device could be meant."""
        return self.own.is_same(device) if self.own else device.has_address(self.target)

    def consider(self, found: "Sighting | ConnectedDevice", could_be_sensor: bool) -> None:
        device = found.device
        if self.is_certain(device):
            self.candidates = {device: found}
        elif not device.answers_to(self.target) or self.is_settled:
            return
        elif not could_be_sensor or device.address in self._passed_over:
            self.no_sensors.add(device)
        elif self.own:
            self.strangers.add(device)
        else:
            # A name can arrive in parts, so an address may have been seen under another.
            others = self.candidates.items()
            self.candidates = {seen: how for seen, how in others if seen.address != device.address}
            self.candidates[device] = found

    @property
    def is_settled(self) -> bool:
        return any(map(self.is_certain, self.candidates))

    def chosen(self, how_to_change: str) -> "Sighting | ConnectedDevice":
        """Return the one candidate. Raises NotAdvertisingError for none, and SensorError for several."""
        if not self.candidates:
            raise NotAdvertisingError(self._why_none(how_to_change))
        # A whole name beats the start of a longer one.
        whole_name = self.target.casefold()
        exact = [device for device in self.candidates if device.name.casefold() == whole_name]
        best = exact or list(self.candidates)
        if len(best) > 1:
            raise SensorError(
                f"'{self.target}' matches several devices: {listed(best)}. Use the address"
            )
        return self.candidates[best[0]]

    def _why_none(self, how_to_change: str) -> str:
        if self.own and self.strangers:
            return (
                f"refusing {listed(sorted(self.strangers))}, since the sensor in use is {self.own}, "
                f"which is not advertising. {how_to_change}"
            )
        absent = f"{self.own} is not" if self.own else f"no device '{self.target}' is"
        problem = f"{absent} advertising. Is it on, near and free?"
        if self.no_sensors:
            problem += f" No driver knows {listed(sorted(self.no_sensors))}"
        return problem


class BluetoothRadio:
    """The way to the sensor that `target` names: an address, or the start of a name."""

    real = True
    speed = 1.0
    ended = False

    def __init__(self, target: str, adapter: Adapter, memory: DeviceMemory) -> None:
        self._target, self._adapter, self._memory = target, adapter, memory
        self._claimed_address = ""
        self._claim_socket: socket.socket | None = None

    def now_s(self) -> float:
        return time.monotonic()

    def shown_s(self, steady_s: float) -> float:
        # Looked up each time: a Pi has no clock of its own, and jumps when the network sets it.
        return steady_s + time.time() - time.monotonic()

    def since_s(self, steady_s: float) -> float:
        return time.monotonic() - steady_s

    async def keep_to(self, device: Device) -> None:
        await asyncio.to_thread(self._memory.remember, device)

    def pass_over(self, device: Device) -> None:
        self._adapter.passed_over_until_s[device.address] = time.monotonic() + PASS_OVER_S

    def close(self) -> None:
        if self._claim_socket:
            self._claim_socket.close()
        self._claimed_address, self._claim_socket = "", None

    @contextlib.asynccontextmanager
    async def connection(
        self, on_drop: DropCallback, is_sensor: SensorTest
    ) -> AsyncIterator[Connection]:
        async with AsyncExitStack() as stack:
            bluez, connected = await _open_bluez(stack)
            sighting = await self._find(bluez, connected, is_sensor)
            async with self._adapter.turn, asyncio.timeout(CONNECT_TIMEOUT_S):
                client = await _connect(sighting.handle, on_drop, stack)
            if bluez:
                yield bluez.connection(client, sighting.device, sighting.handle.details["path"])
            else:
                yield Connection(client, sighting.device)

    async def _find(
        self, bluez: "BlueZ | None", connected: Iterable["ConnectedDevice"], is_sensor: SensorTest
    ) -> Sighting:
        remembered = await asyncio.to_thread(self._memory.devices)
        own = next((device for device in remembered if device.answers_to(self._target)), None)
        until_s = self._adapter.passed_over_until_s
        passed_over = [address for address in until_s if until_s[address] > time.monotonic()]
        search = _Search(self._target, own, passed_over)
        for held in connected:
            if held.device.answers_to(self._target) or search.is_certain(held.device):
                could_be = INPUT_DEVICE_SERVICE not in held.services
                search.consider(held, could_be and is_sensor(held.characteristics))
        found = await self._scan(search)
        self._claim(found.device)
        if isinstance(found, Sighting):
            return found
        # After a crash BlueZ still holds the link, and so the sensor does not advertise.
        if found.is_in_use or INPUT_DEVICE_SERVICE in found.services:
            raise LinkLostError(f"{found.device} is in use by another program")
        assert bluez is not None
        await asyncio.wait_for(bluez.disconnect(found), SCAN_S)
        freed = await self._scan(_Search(self._target, found.device, passed_over))
        assert isinstance(freed, Sighting)
        return freed

    async def _scan(self, search: _Search) -> "Sighting | ConnectedDevice":
        """Listen until it is clear which device is meant."""
        failures: list[LinkLostError] = []
        has_news = asyncio.Event()

        def listen(news: Sighting | LinkLostError) -> None:
            if isinstance(news, LinkLostError):
                failures.append(news)
            else:
                search.consider(news, INPUT_DEVICE_SERVICE not in news.services)
            if failures or search.candidates:
                has_news.set()

        if not search.is_settled:
            async with self._adapter.scanner.listening(listen):
                if not search.candidates:
                    with contextlib.suppress(TimeoutError):
                        await asyncio.wait_for(has_news.wait(), SCAN_S)
                if search.candidates and not search.is_settled:
                    await asyncio.sleep(RIVAL_SCAN_S)
        if failures and not search.candidates:
            raise LinkLostError(str(failures[0]))
        return search.chosen(self._memory.how_to_change())

    def _claim(self, device: Device) -> None:
        """Hold a name that only one socket on the machine can have, until the link is closed."""
        if sys.platform != "linux" or device.address == self._claimed_address:
            return
        self.close()
        claim = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        bus = os.environ.get("DBUS_SYSTEM_BUS_ADDRESS", "")[-32:]
        try:
            claim.bind(f"\0wearlet sensor {device.address} {bus}")
        except OSError:
            claim.close()
            raise SensorError(f"{device} is in use by another wearlet process or wearer") from None
        self._claimed_address, self._claim_socket = device.address, claim


async def _open_bluez(stack: AsyncExitStack) -> "tuple[BlueZ | None, list[ConnectedDevice]]":
    """Return our own way to bluetoothd and the devices that it is connected to; on Linux only."""
    if sys.platform != "linux":
        return None, []
    from wearlet_edge.sensors.bluez import open_bluez

    try:
        async with asyncio.timeout(SCAN_S):
            bluez = await stack.enter_async_context(open_bluez())
            return bluez, await bluez.connected_devices()
    except LINK_ERRORS as error:
        raise unavailable(error) from error


async def _connect(handle: BLEDevice, on_drop: DropCallback, stack: AsyncExitStack) -> BleakClient:
    client = BleakClient(handle, on_drop)
    stack.push_async_callback(_disconnect, client)
    try:
        await client.connect()
    except BleakError:
        # It knows BlueZ's passing faults and their cures, but is slow to import.
        from bleak_retry_connector import establish_connection

        await _disconnect(client)
        client = await establish_connection(BleakClient, handle, handle.address, on_drop, 2)
        stack.push_async_callback(_disconnect, client)
    return client


async def _disconnect(client: BleakClient) -> None:
    """Without this, even after a drop, bleak leaks a socket and doubles later packets."""
    with contextlib.suppress(*LINK_ERRORS):
        await asyncio.wait_for(client.disconnect(), STOP_TIMEOUT_S)
