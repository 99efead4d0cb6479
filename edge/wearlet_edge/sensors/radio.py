"""Find and connect real sensors: one scanner, and one connection attempt at a time."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from typing import Protocol

from bleak import BleakClient, BleakScanner
from bleak.backends.device import BLEDevice
from bleak.exc import BleakError

from wearlet_edge.errors import SensorError

SCAN_S = 10.0
# After the first match by name, listen this long for a second device that matches too.
RIVAL_SCAN_S = 2.0
SCAN_POLL_S = 0.05


class NotFoundError(SensorError):
    """The sensor is not advertising; it may be later."""


class Radio(Protocol):
    """Where a link's sensor is. `speed` is how much faster than real time its clock runs."""

    real: bool
    speed: float
    ended: bool

    def now_s(self) -> float:
        """Return the steady clock that packets are stamped with."""

    def shown_s(self, steady_s: float) -> float:
        """Turn a time on the steady clock into the time that users see."""

    async def connect(self, target: str, on_drop: Callable[[BleakClient], None]) -> BleakClient:
        """Return a connected client."""


def _matches(devices: list[tuple[BLEDevice, str]], target: str) -> list[BLEDevice]:
    wanted = target.casefold()
    return (
        [device for device, _ in devices if device.address.casefold() == wanted]
        or [device for device, name in devices if name.casefold() == wanted]
        or [device for device, name in devices if name.casefold().startswith(wanted)]
    )


class BluetoothRadio:
    """The host's adapter, shared by all links of a process."""

    real = True
    speed = 1.0
    ended = False
    now_s = staticmethod(time.monotonic)

    def __init__(self) -> None:
        self._turn = asyncio.Lock()
        self._addresses: dict[str, str] = {}

    def shown_s(self, steady_s: float) -> float:
        # Looked up each time: a Pi has no clock of its own, and jumps when the network sets it.
        return steady_s + time.time() - time.monotonic()

    async def connect(self, target: str, on_drop: Callable[[BleakClient], None]) -> BleakClient:
        from bleak_retry_connector import establish_connection

        async with self._turn:
            device = await self._find(target)
            self._addresses[target] = device.address
            return await establish_connection(BleakClient, device, target, on_drop)

    async def _find(self, target: str) -> BLEDevice:
        scanner = BleakScanner()
        try:
            await scanner.start()
        except (BleakError, OSError) as error:
            raise NotFoundError(
                f"Bluetooth is not available ({error}). Is bluetoothd running and the adapter on?"
            ) from error
        try:
            deadline_s = time.monotonic() + SCAN_S
            found: list[BLEDevice] = []
            while time.monotonic() < deadline_s:
                await asyncio.sleep(SCAN_POLL_S)
                seen = scanner.discovered_devices_and_advertisement_data.values()
                devices = [
                    (device, advert.local_name or device.name or "") for device, advert in seen
                ]
                if known := _matches(devices, self._addresses.get(target, "\0")):
                    return known[0]
                found = _matches(devices, target)
                if len(found) > 1:
                    listed = ", ".join(f"{device.name} at {device.address}" for device in found)
                    raise SensorError(
                        f"'{target}' matches several devices: {listed}. Use the address"
                    )
                if found and found[0].address.casefold() == target.casefold():
                    break
                if found:
                    deadline_s = min(deadline_s, time.monotonic() + RIVAL_SCAN_S)
        finally:
            with contextlib.suppress(BleakError, OSError):
                await scanner.stop()
        if not found:
            raise NotFoundError(f"no device '{target}' is advertising. Is it on, near and free?")
        return found[0]
