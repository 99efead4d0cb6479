"""Find, claim and connect real sensors, one connection attempt at a time."""

import asyncio
import contextlib
import os
import socket
import sys
import time
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from typing import TYPE_CHECKING, NamedTuple, Protocol

from bleak import BleakClient
from bleak.backends.device import BLEDevice
from bleak.exc import BleakError

from wearlet_edge.errors import LinkLostError, SensorError
from wearlet_edge.sensors.scanner import SharedScanner, Sighting

if TYPE_CHECKING:
    from wearlet_edge.sensors.bluez import BlueZ

SCAN_S = 10.0
# After the first match by name, listen this long for a second device that matches too.
RIVAL_SCAN_S = 2.0
CONNECT_TIMEOUT_S = 45.0
STOP_TIMEOUT_S = 3.0
LINK_ERRORS = (BleakError, OSError, EOFError, LinkLostError)


class Connection(NamedTuple):
    """A connected client; on Linux with our own way to bluetoothd, and the device's path there."""

    client: BleakClient
    bluez: "BlueZ | None" = None
    path: str = ""


class Radio(Protocol):
    """Where a link's sensor is. `speed` is how much faster than real time its clock runs."""

    real: bool
    speed: float
    ended: bool

    def now_s(self) -> float:
        """Return the steady clock that packets are stamped with."""

    def shown_s(self, steady_s: float) -> float:
        """Turn a time on the steady clock into the time that users see."""

    def since_s(self, steady_s: float) -> float:
        """Return the real time that has passed since a time on the steady clock."""

    def connection(
        self, target: str, claims: AsyncExitStack, on_drop: Callable[[BleakClient], None]
    ) -> AbstractAsyncContextManager[Connection]:
        """Connect for a while. `claims` outlasts reconnections, and is the link's identity."""


def matching(devices: Iterable[tuple[str, str]], target: str) -> list[str]:
    """Return the addresses among (address, name) that `target` is, or else begins the name of."""
    wanted = target.casefold()
    return [
        a for a, name in devices if a.casefold() == wanted or name.casefold().startswith(wanted)
    ]


def _rotates(device: BLEDevice) -> bool:
    properties = device.details.get("props", {}) if isinstance(device.details, dict) else {}
    return properties.get("AddressType") == "random" and device.address[0].upper() not in "CDEF"


class BluetoothRadio:
    """The host's adapter, shared by all links of a process."""

    real = True
    speed = 1.0
    ended = False
    now_s = staticmethod(time.monotonic)

    def __init__(self) -> None:
        self.scanner = SharedScanner()
        self._turn = asyncio.Lock()
        # Once found, a link keeps to its device: when that is off, a neighbour's may match alone.
        self._pinned: dict[AsyncExitStack, str] = {}
        self._claimed: dict[AsyncExitStack, tuple[str, socket.socket]] = {}

    def shown_s(self, steady_s: float) -> float:
        # Looked up each time: a Pi has no clock of its own, and jumps when the network sets it.
        return steady_s + time.time() - time.monotonic()

    def since_s(self, steady_s: float) -> float:
        return time.monotonic() - steady_s

    @contextlib.asynccontextmanager
    async def connection(
        self, target: str, claims: AsyncExitStack, on_drop: Callable[[BleakClient], None]
    ) -> AsyncIterator[Connection]:
        async with AsyncExitStack() as stack:
            wanted = self._pinned.get(claims, target)
            bluez = await self._free(wanted, claims, stack) if sys.platform == "linux" else None
            device = await self._find(wanted, settled=claims in self._pinned)
            self._claim(device.address, claims)
            self._pinned[claims] = (device.name or target) if _rotates(device) else device.address
            async with self._turn, asyncio.timeout(CONNECT_TIMEOUT_S):
                client = await self._connect(device, on_drop, stack)
            yield Connection(client, bluez, device.details["path"] if bluez else "")

    async def _connect(
        self, device: BLEDevice, on_drop: Callable[[BleakClient], None], stack: AsyncExitStack
    ) -> BleakClient:
        async def disconnect(client: BleakClient) -> None:
            # Without this, even after a drop, bleak leaks a socket and doubles later packets.
            with contextlib.suppress(*LINK_ERRORS):
                await asyncio.wait_for(client.disconnect(), STOP_TIMEOUT_S)

        client = BleakClient(device, on_drop)
        stack.push_async_callback(disconnect, client)
        try:
            await client.connect()
        except BleakError:
            # It knows BlueZ's passing faults and their cures, but is slow to import.
            from bleak_retry_connector import establish_connection

            await disconnect(client)
            client = await establish_connection(BleakClient, device, device.address, on_drop, 2)
            stack.push_async_callback(disconnect, client)
        return client

    async def _free(self, wanted: str, claims: AsyncExitStack, stack: AsyncExitStack) -> "BlueZ":
        """After a crash BlueZ still holds the link, and the sensor does not advertise."""
        from wearlet_edge.sensors.bluez import open_bluez

        try:
            async with asyncio.timeout(SCAN_S):
                bluez = await stack.enter_async_context(open_bluez())
                held = {device.address: device for device in await bluez.connected_devices()}
        except LINK_ERRORS as error:
            raise LinkLostError(
                f"Bluetooth is not available ({error}). `wearlet doctor` says why"
            ) from error
        found = matching(((address, device.name) for address, device in held.items()), wanted)
        _refuse_several(wanted, {address: held[address].name for address in found})
        for address in found:
            self._claim(address, claims)
            await asyncio.wait_for(bluez.disconnect(held[address]), SCAN_S)
        return bluez

    def _claim(self, address: str, claims: AsyncExitStack) -> None:
        """Hold a name that only one socket on the machine can have, until the process ends."""
        if sys.platform != "linux" or self._claimed.get(claims, "_")[0] == address:
            return
        claim = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        bus = os.environ.get("DBUS_SYSTEM_BUS_ADDRESS", "")[-32:]
        try:
            claim.bind(f"\0wearlet sensor {address} {bus}")
        except OSError:
            claim.close()
            raise SensorError(f"{address} is in use by another wearlet process or wearer") from None
        if claims in self._claimed:
            self._claimed[claims][1].close()
        else:
            claims.callback(lambda: self._claimed.pop(claims)[1].close())
        self._claimed[claims] = address, claim

    async def _find(self, wanted: str, settled: bool) -> BLEDevice:
        found: dict[str, Sighting] = {}
        news: asyncio.Future[LinkLostError | None] = asyncio.get_running_loop().create_future()

        def listen(sighting: Sighting | LinkLostError) -> None:
            if isinstance(sighting, Sighting):
                if not matching([(sighting.device.address, sighting.name)], wanted):
                    return
                found[sighting.device.address] = sighting
            if not news.done():
                news.set_result(None if found else LinkLostError(str(sighting)))

        async with self.scanner.listening(listen):
            await asyncio.wait([news], timeout=SCAN_S)
            if found and not settled and wanted.upper() not in found:
                await asyncio.sleep(RIVAL_SCAN_S)
        if not found:
            absent = NotAdvertisingError(
                f"no device '{wanted}' is advertising. Is it on, near and free?"
            )
            raise (news.done() and news.result()) or absent
        # A whole name beats the start of a longer one.
        exact = {a: s for a, s in found.items() if s.name.casefold() == wanted.casefold()} or found
        _refuse_several(wanted, {address: sighting.name for address, sighting in exact.items()})
        return next(iter(exact.values())).device


class NotAdvertisingError(LinkLostError):
    """A whole scan passed without the device, so there is no need to wait before the next."""


def _refuse_several(wanted: str, names: dict[str, str]) -> None:
    if len(names) > 1:
        listed = ", ".join(f"{name} at {address}" for address, name in names.items())
        raise SensorError(f"'{wanted}' matches several devices: {listed}. Use the address")
